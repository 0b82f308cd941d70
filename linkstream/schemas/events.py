"""The columns of a valid event, and the one order in which events are applied."""

import polars as pl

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


def is_resent() -> pl.Expr:
    """On a frame in event order: whether a row repeats the one before it. A row with no id never does."""
    return pl.all_horizontal(pl.col(IDENTITY) == pl.col(IDENTITY).shift()).fill_null(False)


def in_order(events: pl.DataFrame) -> pl.DataFrame:
    """The events as they are applied: sorted, and without the re-sent ones."""
    return events.sort(ORDER).filter(~is_resent())
