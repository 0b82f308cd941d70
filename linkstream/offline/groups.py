"""Recurring groups: small sets of accounts that keep transacting together within a short time.

Two accounts have an *encounter* when they pay the same payee at about the same time, or when one pays an
account that pays the other. Pairs whose encounters are too close in time for chance give *trios*, and trios
that share two accounts merge into a group.
"""

from collections.abc import Iterator
from math import log

import polars as pl

from linkstream.schemas.errors import LinkstreamError
from linkstream.schemas.events import without_attributes
from linkstream.schemas.settings import Settings
from linkstream.schemas.times import DAY, MINUTE

GROUP = pl.Schema(
    {
        "relation": pl.String(),
        "kind": pl.String(),  # "same_payee" or "chain"
        "members": pl.List(pl.String),
        "size": pl.UInt32(),
        "meetings": pl.UInt32(),
        "first_meeting": pl.Datetime("ms", "UTC"),
        "last_meeting": pl.Datetime("ms", "UTC"),
        "period_days": pl.Float64(),
        "regularity": pl.Float64(),
        "next_expected": pl.Datetime("ms", "UTC"),
    }
)
REACH = 8  # near misses count up to this many times `within` apart
CROWD = 64  # a payment with more neighbours in reach than this shows nothing, which bounds the work at hubs
PAIRS_AT_ONCE = 2_000_000
# Of a pair's encounters, the share that is `within` apart: for companions, and by chance. Chance is
# above 1 / REACH because people have habits. A pair needs odds of 25 to 1 for being companions.
CLOSE_IF_COMPANIONS, CLOSE_BY_CHANCE, ODDS = 0.85, 0.2, 25
TRIO_OCCASIONS = 3
MISSED_DATES = 3  # after which a group counts as disbanded
TRIO = ["a", "b", "c"]


def recurring_groups(
    events: pl.DataFrame,
    settings: Settings | None = None,
    *,
    within: int = 30 * MINUTE,
    min_meetings: int = 4,
    max_size: int = 12,
) -> pl.DataFrame:
    """One `GROUP` row per group of three or more, from `EVENT` rows in any order. `within` is in milliseconds."""
    if within <= 0:
        raise LinkstreamError(f"expected a time within which members pay, such as 30m, got {within}ms")
    if min_meetings < TRIO_OCCASIONS:
        raise LinkstreamError(
            f"expected at least {TRIO_OCCASIONS} meetings, since fewer are chance, got {min_meetings}"
        )
    if max_size < len(TRIO):
        raise LinkstreamError(f"expected a largest group size of at least {len(TRIO)}, got {max_size}")
    events, settings = without_attributes(events), settings or Settings()
    found = [GROUP.to_frame()]
    end = int(events["ts"].to_numpy().max(initial=0))
    for (name,), rows in events.select("relation", "ts", "src", "dst").group_by("relation"):
        relation = settings.relation(name)
        nodes = pl.concat([rows["src"], rows["dst"]]).unique().sort()
        rows = rows.select("ts", pl.col("src", "dst").cast(pl.Enum(nodes)).to_physical().cast(pl.Int32))
        kinds = {"same_payee": _same_payee}
        if relation.src == relation.dst:
            rows, kinds = rows.filter(pl.col("src") != pl.col("dst")), kinds | {"chain": _chain}
        for kind, find in kinds.items():
            seen = _attendance(*find(rows, within), within, max_size)
            groups = _with_rhythm(seen, end).filter(pl.col("meetings") >= min_meetings)
            names = pl.col("members").list.eval(
                pl.element().replace_strict(pl.int_range(len(nodes), eager=True), nodes)
            )
            groups = groups.with_columns(names, relation=pl.lit(name), kind=pl.lit(kind))
            found.append(groups.select(GROUP.names()).cast(GROUP))
    return pl.concat(found).sort("meetings", "relation", "kind", "members", descending=[True, False, False, False])


def _same_payee(rows: pl.DataFrame, within: int) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Trios `a < b < c` that pay one payee together, and their pairs' encounters `a, b, ts`."""
    visits = rows.select("ts", place="dst", node="src")
    met = pl.concat(
        _beyond_chance(part.filter(pl.col("a") < pl.col("b")), ["a", "b"], within, ODDS)
        for part in _encounters(visits, visits, within)
    )
    trios = met.join(met.select("a", "place", "ts", c="b"), ["a", "place", "ts"]).filter(pl.col("b") < pl.col("c"))
    trios = trios.group_by(TRIO).agg(_occasion(within).n_unique()).filter(pl.col("occasion") >= TRIO_OCCASIONS)
    return trios.select(TRIO), met.select("a", "b", ts="start")


def _chain(rows: pl.DataFrame, within: int) -> tuple[pl.DataFrame, pl.DataFrame]:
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
    return trios.select(TRIO).unique(), _sides(trios, "ts")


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


def _sides(trios: pl.DataFrame, *kept: str) -> pl.DataFrame:
    return pl.concat(trios.select(*kept, a=low, b=high) for low, high in ("ab", "ac", "bc"))


def _merged(trios: pl.DataFrame) -> pl.DataFrame:
    """`group, node`. Trios merge over a shared pair, not a shared account, so an account can be in two groups."""
    sides = _sides(trios.with_row_index("trio"), "trio").with_columns(group="trio")
    while True:
        merged = sides.with_columns(pl.col("group").min().over("a", "b"))
        merged = merged.with_columns(pl.col("group").min().over("trio"))
        if merged.equals(sides):
            return pl.concat(sides.select("group", node=end) for end in "ab").unique()
        sides = merged


def _attendance(trios: pl.DataFrame, met: pl.DataFrame, within: int, max_size: int) -> pl.DataFrame:
    """`group, meeting, node, ts`. A meeting has half of the members, and a member comes to a third of them."""
    members = _merged(trios).filter(pl.len().over("group") <= 2 * max_size)
    met = met.join(members.rename({"node": "a"}), "a").join(members.rename({"node": "b"}), ["group", "b"])
    seen = pl.concat(met.select("group", "ts", node=end) for end in "ab").sort("group", "ts")
    starts = (pl.col("group").diff() != 0) | (pl.col("ts").diff() > max(DAY // 2, within))
    seen = seen.group_by("group", "node", meeting=starts.fill_null(True).cum_sum()).agg(pl.col("ts").min())
    size = pl.col("node").n_unique().over("group")
    seen = seen.filter(3 * pl.len().over("group", "node") >= pl.col("meeting").n_unique().over("group"))
    return seen.filter(pl.len().over("meeting") >= (size / 2).clip(2)).filter(size.is_between(len(TRIO), max_size))


def _with_rhythm(seen: pl.DataFrame, end: int) -> pl.DataFrame:
    """One row per group. `end` is the time of the newest event of any kind."""
    meetings = seen.group_by("group", "meeting").agg(pl.col("ts").min()).sort("group", "ts")
    gap = pl.col("ts").diff().over("group")
    # A skipped date doubles a gap, so the usual one is taken from below the median.
    meetings = meetings.with_columns(gap=gap).with_columns(usual=pl.col("gap").quantile(0.4).over("group"))
    meetings = meetings.with_columns(beats=(pl.col("gap") / pl.col("usual")).round().clip(1))
    meetings = meetings.with_columns(period=(pl.col("gap") / pl.col("beats")).median().over("group"))
    period, last = pl.col("period"), pl.col("last_meeting")
    on_beat = (pl.col("gap") - pl.col("beats") * period).abs() <= 0.2 * period
    groups = meetings.group_by("group").agg(
        period.first(),
        meetings=pl.len(),
        first_meeting=pl.col("ts").min(),
        last_meeting=pl.col("ts").max(),
        regularity=on_beat.mean(),
    )
    missed = ((end - last) / period).floor()
    expected = pl.when(missed < MISSED_DATES, pl.col("regularity") >= 0.5).then(last + (missed + 1) * period)
    members = seen.group_by("group").agg(members=pl.col("node").unique().sort(), size=pl.col("node").n_unique())
    return groups.join(members, "group").with_columns(period_days=period / DAY, next_expected=expected.cast(pl.Int64))
