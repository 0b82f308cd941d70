"""The columns of a valid event, and the one order in which events are applied."""

from collections.abc import Sized

import numpy as np
import polars as pl

from linkstream.schemas.columns import pick, places
from linkstream.schemas.errors import LinkstreamError

EVENT = pl.Schema(
    {
        "ts": pl.Int64,  # epoch milliseconds
        "relation": pl.String,
        "id": pl.String,  # nullable
        "src": pl.String,
        "dst": pl.String,
        "amount": pl.Float64,  # 0.0 where the input has none
        "category": pl.String,  # nullable
    }
)
ORDER = EVENT.names()
IDENTITY = ["ts", "relation", "id", "src", "dst"]
FORGET = ""  # the relation of a control event that removes the node whose key, `type:id`, is its `src`
ATTRIBUTES = "attributes"  # and of one that sets a node's attributes: see attributes.py
CONTROL = [FORGET, ATTRIBUTES]


def bears_on(since: int, until: int) -> pl.Expr:
    """The events of a period, and the earlier control events: attributes hold until they are replaced or forgotten."""
    return ((pl.col("ts") >= since) | pl.col("relation").is_in(CONTROL)) & (pl.col("ts") < until)


def without_attributes(events: pl.DataFrame) -> pl.DataFrame:
    return split_attributes(events)[0]


def split_attributes(events: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """All the other events, and the attribute records."""
    marked = events["relation"] == ATTRIBUTES
    return (events.filter(~marked), events.filter(marked)) if marked.any() else (events, events.clear())


def _is_resent(events: pl.DataFrame) -> np.ndarray:
    """Of events in order: whether each repeats the one before it. One with no id never does."""
    resent = np.zeros(len(events), bool)
    rows = np.flatnonzero(np.diff(events["ts"].to_numpy()) == 0) + 1
    for name in ("id", "src", "dst", "relation"):
        if len(rows):
            same = events[name][places(rows)] == events[name][places(rows - 1)]
            rows = rows[(same.fill_null(False) if same.has_nulls() else same).to_numpy()]
    resent[rows] = True
    return resent


def in_order(events: pl.DataFrame) -> pl.DataFrame:
    """The events as they are applied: sorted, and without the re-sent ones."""
    return pick(events := events.sort(ORDER), ~_is_resent(events))


def merged(files: pl.DataFrame, topics: pl.DataFrame) -> pl.DataFrame:
    """Two sources that may overlap, `in_order`. An event with no id counts as often as either source has it."""
    copy = pl.int_range(pl.len()).over(ORDER).alias("copy")
    named = [source.filter(pl.col("id").is_not_null()) for source in (files, topics)]
    unnamed = pl.concat(source.filter(pl.col("id").is_null()).with_columns(copy) for source in (files, topics))
    return in_order(pl.concat([*named, unnamed.unique().drop("copy")]))


def digest(events: pl.DataFrame) -> str:
    """Tells whether an interrupted job is being given the same events again."""
    return f"{len(events)}:{events.hash_rows().sum()}"


def check_some(events: Sized, when: str = "") -> None:
    if not len(events):
        raise LinkstreamError(f"the inputs hold no events{when}")
