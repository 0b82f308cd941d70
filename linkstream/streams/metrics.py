"""Prometheus metrics. They are updated once per batch, and no label holds an id."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, disable_created_metrics

disable_created_metrics()
REGISTRY = CollectorRegistry()
SECONDS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 1.25, 1.5, 2, 5, 10, 30, 60, 300, 1800)


def _counter(name: str, text: str, *labels: str) -> Counter:
    return Counter(name, text, labels, namespace="linkstream", registry=REGISTRY)


def _gauge(name: str, text: str, *labels: str) -> Gauge:
    return Gauge(name, text, labels, namespace="linkstream", registry=REGISTRY)


def _histogram(name: str, text: str, *labels: str) -> Histogram:
    return Histogram(name, text, labels, namespace="linkstream", registry=REGISTRY, buckets=SECONDS)


MODEL = _gauge("model_info", "The model in use.", "role", "model")
READY = _gauge("ready", "1 once every assigned task has restored its state.", "role")
HEALTHY = _gauge("healthy", "0 while a task is stuck or Kafka does not answer.", "role")
TASK_RESTARTS = _counter("task_restarts", "Times that a task went back to its last commit.", "stage")
COMMIT_SECONDS = _histogram("commit_seconds", "Time to send and commit one transaction.", "stage")
LAG = _gauge("consumer_lag_records", "Records not yet read.", "topic", "partition")

EVENTS = _counter("events", "Committed events.", "stage", "outcome")
DEAD_LETTERS = _counter("dead_letters", "Committed dead letters.", "reason")
LATENCY = _histogram("latency_seconds", "From reading a commit's earliest event to committing its record.", "stage")
EVENT_TIME = _gauge("event_time_seconds", "The event time that a shard has reached.", "shard")
HELD = _gauge("held_events", "Events waiting for earlier ones.", "shard")
STATE_BYTES = _gauge("state_bytes", "The size of a shard's RocksDB.", "shard")
CACHE_LOOKUPS = _counter("cache_lookups", "Lookups of edges and nodes in memory.", "result")
RESTORE_REMAINING = _gauge("restore_remaining_records", "Changelog offsets still to replay.", "shard")

REFRESH_SECONDS = _histogram("refresh_seconds", "Time to compute and publish one refresh.", "device")
REFRESH_BOUNDARY = _gauge("refresh_boundary_seconds", "The event time of the last whole refresh.", "role")
REFRESHED_NODES = _counter("refreshed_nodes", "Nodes published or tombstoned.", "outcome")
DEVICE_BYTES = _gauge("device_memory_bytes", "The peak of memory allocated on the CUDA device.", "device")
