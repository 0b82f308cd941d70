"""Trios of accounts whose encounters are too close in time for chance.

Two accounts have an *encounter* when they pay the same payee at about the same time, or when one pays an account that
pays the other.
"""

from collections.abc import Iterator
from math import log

import polars as pl

from linkstream.schemas.times import DAY

REACH = 8  # near misses count up to this many times `within` apart
CROWD = 64  # a payment with more neighbours in reach than this shows nothing, which bounds the work at hubs
PAIRS_AT_ONCE = 2_000_000
# Of a pair's encounters, the share that is `within` apart: for companions, and by chance. Chance is
# above 1 / REACH because people have habits. A pair needs odds of 25 to 1 for being companions.
CLOSE_IF_COMPANIONS, CLOSE_BY_CHANCE, ODDS = 0.85, 0.2, 25
TRIO_OCCASIONS = 3
TRIO = ["a", "b", "c"]


def same_payee(rows: pl.DataFrame, within: int) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Trios `a < b < c` that pay one payee together, and their pairs' encounters `a, b, ts`."""
    visits = rows.select("ts", place="dst", node="src")
    met = pl.concat(
        _beyond_chance(part.filter(pl.col("a") < pl.col("b")), ["a", "b"], within, ODDS)
        for part in _encounters(visits, visits, within)
    )
    trios = met.join(met.select("a", "place", "ts", c="b"), ["a", "place", "ts"]).filter(pl.col("b") < pl.col("c"))
    trios = trios.group_by(TRIO).agg(_occasion(within).n_unique()).filter(pl.col("occasion") >= TRIO_OCCASIONS)
    return trios.select(TRIO), met.select("a", "b", ts="start")


def chain(rows: pl.DataFrame, within: int) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The same for money that passes through an account. A payer with many payees, as in a payroll, is no chain."""
    received, sent = rows.select("ts", place="dst", node="src"), rows.select("ts", place="src", node="dst")
    # One pair makes a trio here, so it needs the evidence of two.
    met = pl.concat(
        _beyond_chance(part.filter(pl.col("a") != pl.col("b")), ["a", "b", "place"], within, ODDS**2)
        for part in _encounters(received, sent, within)
    )
    ends = ["a", "b", "place"]
    low, high = pl.min_horizontal(ends), pl.max_horizontal(ends)
    trios = met.select(ts="start", a=low, b=pl.col("a") - low + pl.col("b") - high + pl.col("place"), c=high)
    return trios.select(TRIO).unique(), sides(trios, "ts")


def _encounters(visits: pl.DataFrame, others: pl.DataFrame, within: int) -> Iterator[pl.DataFrame]:
    """A row for each visit by `a` to a `place` at `ts`, and each other by `b` in reach. No `a` is in two parts.

    `start` is the earlier time and `gap` the difference. By chance, the two would share `expected` occasions there.
    """
    visits, others = (_with_habits(frame, within) for frame in (visits, others))
    first, last = (_position(others, visits, shift) for shift in (-REACH * within, REACH * within + 1))
    visits = visits.with_columns(first=first, last=last).filter((last > first) & (last - first <= CROWD))
    parts = 1 + int((visits["last"] - visits["first"]).sum()) // PAIRS_AT_ONCE
    for part in range(parts):
        pairs = visits.filter(pl.col("node") % parts == part).select(
            "place", "ts", "occasions", a="node", other=pl.int_ranges("first", "last")
        )
        pairs = pairs.explode("other")
        other = others[pairs["other"]]
        gap, expected = (pl.col("ts") - other["ts"]).abs(), pl.col("occasions") * other["share"]
        start = pl.min_horizontal("ts", other["ts"])
        yield pairs.select("a", "place", "ts", b=other["node"], start=start, gap=gap, expected=expected)


def _with_habits(visits: pl.DataFrame, within: int) -> pl.DataFrame:
    """Sorted, with each node's `occasions` at the place, and their `share` of all from its first to its last."""
    occasion = _occasion(within)
    habits = visits.group_by("place", "node").agg(
        occasions=occasion.n_unique(), share=occasion.n_unique() / (occasion.max() - occasion.min() + 1)
    )
    return visits.unique().join(habits, ["place", "node"]).sort("place", "ts")


def _position(ordered: pl.DataFrame, visits: pl.DataFrame, shift: int) -> pl.Series:
    """Where each visit, moved by `shift` milliseconds, falls among rows that are sorted by place and time."""
    key = pl.col("place").cast(pl.Int128) * 2**62 + pl.col("ts")
    return ordered.select(key).to_series().search_sorted(visits.select(key + shift).to_series(), "left").cast(pl.Int64)


def _occasion(within: int) -> pl.Expr:
    """A day, or longer for a long `within`. Several payments on one occasion are one piece of evidence."""
    return (pl.col("ts") // max(DAY, within)).alias("occasion")


def _beyond_chance(encounters: pl.DataFrame, pair: list[str], within: int, odds: float) -> pl.DataFrame:
    """The close encounters of the pairs that have more than their habits explain, and few near misses."""
    close = pl.col("gap") <= within
    weight = (
        pl.when(close)
        .then(log(CLOSE_IF_COMPANIONS / CLOSE_BY_CHANCE))
        .otherwise(log((1 - CLOSE_IF_COMPANIONS) / (1 - CLOSE_BY_CHANCE)))
    )
    occasions = encounters.group_by(*pair, _occasion(within)).agg(
        pl.col("expected").max(), weight=weight.mean(), close=close.any()
    )
    # The Poisson log-likelihood ratio of sharing so many occasions.
    shared, expected = pl.col("shared"), pl.min_horizontal("expected", "shared")
    surprise = shared * (shared / expected).log() - shared + expected
    companions = (
        occasions.group_by(pair)
        .agg(pl.col("expected").max(), pl.col("weight").sum(), shared=pl.col("close").sum())
        .filter(shared >= TRIO_OCCASIONS, pl.col("weight") + surprise >= log(odds))
    )
    return encounters.filter(close).join(companions, pair, "semi")


def sides(trios: pl.DataFrame, *kept: str) -> pl.DataFrame:
    return pl.concat(trios.select(*kept, a=low, b=high) for low, high in ("ab", "ac", "bc"))
