"""Prometheus metrics. They are updated once per batch, and no label holds an id."""

from math import inf
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, disable_created_metrics

from linkstream.schemas.rules import REASONS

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
WATERMARK_DELAY = _gauge("watermark_delay_seconds", "The clock, less a shard's event time.", "shard")
HELD = _gauge("held_events", "Events waiting for earlier ones.", "shard")
STATE_BYTES = _gauge("state_bytes", "The size of a shard's RocksDB.", "shard")
CACHE_LOOKUPS = _counter("cache_lookups", "Lookups of edges and nodes in memory.", "result")
RESTORE_REMAINING = _gauge("restore_remaining_records", "Changelog offsets still to replay.", "shard")

REFRESH_SECONDS = _histogram("refresh_seconds", "Time to compute and publish one refresh.", "device")
REFRESH_BOUNDARY = _gauge("refresh_boundary_seconds", "The event time of the last whole refresh.", "role")
# Stream workers report these three, as a refresher that is down reports nothing.
REFRESH_AGE = _gauge("refresh_age_seconds", "A shard's event time, less that of the last whole refresh.", "shard")
REFRESH_SILENCE = _gauge("refresh_silence_seconds", "Clock time since a refresher last reported.", "shard")
REFRESH_INTERVAL = _gauge("refresh_interval_seconds", "The setting refresh.every.", "role")
REFRESHED_NODES = _counter("refreshed_nodes", "Nodes published or tombstoned.", "outcome")
DEVICE_BYTES = _gauge("device_memory_bytes", "The peak of memory allocated on the CUDA device.", "device")

OUTCOMES = {"route": ("routed", "in_history", "dead_letter"), "update": ("on_time", "late", "duplicate", "dead_letter")}
OF_TASKS = (
    *(LAG, EVENT_TIME, WATERMARK_DELAY, HELD, STATE_BYTES, RESTORE_REMAINING),
    *(REFRESH_AGE, REFRESH_SILENCE, REFRESH_BOUNDARY),
)


def begin(role: str, fingerprint: str, every: int) -> None:
    """Counters start at 0, or Prometheus would miss their first rise."""
    MODEL.labels(role, fingerprint).set(1)
    REFRESH_INTERVAL.labels(role).set(every / 1000)
    READY.labels(role).set(0)
    series: list[tuple[Any, ...]] = [
        (TASK_RESTARTS, role),
        (REFRESHED_NODES, "published"),
        (REFRESHED_NODES, "tombstoned"),
    ]
    if role == "stream":
        series = [(EVENTS, stage, outcome) for stage, outcomes in OUTCOMES.items() for outcome in outcomes]
        series += [(TASK_RESTARTS, stage) for stage in OUTCOMES]
        series += [(DEAD_LETTERS, reason) for reason in (*REASONS, "too_late")]
        series += [(CACHE_LOOKUPS, "hit"), (CACHE_LOOKUPS, "miss"), (LATENCY, "update")]
    for metric, *labels in series:
        metric.labels(*labels)


def shard_times(shard: int, now: int, time: int, refreshed: int, heard_from_refresh: int) -> None:
    """All in epoch milliseconds. `time` is the shard's and `refreshed` the last whole refresh's, or 0 for none yet."""
    EVENT_TIME.labels(shard).set(time / 1000)
    RESTORE_REMAINING.labels(shard).set(0)
    REFRESH_SILENCE.labels(shard).set(max(now - heard_from_refresh, 0) / 1000)
    if time:
        WATERMARK_DELAY.labels(shard).set((now - time) / 1000)
        REFRESH_AGE.labels(shard).set(max(time - refreshed, 0) / 1000 if refreshed else inf)


def forget_tasks() -> None:
    """A partition that has moved must not go on showing its last values here."""
    for gauge in OF_TASKS:
        gauge.clear()
