apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ .Release.Name }}-stream
  labels: {{- include "linkstream.labels" . | nindent 4 }}
spec:
  serviceName: {{ .Release.Name }}
  podManagementPolicy: Parallel
  {{- include "linkstream.pods" (dict "root" . "role" "stream") | nindent 2 }}
  volumeClaimTemplates:
    - metadata: { name: state }
      spec:
        accessModes: [ReadWriteOnce]
        resources: { requests: { storage: {{ .Values.stream.storage }} } }
        {{- with .Values.stream.storageClassName }}
        storageClassName: {{ . }}
        {{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}-refresh
  labels: {{- include "linkstream.labels" . | nindent 4 }}
spec:
  strategy: { type: Recreate } # a new pod may need the old one's GPU
  {{- include "linkstream.pods" (dict "root" . "role" "refresh") | nindent 2 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ .Release.Name }}-stream
  labels: {{- include "linkstream.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "linkstream.labels" . | nindent 6 }}
      app.kubernetes.io/component: stream
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-settings
  labels: {{- include "linkstream.labels" . | nindent 4 }}
data:
  linkstream.toml: {{ toJson .Values.settings }}
