image:
  repository: "" # required: where you pushed the images from deploy/Dockerfile
  pullSecrets: []

# Required: a volume that holds the folder from `linkstream train`, and that every pod can read.
# For example {persistentVolumeClaim: {claimName: models}}.
model:
  volume: {}
  subPath: ""

# linkstream.toml. The chart sets state_dir and metrics.address.
settings: |
  [kafka]
  brokers = "kafka:9092"

  [logs]
  format = "json"

# A Secret whose keys become files under /etc/linkstream-secrets, for ca_file, password_file and the like.
secretFiles: ""
# Or secrets as variables, such as LINKSTREAM_KAFKA__SECURITY__PASSWORD.
envFrom: []

serviceAccountName: ""
podAnnotations: {}
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: { type: RuntimeDefault }

stream:
  tag: 0.1.0
  replicas: 2
  storage: 20Gi
  storageClassName: ""
  resources:
    requests: { cpu: 1, memory: 3Gi }
    limits: { memory: 4Gi }
  nodeSelector: {}
  tolerations: []
  affinity: {}

refresh:
  tag: 0.1.0-cuda # with no GPU: the stream's tag, and gpus 0
  gpus: 1
  replicas: 1 # any more stand by
  resources:
    requests: { cpu: 2, memory: 8Gi }
    limits: { memory: 16Gi }
  nodeSelector: {}
  tolerations: [{ key: nvidia.com/gpu, operator: Exists, effect: NoSchedule }]
  affinity: {}

monitoring:
  serviceMonitor: true # this and `rules` need the Prometheus Operator
  rules: true # one release's rules cover every release that the same Prometheus scrapes
  dashboard: true # a ConfigMap for Grafana's sidecar
  labels: {} # those that your Prometheus selects by
