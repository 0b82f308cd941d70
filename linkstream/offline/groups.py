"""Recurring groups: small sets of accounts that keep transacting together within a short time.

Trios that share two accounts merge into a group, whose meetings may have a rhythm.
"""

import polars as pl

from linkstream.offline.trios import TRIO, TRIO_OCCASIONS, chain, same_payee, sides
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
MISSED_DATES = 3  # after which a group counts as disbanded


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
        kinds = {"same_payee": same_payee}
        if relation.src == relation.dst:
            rows, kinds = rows.filter(pl.col("src") != pl.col("dst")), kinds | {"chain": chain}
        for kind, find in kinds.items():
            seen = _attendance(*find(rows, within), within, max_size)
            groups = _with_rhythm(seen, end).filter(pl.col("meetings") >= min_meetings)
            names = pl.col("members").list.eval(
                pl.element().replace_strict(pl.int_range(len(nodes), eager=True), nodes)
            )
            groups = groups.with_columns(names, relation=pl.lit(name), kind=pl.lit(kind))
            found.append(groups.select(GROUP.names()).cast(GROUP))
    return pl.concat(found).sort("meetings", "relation", "kind", "members", descending=[True, False, False, False])


def _merged(trios: pl.DataFrame) -> pl.DataFrame:
    """`group, node`. Trios merge over a shared pair, not a shared account, so an account can be in two groups."""
    pairs = sides(trios.with_row_index("trio"), "trio").with_columns(group="trio")
    while True:
        merged = pairs.with_columns(pl.col("group").min().over("a", "b"))
        merged = merged.with_columns(pl.col("group").min().over("trio"))
        if merged.equals(pairs):
            return pl.concat(pairs.select("group", node=end) for end in "ab").unique()
        pairs = merged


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
