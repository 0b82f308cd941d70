"""Clocks, and the one way that results are printed."""

import asyncio
import os
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

import polars as pl
import psutil

from benchmarks.workloads import Bench
from linkstream.streams.publish import EVENTS_PER_COMMIT, publish
from tests.cluster import Cluster


def cpu_seconds(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


def wall_seconds(work: Callable[[], object]) -> float:
    started = time.monotonic()
    work()
    return time.monotonic() - started


def process_cpu(pid: int) -> float:
    return sum(psutil.Process(pid).cpu_times()[:2])


def cpu_to_exit(processes: Sequence[subprocess.Popen]) -> float:
    """Stop the processes with SIGTERM, and return all the CPU seconds that they have used."""
    for process in processes:
        process.terminate()
    return sum(sum(os.wait4(process.pid, 0)[2][:2]) for process in processes)


def peak_megabytes(pid: int) -> float:
    status = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) / 1024


def report(label: str, values: Sequence[float], unit: str = "") -> None:
    """The median, and the range if there were repeats."""
    digits = 0 if statistics.median(values) >= 100 else 2
    spread = f" ({min(values):,.{digits}f} to {max(values):,.{digits}f})" if len(values) > 1 else ""
    print(f"{label:<66} {statistics.median(values):>10,.{digits}f} {unit}{spread}", flush=True)


def report_ratio(label: str, ours: Sequence[float], theirs: Sequence[float]) -> None:
    report(label, [one / other for one in ours for other in theirs], "x")


@contextmanager
def deployment(bench: Bench, events: pl.DataFrame | None = None, **settings: object) -> Iterator[Cluster]:
    """Fresh topics under default settings, holding `events`."""
    name = f"b{uuid4().hex[:8]}"
    with (
        TemporaryDirectory(dir=bench.folder) as folder,
        Cluster(bench.brokers, Path(folder), name, bench.model) as made,
    ):
        made.configure(**{"shards": 8} | settings)
        chunks = [] if events is None else events.iter_slices(EVENTS_PER_COMMIT)
        asyncio.run(publish(made.settings, ["card", "transfer"], chunks))
        yield made
        made.stop()
