# The whole product on one machine, for trials. Kafka has one copy of each record and no security.
#   MODEL=$PWD/model docker compose -f deploy/compose.yaml up --build
name: linkstream

x-worker: &worker
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  environment:
    LINKSTREAM_KAFKA__BROKERS: kafka:19092
  volumes:
    - ${MODEL:?set MODEL to the absolute path of a folder from linkstream train}:/model:ro
    - ${SETTINGS:-./linkstream.toml}:/etc/linkstream.toml:ro
    - state:/var/lib/linkstream # each worker claims a folder of its own in it
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  healthcheck:
    test: [CMD, python, -c, "from urllib.request import urlopen; urlopen('http://127.0.0.1:9464/healthz')"]
    interval: 15s
    start_period: 2m
  depends_on:
    kafka: { condition: service_healthy }

services:
  kafka:
    image: apache/kafka:4.4.0
    ports: ["127.0.0.1:9092:9092"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: HOST://:9092,INSIDE://:19092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,INSIDE://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      interval: 30s
      start_period: 1m

  stream:
    <<: *worker
    command: [run, -m, /model, -c, /etc/linkstream.toml, --role, stream]
    deploy: { replicas: 2 }

  refresh:
    <<: *worker
    command: [run, -m, /model, -c, /etc/linkstream.toml, --role, refresh]

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]

  grafana:
    image: grafana/grafana:12.1.0
    ports: ["127.0.0.1:3000:3000"]
    environment: # anyone may look, and there is no account to break into
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboard.json
    volumes:
      - ./grafana/datasource.yml:/etc/grafana/provisioning/datasources/prometheus.yml:ro
      - ./grafana/dashboard.json:/etc/grafana/dashboard.json:ro

volumes:
  kafka:
  prometheus:
  state:
