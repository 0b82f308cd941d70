"""Holds a shard's events until no earlier one can be expected, and releases them in event order."""

from collections.abc import Collection
from typing import NamedTuple

import msgspec
import numpy as np
import polars as pl

from linkstream.engine.held import HELD, NO_EVENTS, HeldEvents
from linkstream.engine.schedule import Schedule
from linkstream.schemas.columns import pick
from linkstream.schemas.events import IDENTITY, ORDER
from linkstream.schemas.forgets import FORGET_LEAD

PLACE = [*ORDER, "position"]
_PLACE_ORDER = pl.arg_sort_by(PLACE)
LARGEST_RELEASE = 250_000  # events, which bounds a transaction even when a whole day has one `ts`
NEVER = np.iinfo(np.int64).max


class Progress(msgspec.Struct, frozen=True, array_like=True):
    """How far one input partition has been routed. All three only grow."""

    newest: int = 0  # the latest `ts`
    read: int = 0  # the clock when that was read
    drained: int = 0  # a clock time: whatever the partition held then has been routed

    def merged(self, other: "Progress") -> "Progress":
        newest = other if other.newest > self.newest else self
        return Progress(newest.newest, newest.read, max(self.drained, other.drained))

    def watermark(self, lateness: int) -> int:
        """A `ts` ahead of the clock must not cut short the wait of the events behind it."""
        return min(self.newest, self.read) - lateness


class Report(msgspec.Struct):
    """What one worker's route tasks say to every shard."""

    inputs: dict[str, int]  # the id of every input topic, with its number of partitions
    progress: dict[str, Progress]  # by "topic id/partition"


class Cursor(msgspec.Struct):
    """What a shard's order depends on, besides the events it holds."""

    time: int = 0
    last: list | None = None  # the PLACE of the last event released, if that was at `time`
    inputs: dict[str, Progress] = {}
    boundaries: dict[int, int] = {}  # that some input has reached and this shard has not: when each was read


class Release(NamedTuple):
    late: pl.DataFrame  # to apply first, at the time `since`
    due: pl.DataFrame
    since: int  # the shard's time before
    until: int  # and after


class Ordering:
    """An event is ripe once every input has either passed it in event time, or was drained `lateness` after both the
    event's read and its `ts`. A ripe event takes all earlier ones with it.

    Refresh boundaries ripen by the same rule, so that a shard with no events of its own still moves on.
    """

    def __init__(self, cursor: Cursor, lateness: int, schedule: Schedule, topic_ids: Collection[str]) -> None:
        """Topics other than `topic_ids` are inputs no longer, and must not be waited for."""
        self.cursor, self._lateness, self._schedule, self._topic_ids = cursor, lateness, schedule, topic_ids
        cursor.inputs = {name: each for name, each in cursor.inputs.items() if name.rpartition("/")[0] in topic_ids}
        self.held = HeldEvents()
        self._heard_of: dict[str, int] | None = None

    @property
    def drained(self) -> int:
        """A clock time up to which every input has been routed."""
        return min((each.drained for each in self.cursor.inputs.values()), default=0)

    def add_again(self, events: pl.DataFrame) -> None:
        """Take back, after a restart, those of the events that the cursor has not passed."""
        self.held.add(events.filter(~self._has_passed()))

    def hear(self, report: Report) -> None:
        inputs = self.cursor.inputs
        if report.inputs != self._heard_of:
            self._heard_of = report.inputs
            for topic in self._topic_ids:
                for partition in range(report.inputs.get(topic, 1)):
                    inputs.setdefault(f"{topic}/{partition}", Progress())
        for name in report.progress.keys() & inputs.keys():
            inputs[name] = inputs[name].merged(progress := report.progress[name])
            if (boundary := self._schedule.boundary(progress.newest)) > self.cursor.time:
                self.cursor.boundaries.setdefault(boundary, progress.read)

    def release(self, complete_until: int = 0) -> Release | None:
        """Move on as far as the reports allow, or to a time up to which no event is missing."""
        cursor, since = self.cursor, self.cursor.time
        boundaries, read = np.array(list(cursor.boundaries.items()), np.int64).reshape(-1, 2).T
        ts, held_read, is_forget = self.held.times()
        # A forget does not take a shard far beyond the events: it may come from a deployment that is further on.
        newest = max((each.newest for each in cursor.inputs.values()), default=0)
        waits = (ts > newest + FORGET_LEAD) & (is_forget > 0)
        both = self._is_ripe(np.concatenate([ts, boundaries]), np.concatenate([held_read, read]))
        ripe = both[: len(ts)] & ~waits | (ts <= complete_until)
        until = int(max(boundaries[both[len(ts) :]].max(initial=since), ts[ripe].max(initial=complete_until)))
        events, rows = self.held.around(ts <= until)
        if (passed := ts <= since).any():
            passed[passed] = pick(events, rows[passed]).select(self._has_passed()).to_series().to_numpy()
        if until == since and not (passed | ripe).any():
            return None
        reached = _in_place_order(events, rows, ts, ~passed & (ts <= until))
        count = int(np.flatnonzero((ripe | (ts < until))[reached]).max(initial=-1)) + 1
        if count > LARGEST_RELEASE:  # equal events can only go together
            runs = pick(events, rows[reached[LARGEST_RELEASE - 1 : count]]).select(pl.struct(PLACE).rle_id())
            count = LARGEST_RELEASE - 1 + runs.to_series().search_sorted(0, "right")
            until = int(ts[reached[count - 1]])
        late = pick(events, rows[_in_place_order(events, rows, ts, passed)]) if passed.any() else NO_EVENTS
        due, stays = pick(events, rows[reached[:count]]), ~passed
        stays[reached[:count]] = False
        self.held.keep(stays)
        if len(due) and due["ts"][-1] == until:
            cursor.last = [due[name][-1] for name in PLACE]
        elif until > since:
            cursor.last = None
        cursor.time = until
        cursor.boundaries = {boundary: read for boundary, read in cursor.boundaries.items() if boundary > until}
        return Release(late, due, since, until)

    def _is_ripe(self, ts: np.ndarray, read: np.ndarray) -> np.ndarray:
        if not self.cursor.inputs:
            return np.zeros(len(ts), bool)
        marks = sorted((each.watermark(self._lateness), each.drained) for each in self.cursor.inputs.values())
        watermarks, drained = np.array(marks).T
        # For each event, the earliest drain among the inputs that have not passed it.
        earliest = np.minimum.accumulate(np.append(NEVER, drained))[np.searchsorted(watermarks, ts, "right")]
        return earliest >= np.maximum(ts, read) + self._lateness

    def _has_passed(self) -> pl.Expr:
        if self.cursor.last is None:
            return pl.col("ts") < self.cursor.time
        last = dict(zip(PLACE, self.cursor.last, strict=True))
        passed = pl.lit(True)
        for name, value in reversed(last.items()):
            column, mark = (
                (pl.col(name).fill_null(""), value or "") if HELD[name] == pl.String else (pl.col(name), value)
            )
            passed = (column < mark) | ((column == mark) & passed)
        if last["id"] is None:
            return passed
        return passed | pl.all_horizontal(pl.col(name).eq_missing(last[name]) for name in IDENTITY)


def _in_place_order(events: pl.DataFrame, rows: np.ndarray, ts: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The numbers of the `wanted` held events, which are at `rows` of `events`. Only ties need more than their `ts`."""
    order = np.flatnonzero(wanted)[np.argsort(ts[wanted], kind="stable")]
    is_tied = np.zeros(len(order), bool)
    is_tied[1:] = np.diff(ts[order]) == 0
    is_tied[:-1] |= is_tied[1:]
    if len(tied := order[is_tied]):
        order[is_tied] = tied[pick(events, rows[tied], PLACE).select(_PLACE_ORDER).to_series().to_numpy()]
    return order
