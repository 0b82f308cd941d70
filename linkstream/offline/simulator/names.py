"""From the simulation's numbers and days to the ids and timestamps that a user sees."""

import numpy as np
import polars as pl

from linkstream.offline.simulator.history import History


class Names:
    """Ids are shuffled, so that they give nothing away."""

    def __init__(self, rng: np.random.Generator, history: History, accounts: int, merchants: int, devices: int) -> None:
        self.history = history
        self.accounts, self.merchants, self.devices = (
            prefix + pl.Series(rng.permutation(count)).cast(pl.String)
            for prefix, count in (("a", accounts), ("m", merchants), ("d", devices))
        )

    def account(self, column: str) -> pl.Expr:
        return pl.lit(self.accounts).gather(column).alias(column)

    def time(self, column: str) -> pl.Expr:
        return self.history.timestamp(pl.col(column))

    def events(self, rows: pl.DataFrame, prefix: str, dst: pl.Series) -> pl.DataFrame:
        """The rows in the input file format, sorted by time. `dst` holds the ids of their receiving ends."""
        return rows.sort("day", maintain_order=True).select(
            (prefix + pl.int_range(pl.len()).cast(pl.String).str.zfill(len(str(len(rows))))).alias("id"),
            self.time("day").alias("ts"),
            self.account("src"),
            pl.lit(dst).gather("dst").alias("dst"),
            pl.col("^amount$").round(2).clip(0.01),
            pl.col("^category$").cast(pl.String),
        )

    def defaults(self, truth: pl.DataFrame) -> pl.DataFrame:
        return truth.select(self.account("node"), self.time("day").alias("ts"), "label", self.account("cause"))

    def owners(self, truth: pl.DataFrame) -> pl.DataFrame:
        return truth.select(self.account("node"), self.account("owner"))

    def collusion(self, truth: pl.DataFrame) -> pl.DataFrame:
        merchant = pl.lit(self.merchants).gather("merchant").alias("merchant")
        return truth.with_columns(
            self.account("buyer"), self.account("seller"), merchant, self.time("start"), self.time("end")
        )

    def groups(self, truth: pl.DataFrame) -> pl.DataFrame:
        rows = truth.with_row_index().explode("members").with_columns(self.account("members"))
        members = rows.group_by("index", maintain_order=True).agg(pl.col("members").sort())["members"]
        return truth.with_columns(members, self.time("next_expected"))
