"""Compares published records with a backfill of the same events."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import msgspec
import numpy as np
import polars as pl

from linkstream.encoders.spec import Spec
from linkstream.engine.refresh import Refresh
from linkstream.engine.schedule import Schedule
from linkstream.engine.sides import end_key
from linkstream.offline.progress import with_progress
from linkstream.offline.replay import Replay
from linkstream.schemas.events import FORGET, IDENTITY, without_attributes
from linkstream.schemas.records import EDGE_FIGURES, EDGE_PROBABILITIES, EDGE_RECORD
from linkstream.schemas.times import format_time

TOLERANCE = 1e-4
EXAMPLES = 5


@dataclass
class Findings:
    """`differing` counts only what late events do not explain."""

    checked: int = 0
    pending: int = 0
    missing: int = 0
    extra: int = 0
    differing: int = 0
    explained: int = 0
    examples: list[str] = field(default_factory=list)

    def add(self, kind: str, names: list[str]) -> None:
        setattr(self, kind, getattr(self, kind) + len(names))
        self.examples += [f"{kind}: {name}" for name in names[: EXAMPLES - len(self.examples)]]

    @property
    def is_clean(self) -> bool:
        return not (self.missing or self.extra or self.differing)


def audit(
    replay: Replay,
    schedule: Schedule,
    edges: pl.DataFrame,
    required: pl.DataFrame,
    nodes: dict[str, dict[bytes, bytes]],
    refreshed: int,
    late: pl.DataFrame,
) -> dict[str, Findings]:
    """Findings per topic. `required` holds the events whose record must be in `edges`.

    Each node's latest record is checked at its own `as_of`. At `refreshed`, every live node must have one.
    """
    spec = replay.model.spec
    findings = {topic: Findings() for topic in (EDGE_PROBABILITIES, *nodes)}
    by_time: dict[int, dict[str, dict[bytes, Any]]] = defaultdict(lambda: {topic: {} for topic in nodes})
    as_of: dict[str, dict[bytes, int]] = {topic: {} for topic in nodes}
    for topic, values in nodes.items():
        for key, value in values.items():
            record = msgspec.json.decode(value)
            by_time[record["as_of"]][topic][key], as_of[topic][key] = record, record["as_of"]
    expected, first_late = [EDGE_RECORD.to_frame()], late["ts"].to_numpy().min(initial=2**62)
    for time in with_progress(sorted({*by_time, refreshed} - {0}), "Auditing"):
        expected += replay.records(time)
        refresh = replay.as_of(time)
        for topic, records in by_time[time].items():
            _check_nodes(findings[topic], refresh, topic, records, is_excused=first_late < time)
            if time == refreshed:
                _check_coverage(findings[topic], refresh, schedule, as_of[topic], set(_ends(spec, late)["node"]))
    expected += replay.records()
    backfilled = pl.concat(expected)
    _check_edges(findings[EDGE_PROBABILITIES], edges, backfilled, required, _touched(spec, late, backfilled))
    return findings


def _ends(spec: Spec, events: pl.DataFrame) -> pl.DataFrame:
    """The `ts` and `node` key of each end. A forget has one, and an attribute record none."""
    events, is_forget = without_attributes(events), pl.col("relation") == FORGET
    ends = (events.filter(~is_forget).select("ts", node=end_key(spec, end)) for end in ("src", "dst"))
    return pl.concat([*ends, events.filter(is_forget).select("ts", node=pl.col("src").cast(pl.Binary))])


def _touched(spec: Spec, late: pl.DataFrame, records: pl.DataFrame) -> pl.DataFrame:
    """Per sender as it appears in a record: the earliest `ts` of a late event that reached its node.

    A late forget also erased the edges that its node made meanwhile, at their other ends.
    """
    ends = _ends(spec, late)
    for ts, node in _ends(spec, late.filter(relation=FORGET)).unique().rows():
        has_node = (end_key(spec, "src") == node) | (end_key(spec, "dst") == node)
        ends = pl.concat([ends, _ends(spec, records.filter(has_node, pl.col("ts") >= ts))])
    senders = [
        ends.filter(pl.col("node").bin.starts_with(f"{types[0]}:".encode())).select(
            "ts", relation=pl.lit(name), src=pl.col("node").cast(pl.String).str.strip_prefix(f"{types[0]}:")
        )
        for name, types in spec.relations.items()
    ]
    return pl.concat(senders).group_by("relation", "src").agg(touched=pl.col("ts").min())


def _check_edges(
    findings: Findings, found: pl.DataFrame, expected: pl.DataFrame, required: pl.DataFrame, touched: pl.DataFrame
) -> None:
    key = [*IDENTITY, "copy"]

    def numbered(records: pl.DataFrame) -> pl.DataFrame:
        return records.with_columns(copy=pl.int_range(pl.len()).over(IDENTITY), present=True)

    both = numbered(expected).join(numbered(found), key, "full", suffix="_found", coalesce=True, nulls_equal=True)
    both = both.join(numbered(required).select(*key, required=True), key, "left", nulls_equal=True)
    both = both.join(touched, ["relation", "src"], "left")
    ours, theirs = pl.col("present").is_not_null(), pl.col("present_found").is_not_null()
    is_same = pl.all_horizontal(
        pl.col(name).eq_missing(pl.col(f"{name}_found"))
        | pl.col(name).is_close(pl.col(f"{name}_found"), abs_tol=TOLERANCE).fill_null(False)
        for name in EDGE_FIGURES
    )
    is_excused = (pl.col("ts") >= pl.col("touched")).fill_null(False)
    name = pl.format("{} {} to {} at {}", "relation", "src", "dst", pl.col("ts").cast(pl.Datetime("ms", "UTC")))
    findings.checked = len(found)
    findings.pending = len(both.filter(~theirs & pl.col("required").is_null() & (pl.col("ts") >= found["ts"].min())))
    findings.explained = len(both.filter(ours & theirs & ~is_same & is_excused))
    for kind, rows in (
        ("missing", ~theirs & pl.col("required")),
        ("extra", ~ours),
        ("differing", ours & theirs & ~is_same & ~is_excused),
    ):
        findings.add(kind, both.filter(rows).select(name).to_series().to_list())


def _check_nodes(findings: Findings, refresh: Refresh, topic: str, found: dict[bytes, Any], is_excused: bool) -> None:
    """A late event reaches further nodes through the graph, so any before `as_of` excuses a difference."""
    slots = _live_slots(refresh)
    shared = [key for key in found if key in slots]
    expected = refresh.records(topic, np.array([slots[key] for key in shared], np.int64)).iter_rows(named=True)
    differing = [key for key, row in zip(shared, expected, strict=True) if not _is_same(found[key], row)]
    findings.checked += len(found)
    _report(findings, refresh, is_excused, extra=[key for key in found if key not in slots], differing=differing)


def _check_coverage(
    findings: Findings, refresh: Refresh, schedule: Schedule, as_of: dict[bytes, int], excused: set[bytes]
) -> None:
    snapshot, slots = refresh.snapshot, _live_slots(refresh)
    due = schedule.last_due(snapshot.at, snapshot.node_last, snapshot.adjacency.node_hash[: len(snapshot.nodes)])
    missing = {key for key, slot in slots.items() if as_of.get(key, 0) < due[slot]}
    extra = {key for key, at in as_of.items() if at < snapshot.at and key not in slots}
    findings.explained += len((missing | extra) & excused)
    _report(findings, refresh, False, missing=sorted(missing - excused), extra=sorted(extra - excused))


def _report(findings: Findings, refresh: Refresh, is_excused: bool, **kinds: list[bytes]) -> None:
    for kind, keys in kinds.items():
        if is_excused:
            findings.explained += len(keys)
        else:
            findings.add(kind, [f"{key.decode()} as of {format_time(refresh.snapshot.at)}" for key in keys])


def _live_slots(refresh: Refresh) -> dict[bytes, int]:
    live = np.flatnonzero(refresh.snapshot.live)
    return dict(zip(refresh.snapshot.nodes.keys(live), live.tolist(), strict=True))


def _is_same(found: Any, expected: Any) -> bool:
    if isinstance(expected, dict) and "links" in expected:
        return all(_has_same_links(found["links"], expected["links"], known) for known in (True, False))
    if isinstance(expected, dict):
        return found.keys() == expected.keys() and all(_is_same(found[name], expected[name]) for name in expected)
    if isinstance(expected, list):
        return len(found) == len(expected) and all(map(_is_same, found, expected, strict=True))
    if isinstance(expected, float) and found is not None:
        return abs(found - expected) <= TOLERANCE * max(1, abs(expected))
    return found == expected


def _has_same_links(found: list[dict], expected: list[dict], known: bool) -> bool:
    """Near-ties at the cut may swap."""
    ours, theirs = (
        {
            (each["relation"], each["node"], each["type"]): each["probability"]
            for each in links
            if each["known"] == known
        }
        for links in (found, expected)
    )
    cut = min(theirs.values(), default=0.0)
    return len(ours) == len(theirs) and all(_is_same(value, theirs.get(link, cut)) for link, value in ours.items())
