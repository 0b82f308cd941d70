# One Service for both roles, so that all of a release's workers share a Prometheus `job`.
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "linkstream.labels" . | nindent 4 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "linkstream.labels" . | nindent 4 }}
  ports:
    - { name: metrics, port: 9464, targetPort: metrics }
{{- $labels := merge (include "linkstream.labels" . | fromYaml) .Values.monitoring.labels }}
{{- if .Values.monitoring.serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ .Release.Name }}
  labels: {{ toJson $labels }}
spec:
  selector:
    matchLabels: {{- include "linkstream.labels" . | nindent 6 }}
  endpoints:
    - { port: metrics, interval: 15s }
{{- end }}
{{- if .Values.monitoring.rules }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ .Release.Name }}
  labels: {{ toJson $labels }}
spec: {{- .Files.Get "files/alerts.yml" | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-dashboard
  labels: {{ merge (dict "grafana_dashboard" "1") $labels | toJson }}
data:
  linkstream.json: {{ .Files.Get "files/dashboard.json" | toJson }}
{{- end }}
