"""The control event that removes a node."""

import msgspec
import polars as pl

from linkstream.schemas.events import EVENT, FORGET
from linkstream.schemas.rules import Rejected


class Forget(msgspec.Struct):
    ts: int  # the node's events before this time are forgotten
    type: str
    node: str


def as_events(forgets: list[Forget]) -> pl.DataFrame:
    rows = [(forget.ts, FORGET, None, f"{forget.type}:{forget.node}", "", 0.0, None) for forget in forgets]
    return pl.DataFrame(rows, EVENT, orient="row")


def decode_forgets(values: list[bytes | None], now: int) -> tuple[pl.DataFrame, list[Rejected]]:
    """The counterpart of `MessageDecoder.decode` for the forget topic."""
    forgets, rejected = {}, []
    for row, value in enumerate(values):
        try:
            forget = msgspec.json.decode(value or b"", type=Forget)
            forgets[row] = msgspec.structs.replace(forget, ts=min(max(forget.ts, 0), now))
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            rejected.append(Rejected(row, "malformed", f"expected what `linkstream forget` writes: {error}"))
    return as_events(list(forgets.values())).with_columns(row=pl.Series(list(forgets), dtype=pl.UInt32)), rejected
