"""What the signals, `features` and the reader cost on a simulated bank: python -m benchmarks.serving

It starts a broker of its own. The weights are random, which changes no cost.
"""

import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import polars as pl
from kafka import KafkaProducer

import linkstream
from benchmarks.measuring import cpu_seconds
from linkstream.engine.signals import Signals
from linkstream.offline.features import features
from linkstream.offline.replay import Replay
from linkstream.schemas.events import in_order
from linkstream.schemas.records import LINK_SCORES, NODE_EMBEDDINGS, as_json
from linkstream.streams import broker
from linkstream.streams.topics import ensure_topics
from tests.histories import simulated
from tests.models import random_model


def time_features(name, events, rows):
    started = time.process_time()
    found = features(random_model(), events, rows, linkstream.Settings())
    refreshes = pl.concat(found.select("^.*as_of$")).n_unique()
    print(f"{name}: {len(rows):,} rows, {refreshes} refreshes, {time.process_time() - started:.1f} CPU seconds")


def time_reader(settings, refresh, nodes, payments):
    topics = ensure_topics(settings, []).own
    with closing(KafkaProducer(bootstrap_servers=settings.kafka.brokers)) as producer:
        for suffix in (NODE_EMBEDDINGS, LINK_SCORES):
            for key, value in zip(
                refresh.snapshot.nodes.keys(nodes), as_json(refresh.records(suffix, nodes)), strict=True
            ):
                producer.send(topics[suffix].name, value, key)
        producer.flush()
    with linkstream.Reader(settings) as reader:
        for ask, questions in ((reader.node, payments.select("src")), (reader.payment, payments)):
            waits = []
            for question in questions.rows():
                started = time.thread_time()
                ask(*question)
                waits.append((time.thread_time() - started) * 1e6)
            print(
                f"reader.{ask.__name__}: median {np.median(waits):.0f} µs, p99 {np.quantile(waits, 0.99):.0f} µs of CPU"
            )


if __name__ == "__main__":
    events = in_order(simulated(200_000, 2_000, 365))
    refresh = Replay(random_model(), events).as_of(events["ts"][-1] + 1)
    nodes = np.flatnonzero(refresh.snapshot.live)
    refresh.links(nodes[:1]), refresh.embeddings(nodes[:1])  # loads the compiled kernels
    seconds = cpu_seconds(lambda: [Signals(refresh.snapshot).of(nodes) for _ in range(20)])
    print(f"signals: {seconds / 20 / len(nodes) * 1e6:.1f} µs per node")
    time_features("nodes", events, events.sample(2_000, seed=0).select("ts", node="src"))
    time_features("payments", events, events.tail(10_000).select("ts", "relation", "src", "dst"))
    with tempfile.TemporaryDirectory() as scratch, broker.running(port := broker.free_port(), Path(scratch)):
        settings = linkstream.Settings(kafka={"brokers": f"127.0.0.1:{port}"})
        time_reader(settings, refresh, nodes, events.select("relation", "src", "dst").sample(10_000, seed=0))
