"""Labels of nodes: what happened to each in the label horizon after a time."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from linkstream.schemas.errors import LinkstreamError
from linkstream.schemas.flat import DEFAULT_TYPE, check_types
from linkstream.schemas.rules import as_text
from linkstream.schemas.tables import read_table, table_times
from linkstream.schemas.times import DAY, format_duration, format_time, parse_duration

SHORTEST_DEFAULT = 90 * DAY
FEWEST = 5  # labels of each value that can be learnt from
VALUES = {"1": True, "true": True, "0": False, "false": False}


@dataclass(frozen=True)
class Labels:
    rows: pl.DataFrame  # `ts`, `type`, `node` and a Boolean `label`, sorted
    horizon: int  # how long after its `ts` a label is known

    @classmethod
    def given(cls, source: pl.DataFrame | Path | None, horizon: str | None, link_horizon: int) -> Labels | None:
        """From a user's options. `horizon` defaults to the links' horizon, but to no less than SHORTEST_DEFAULT."""
        if source is None:
            if horizon:
                raise LinkstreamError("expected labels to go with the label horizon. Add --labels FILE")
            return None
        length = parse_duration(horizon) if horizon else max(link_horizon, SHORTEST_DEFAULT)
        if length <= 0:
            raise LinkstreamError(f"expected a label horizon above zero, such as 90d, got {horizon}")
        if isinstance(source, pl.DataFrame):
            return cls.of(source, "the labels", length)
        return cls.of(read_table(source, text=["node", "type", "label"]), str(source), length)

    @classmethod
    def of(cls, table: pl.DataFrame, source: str, horizon: int) -> Labels:
        if not {"node", "ts", "label"} <= set(table.columns):
            raise LinkstreamError(f"{source}: expected the columns node, ts and label, got {', '.join(table.columns)}")
        texts = [name for name in ("type", "node", "label") if name in table.columns]
        for name in (name for name in texts if table[name].dtype.is_nested()):
            raise LinkstreamError(f"{source}: expected text or numbers in {name!r}, got {table[name].dtype}")
        rows = table.select(as_text(table[name]).alias(name) for name in texts)
        value = pl.col("label").str.strip_chars().str.to_lowercase().str.strip_suffix(".0")
        rows = rows.select(
            table_times(table, source),
            (pl.col("type").fill_null(DEFAULT_TYPE) if "type" in texts else pl.lit(DEFAULT_TYPE)).alias("type"),
            "node",
            value.replace_strict(VALUES, default=None, return_dtype=pl.Boolean),
        )
        for row in (rows["node"].fill_null("") == "").arg_true().head(1):
            raise LinkstreamError(f"{source}, data row {row + 1}: expected a node, got none")
        for row in rows["label"].is_null().arg_true().head(1):
            raise LinkstreamError(
                f"{source}, data row {row + 1}: expected a label of 0, 1, true or false, got {table['label'][row]!r}. "
                "Leave out the rows whose outcome is not known"
            )
        rows = rows.unique().sort(pl.all())
        for ts, kind, node, _ in rows.filter(rows.drop("label").is_duplicated()).head(1).rows():
            raise LinkstreamError(f"{source}: {kind} {node!r} has both labels at {format_time(ts)}. Keep one")
        return cls(rows, horizon)

    def known_by(self, until: int | None) -> Labels:
        if until is None:
            return self
        return replace(self, rows=self.rows.filter(pl.col("ts") + self.horizon <= until))

    def check(self, types: Collection[str], until: int | None) -> None:
        """Refuse labels from which nothing can be learnt by the time `until`."""
        check_types(types, self.rows["type"].unique())
        check_enough(self.rows["label"], "", "Give more labels")
        if until is not None:
            check_enough(
                self.known_by(until).rows["label"],
                f" that are known by {format_time(until)}, each {format_duration(self.horizon)} after its ts",
                "Choose a later --until, or a shorter --label-horizon if the labels are known sooner",
            )


def check_enough(labels: pl.Series, which: str, advice: str) -> None:
    ones = int(labels.sum())
    if min(ones, len(labels) - ones) < FEWEST:
        raise LinkstreamError(
            f"expected at least {FEWEST} labels of each value{which}, got {ones:,} of 1 and {len(labels) - ones:,} "
            f"of 0. {advice}"
        )
