"""The control event that removes a node."""

from collections.abc import Iterable
from typing import Annotated

import msgspec
import polars as pl

from linkstream.schemas.events import EVENT, FORGET
from linkstream.schemas.rules import Rejected
from linkstream.schemas.times import MINUTE

FORGET_LEAD = MINUTE  # how far a forget on a live feed may be timed after the newest event


class Forget(msgspec.Struct):
    ts: Annotated[int, msgspec.Meta(gt=0, lt=2**53)]  # the node's events before this time are forgotten
    type: str
    node: str


def as_events(forgets: list[Forget]) -> pl.DataFrame:
    rows = [(forget.ts, FORGET, None, f"{forget.type}:{forget.node}", "", 0.0, None) for forget in forgets]
    return pl.DataFrame(rows, EVENT, orient="row")


def reached(events: pl.DataFrame) -> pl.DataFrame:
    """Without the forgets that lie beyond the other events."""
    return events.filter(pl.col("ts") <= pl.col("ts").filter(pl.col("relation") != FORGET).max() + FORGET_LEAD)


def decode_forgets(values: Iterable[bytes | None], now: int) -> tuple[pl.DataFrame, list[Rejected]]:
    """The counterpart of `MessageDecoder.decode` for the forget topic."""
    forgets, rejected = {}, []
    for row, value in enumerate(values):
        try:
            forgets[row] = msgspec.json.decode(value or b"", type=Forget)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            rejected.append(Rejected(row, "malformed", f"expected what `linkstream forget` writes: {error}"))
    return as_events(list(forgets.values())).with_columns(row=pl.Series(list(forgets), dtype=pl.UInt32)), rejected
