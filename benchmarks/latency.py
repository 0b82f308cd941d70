"""From producing an event to reading its record with `read_committed`, at half of peak load."""

import asyncio
from itertools import pairwise

import msgspec
import numpy as np
import polars as pl

from benchmarks.measuring import deployment, report
from benchmarks.throughput import drain
from benchmarks.workloads import Bench
from linkstream.schemas.messages import encode_messages
from linkstream.schemas.times import clock
from linkstream.streams.batches import records_of
from linkstream.streams.clients import reader
from linkstream.streams.reading import follow
from linkstream.streams.topics import find_topics
from linkstream.streams.writer import Writer, by_key
from tests.cluster import Cluster

SECONDS, WARM_UP_SECONDS, TICK_SECONDS = 80, 5, 0.05  # long enough for RocksDB's writes to have begun
SAMPLED = 50  # one record in this many is decoded


async def produce(cluster: Cluster, events: pl.DataFrame, rate: float) -> None:
    """An event's `ts` is when it was due to be sent, so a producer that falls behind counts against the result."""
    inputs, start = find_topics(cluster.settings).inputs, clock()
    events = events.with_columns(ts=start + (pl.int_range(pl.len()) * 1000 / rate).cast(pl.Int64))
    async with Writer(cluster.settings, None) as writer:
        for first, last in pairwise([*range(0, len(events), int(rate * TICK_SECONDS)), len(events)]):
            await asyncio.sleep((events["ts"][last - 1] - clock()) / 1000)
            parcels = []
            for (relation,), part in events[first:last].partition_by("relation", as_dict=True).items():
                topic, keys = inputs[relation], part["src"]
                parcels += by_key(topic.name, topic.partitions, keys, encode_messages(part, cluster.settings, relation))
            await writer.commit(parcels)


async def delays(cluster: Cluster, events: pl.DataFrame, rate: float) -> np.ndarray:
    found, count, warm = [], 0, clock() + WARM_UP_SECONDS * 1000
    positions = dict.fromkeys(find_topics(cluster.settings).own["edge-probabilities"].all, 0)
    async with reader(cluster.settings) as consumer:
        producer = asyncio.create_task(produce(cluster, events, rate))
        while count < len(events):
            assert all(worker.poll() is None for worker in cluster.workers)
            if batches := await follow(consumer, positions):
                records = records_of(batches)[0]["value"]
                count += len(records)
                sample = list(map(msgspec.json.decode, records.gather_every(SAMPLED)))
                assert not any(record["late"] for record in sample)
                found += [clock() - record["ts"] for record in sample if record["ts"] > warm]
        await producer
    return np.array(found)


def latency(bench: Bench) -> None:
    events = bench.workload("busy-day")
    with deployment(bench, backlog := events[:1_000_000]) as cluster:
        peak = drain(cluster, len(backlog)).per_cpu_second
    tails, lateness = {}, cluster.settings.lateness
    for share, role in ((0.1, "stream"), (0.5, "stream"), (0.5, "all")):
        with deployment(bench, refresh__every="10s") as cluster:
            cluster.start(role).ready()
            rate = share * peak
            found = asyncio.run(delays(cluster, events[: int(rate * SECONDS)], rate))
        label = f"at {rate:,.0f} a second ({share:.0%} of peak){', refreshing' if role == 'all' else ''}"
        for percent in (50, 99):
            report(f"p{percent} beyond lateness, {label}", [np.percentile(found, percent) - lateness], "ms")
        tails[share, role] = np.percentile(found, 99)
    report("p99 with lateness, refreshing / not", [tails[0.5, "all"] / tails[0.5, "stream"]], "x")
