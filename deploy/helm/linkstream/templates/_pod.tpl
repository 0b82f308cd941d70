{{- define "linkstream.labels" -}}
app.kubernetes.io/name: linkstream
app.kubernetes.io/instance: {{ .Release.Name }}
{{- end }}

{{/* The selector and the pod of one role. Takes `root` and `role`. */}}
{{- define "linkstream.pods" -}}
{{- $values := .root.Values }}
{{- $own := get $values .role }}
{{- $resources := deepCopy $own.resources }}
{{- if $own.gpus }}
{{- $resources = merge $resources (dict "limits" (dict "nvidia.com/gpu" $own.gpus)) }}
{{- end -}}
replicas: {{ $own.replicas }}
selector:
  matchLabels:
    {{- include "linkstream.labels" .root | nindent 4 }}
    app.kubernetes.io/component: {{ .role }}
template:
  metadata:
    labels:
      {{- include "linkstream.labels" .root | nindent 6 }}
      app.kubernetes.io/component: {{ .role }}
    annotations: {{ merge (dict "checksum/settings" (sha256sum $values.settings)) $values.podAnnotations | toJson }}
  spec:
    serviceAccountName: {{ $values.serviceAccountName | quote }}
    automountServiceAccountToken: false
    enableServiceLinks: false
    imagePullSecrets: {{ toJson $values.image.pullSecrets }}
    securityContext: {{ toJson $values.podSecurityContext }}
    nodeSelector: {{ toJson $own.nodeSelector }}
    tolerations: {{ toJson $own.tolerations }}
    affinity: {{ toJson $own.affinity }}
    containers:
      - name: {{ .role }}
        image: "{{ required "set image.repository" $values.image.repository }}:{{ $own.tag }}"
        args: [run, -m, /model, -c, /etc/linkstream/linkstream.toml, --role, {{ .role }}]
        envFrom: {{ toJson $values.envFrom }}
        resources: {{ toJson $resources }}
        ports:
          - { name: metrics, containerPort: 9464 }
        startupProbe:
          httpGet: { path: /healthz, port: metrics }
          periodSeconds: 5
          timeoutSeconds: 5
          failureThreshold: 60
        livenessProbe: {{- /* A restart cannot cure an outage of Kafka, so it waits out a short one. */}}
          httpGet: { path: /healthz, port: metrics }
          periodSeconds: 20
          timeoutSeconds: 10
          failureThreshold: 9
        readinessProbe:
          httpGet: { path: /readyz, port: metrics }
          timeoutSeconds: 5
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: { drop: [ALL] }
        volumeMounts:
          - { name: model, mountPath: /model, subPath: {{ $values.model.subPath | quote }}, readOnly: true }
          - { name: settings, mountPath: /etc/linkstream, readOnly: true }
          - { name: tmp, mountPath: /tmp }
          {{- if $values.secretFiles }}
          - { name: secrets, mountPath: /etc/linkstream-secrets, readOnly: true }
          {{- end }}
          {{- if eq .role "stream" }}
          - { name: state, mountPath: /var/lib/linkstream }
          {{- end }}
    volumes:
      {{- if not $values.model.volume }}
      {{- fail "set model.volume to a volume that holds the model's folder" }}
      {{- end }}
      - {{ merge (dict "name" "model") $values.model.volume | toJson }}
      - { name: settings, configMap: { name: {{ .root.Release.Name }}-settings } }
      - { name: tmp, emptyDir: {} }
      {{- if $values.secretFiles }}
      - { name: secrets, secret: { secretName: {{ $values.secretFiles | quote }}, defaultMode: 288 } }
      {{- end }}
{{- end }}
