"""`run` on a backlog, in events per worker CPU-second, beside stock Faust and Quix Streams."""

import asyncio
import io
import sys
import time
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import polars as pl
from aiokafka import TopicPartition

from benchmarks.measuring import cpu_to_exit, deployment, peak_megabytes, process_cpu, report, report_ratio
from benchmarks.workloads import Bench
from linkstream.offline.replay import Replay
from linkstream.schemas.records import EDGE_RECORD
from linkstream.streams.reading import bounds, read_range
from tests.cluster import Cluster, Worker, eventually

PEERS = {"stock Faust": "stock_faust", "Quix Streams": "quix"}
# The share of `--events` that each gets, from the start of a set. Its state stays smaller, which is in its favour.
PEER_SHARES = {"stock_faust": 0.005, "quix": 0.1}
SUMMED = ["probability", "count"]

type Summary = tuple[int, float, int]


class Drained(NamedTuple):
    per_cpu_second: float
    peak_megabytes: float


def outputs(cluster: Cluster, suffix: str = "edge-probabilities") -> dict[TopicPartition, range]:
    partitions = [TopicPartition(f"{cluster.name}.{suffix}", n) for n in range(cluster.settings.shards)]
    return asyncio.run(bounds(cluster.settings, partitions))


def offsets(cluster: Cluster, suffix: str = "edge-probabilities") -> int:
    """About how many records have been sent, committed or not."""
    return sum(held.stop for held in outputs(cluster, suffix).values())


def totals(cluster: Cluster) -> Summary:
    """The number of committed records, and the sums of their `probability` and `count`."""

    async def read() -> list[pl.DataFrame]:
        return [
            pl.read_ndjson(io.BytesIO(b"\n".join(batch.records["value"])), schema={n: EDGE_RECORD[n] for n in SUMMED})
            for partition, stretch in held.items()
            async for batch in read_range(cluster.settings, partition, stretch)
            if len(batch.records)
        ]

    held = outputs(cluster)
    return summary(pl.concat(asyncio.run(read())))


def summary(records: pl.DataFrame) -> Summary:
    return len(records), records["probability"].cast(pl.Float64).sum(), records["count"].sum()


def drain(cluster: Cluster, count: int, workers: int = 1) -> Drained:
    """Start-up is left out. Ids, barriers, the changelog and the last flush of RocksDB are in."""
    started = [cluster.start("stream") for _ in range(workers)]
    before = 0.0
    for worker in started:
        eventually(lambda worker=worker: worker.get("/readyz")[0] == 200, pause=0.02)
        before += process_cpu(worker.pid)
    while sum(worker.metric("events_total", stage="update") for worker in started) < count:
        assert all(worker.poll() is None for worker in started)
        time.sleep(1)  # a scrape costs the worker CPU
    assert sum(worker.metric("events_total", outcome="on_time") for worker in started) == count
    peak = max(peak_megabytes(worker.pid) for worker in started)
    return Drained(count / (cpu_to_exit(started) - before), peak)


def replayed(bench: Bench, events: pl.DataFrame) -> Summary:
    return summary(pl.concat(chunk.select(SUMMED) for chunk in Replay(bench.model, events).records()))


def our_rate(bench: Bench, events: pl.DataFrame, expected: Summary, workers: int = 1) -> float:
    with deployment(bench, events) as cluster:
        rate, found = drain(cluster, len(events), workers).per_cpu_second, totals(cluster)
    assert found[::2] == expected[::2] and abs(found[1] - expected[1]) < 1e-6 * len(events), (found, expected)
    return rate


def peer_rate(bench: Bench, module: str, events: pl.DataFrame) -> float:
    with deployment(bench, events) as cluster:
        cluster.create("edge-probabilities", cluster.settings.shards)
        with closing(cluster.admin()) as admin:  # Faust fails at times on changelogs that it has only just made
            plan = {"num_partitions": 8, "replication_factor": 1, "configs": {"cleanup.policy": "compact"}}
            admin.create_topics(
                {f"{cluster.name}-{table}-changelog": plan for table in ("edges", "nodes")}, wait_for_metadata=True
            )
        inputs = [relation.topic for relation in cluster.settings.relations.values()]
        command = [sys.executable, "-m", f"benchmarks.peers.{module}", bench.brokers, cluster.name, "8", *inputs]
        cluster.workers.append(peer := Worker(command, cluster.folder, {"PYTHONPATH": str(Path(__file__).parents[1])}))

        def written() -> int:
            assert peer.poll() is None
            return offsets(cluster)

        done, before = eventually(written), process_cpu(peer.pid)
        eventually(lambda: written() >= len(events), 1800, 0.25)
        eventually(lambda: totals(cluster)[0] >= len(events))  # its last commit counts too
        return (len(events) - done) / (process_cpu(peer.pid) - before)


def throughput(bench: Bench) -> None:
    for name in bench.sets:
        events = bench.workload(name)
        ours, theirs, expected = [], {peer: [] for peer in PEERS}, replayed(bench, events)
        for _ in range(bench.repeats):  # in turns, because a shared machine's speed drifts
            ours.append(our_rate(bench, events, expected))
            for peer, module in PEERS.items():
                theirs[peer].append(peer_rate(bench, module, events[: int(bench.events * PEER_SHARES[module])]))
        report(f"run, {name}, {len(events):,} events", ours, "per CPU-second")
        for peer, rates in theirs.items():
            report(f"  {peer}", rates, "per CPU-second")
            report_ratio(f"  linkstream / {peer}", ours, rates)


def scale_out(bench: Bench) -> None:
    expected, rates = replayed(bench, events := bench.workload("months")), {1: [], 2: [], 4: []}
    for _ in range(bench.repeats):
        for workers, found in rates.items():
            found.append(our_rate(bench, events, expected, workers))
    for workers in (2, 4):
        report_ratio(f"CPU per event with {workers} workers / with 1", rates[1], rates[workers])
