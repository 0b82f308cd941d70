"""Each command as a user runs it, start-up included, on an input and on ten times as much."""

from functools import partial

import polars as pl

import linkstream
from benchmarks.measuring import deployment, report, wall_seconds
from benchmarks.workloads import Bench
from linkstream.schemas.times import format_time
from tests.histories import simulated


def commands(bench: Bench) -> None:
    seconds: dict[str, list[float]] = {}
    sizes = (bench.events // 200, bench.events // 20)
    for size in sizes:
        events = simulated(size, size // 20, 240, seed=11)
        with deployment(bench) as cluster:
            inputs, at = cluster.files(events), format_time(events["ts"][-1])
            asked = events.tail(size // 10).sample(size // 100, seed=0)
            asked.select("relation", "src", "dst").write_parquet(cluster.folder / "pairs.parquet")
            asked.select(node="src", ts=pl.col("ts").cast(pl.Datetime("ms"))).write_parquet(
                cluster.folder / "rows.parquet"
            )
            until = format_time(events["ts"][size * 3 // 4])
            for words in (
                ["--help"],
                ["simulate", "--events", size, "--accounts", size // 20, "--days", 240, "-o", "simulated"],
                ["train", "--horizon", "30d", "--until", until, "-o", "model", *inputs],
                ["publish", *inputs],
                ["backfill", "-m", "model", "-o", "out", *inputs],
                ["score", "-m", "model", "--at", at, "--pairs", "pairs.parquet", "-o", "scores.parquet", *inputs],
                ["features", "-m", "model", "--rows", "rows.parquet", "-o", "features.parquet", *inputs],
                ["evaluate", "-m", "model", "-o", "evaluation", *inputs],
            ):
                seconds.setdefault(words[0], []).append(wall_seconds(partial(cluster.command, *words)))
            tables = {
                name: part.drop("relation") for (name,), part in events.partition_by("relation", as_dict=True).items()
            }
            for name, call in (
                ("backfill", partial(linkstream.backfill, only="edge-probabilities")),
                ("score", partial(linkstream.score, pairs=asked.select("relation", "src", "dst"), at=at)),
            ):
                taken = wall_seconds(partial(call, cluster.model, tables, settings=cluster.settings))
                seconds.setdefault(f"linkstream.{name}()", []).append(taken)
    for name, (small, large) in seconds.items():
        report(f"{name}: {small:.1f} s on {sizes[0]:,} events, {large:.1f} s on {sizes[1]:,}", [large / small], "x")


def sparse(bench: Bench) -> None:
    """Ten years, which hold 87,600 hourly refreshes, with about one event in each."""
    events = simulated(100_000, 1_000, 3650, seed=11)
    with deployment(bench, events) as cluster:
        taken = wall_seconds(lambda: cluster.wait_for_refresh(cluster.start("all"), events))
        report(f"run, {len(events):,} events in ten years, to the last refresh", [taken], "s")
        cluster.stop()
        taken = wall_seconds(lambda: cluster.command("backfill", "-m", "model", "-o", "out", *cluster.files(events)))
        report("backfill of the same", [taken], "s")
