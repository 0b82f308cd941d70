"""The event sets that the benchmarks run on."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from linkstream.encoders.model import Model
from linkstream.schemas.events import ORDER, in_order
from linkstream.schemas.files import read_events
from linkstream.schemas.settings import Settings
from linkstream.schemas.times import DAY
from linkstream.training.train import train
from tests.histories import START, simulated

SETS = ("real", "busy-day", "months", "uniform")


@dataclass
class Bench:
    brokers: str
    folder: Path
    events: int  # in the large sets
    repeats: int
    real: str | None  # RELATION=PATH
    sets: list[str]

    @cached_property
    def model(self) -> Model:
        return train(in_order(simulated(20_000, 300, 120)), Settings(), 30 * DAY)

    def workload(self, name: str) -> pl.DataFrame:
        path = self.folder / f"{name}-{self.events}.parquet"
        if not path.exists():
            in_order(self._make(name)).write_parquet(path)
        return pl.read_parquet(path)

    def _make(self, name: str) -> pl.DataFrame:
        if name == "real":
            return read_events([self.real], Settings())
        if name == "uniform":
            src, dst = np.random.default_rng(0).integers(self.events // 10, size=(2, self.events // 5))
            return transfers(src, dst, DAY)
        return simulated(self.events, self.events // 10, {"busy-day": 1, "months": 180}[name], seed=7)


def transfers(src: np.ndarray, dst: np.ndarray, span: int) -> pl.DataFrame:
    """Evenly spaced transfers between numbered accounts."""
    number = pl.int_range(pl.len())
    return (
        pl.DataFrame({"src": src, "dst": dst})
        .with_columns(
            pl.format("a{}", "src").alias("src"),
            pl.format("a{}", "dst").alias("dst"),
            ts=START + number * span // len(src),
            relation=pl.lit("transfer"),
            id=pl.format("t{}", number),
            amount=(number % 997).cast(pl.Float64),
            category=pl.lit(None, pl.String),
        )
        .select(ORDER)
    )
