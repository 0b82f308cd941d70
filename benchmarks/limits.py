"""Promise 4, and recovery: hubs, memory under a backlog, disk over many windows, restore and restart."""

import shutil
import time
from contextlib import closing
from dataclasses import replace

import numpy as np
from kafka.admin import ConfigResource

from benchmarks.measuring import deployment, process_cpu, report, wall_seconds
from benchmarks.throughput import drain, offsets
from benchmarks.workloads import Bench, transfers
from linkstream.encoders.model import Model
from linkstream.schemas.times import DAY
from tests.cluster import eventually


def hub(bench: Bench) -> None:
    """A million payers pay one node, or each pays another of the million."""
    payers, rates = np.arange(1, bench.events // 10 + 1), []
    for payees in (np.zeros_like(payers), np.random.default_rng(0).permutation(payers)):
        with deployment(bench, transfers(payers, payees, DAY)) as cluster:
            rates.append(drain(cluster, len(payers)).per_cpu_second)
    report(f"CPU per event, hub of {len(payers):,} / ordinary nodes", [rates[1] / rates[0]], "x")


def memory(bench: Bench) -> None:
    events, peaks = bench.workload("months"), []
    for backlog in (events[: len(events) // 10], events):
        with deployment(bench, backlog, cache_mb=256) as cluster:
            peaks.append(drain(cluster, len(backlog)).peak_megabytes)
            stored = sum(path.stat().st_size for path in cluster.folder.glob("linkstream-state/**/*.sst"))
        report(f"peak memory, backlog of {len(backlog):,}, cache_mb = 256", peaks[-1:], "MB")
    report("  ten times the backlog", [peaks[1] / peaks[0]], "x")
    report("  RocksDB after it", [stored / 1e6], "MB")


def disk(bench: Bench) -> None:
    """Twelve windows in which no account outlives a few days, so that only expiry can stop the growth."""
    count, window = bench.events // 5, 10 * DAY
    events = transfers(np.arange(count) // 4, np.arange(count) // 8, 12 * window)
    with deployment(bench, shards=1, kafka__compaction_lag="1s") as cluster:
        cluster.use(Model(replace(bench.model.spec, window=window), bench.model.weights, {}))
        worker, sizes = cluster.start("stream").ready(), []
        with closing(cluster.admin()) as admin:  # deletions are otherwise kept for a day, which outlasts this run
            admin.alter_configs([ConfigResource("TOPIC", f"{cluster.name}.changelog", {"delete.retention.ms": "1000"})])
        for number, part in enumerate(events.iter_slices(count // 12 + 1), 1):
            cluster.publish(part)
            sent = min(number * (count // 12 + 1), count)
            eventually(lambda sent=sent: worker.metric("events_total", stage="update") >= sent)
            sizes.append(
                (
                    worker.metric("state_bytes"),
                    sum(
                        path.stat().st_size
                        for path in bench.folder.glob(f"kafka/data/{cluster.name}.changelog-*/*.log")
                    ),
                )
            )
    for name, series in zip(("RocksDB", "changelog"), np.array(sizes).T / 1e6, strict=True):
        print(f"{name} MB after each window: {' '.join(f'{size:.0f}' for size in series)}")
        report("  largest in windows 9 to 12 / in windows 3 to 6", [series[8:].max() / series[2:6].max()], "x")


def recovery(bench: Bench) -> None:
    events = bench.workload("months")[: bench.events // 10]
    with deployment(bench, events, shards=1) as cluster:
        drain(cluster, len(events))
        shutil.rmtree(cluster.folder / "linkstream-state")
        worker = cluster.start("stream")
        eventually(lambda: "owns" in worker.log.read_text(), pause=0.01)
        seconds = wall_seconds(lambda: eventually(lambda: worker.get("/readyz")[0] == 200, pause=0.05))
        report("restore of one shard from its changelog", [offsets(cluster, "changelog") / seconds], "keys a second")
        refresher = cluster.start("refresh").ready()
        before = process_cpu(refresher.pid)
        eventually(lambda: refresher.metric("refreshed_nodes_total") > 0, 600)
        report(
            "a refresher following the changelog",
            [len(events) / (process_cpu(refresher.pid) - before)],
            "events per CPU-second",
        )
        restarts = []
        for number in range(bench.repeats):
            before = offsets(cluster)
            cluster.stop()
            killed = time.monotonic()
            cluster.start("stream")
            cluster.send(events["relation"][-1], [events.row(-1, named=True) | {"ts": events["ts"][-1] + 2 + number}])
            eventually(lambda before=before: offsets(cluster) != before, pause=0.1)
            restarts.append(time.monotonic() - killed)
        report("kill -9 to the next record, on an intact disk", restarts, "s")
