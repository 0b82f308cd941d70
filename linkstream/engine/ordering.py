"""Holds a shard's events until no earlier one can be expected, and releases them in event order."""

from bisect import bisect_right
from collections.abc import Collection
from functools import partial
from typing import NamedTuple

import msgspec
import numpy as np

from linkstream.engine.held import HeldEvents
from linkstream.engine.packed_events import PackedEvents
from linkstream.engine.places import place, place_order
from linkstream.engine.schedule import Schedule
from linkstream.schemas.events import IDENTITY
from linkstream.schemas.forgets import FORGET_LEAD

LARGEST_RELEASE = 250_000  # events, which bounds a transaction even when a whole day has one `ts`
NEVER = np.iinfo(np.int64).max


class Progress(msgspec.Struct, frozen=True, array_like=True):
    """How far one input partition has been routed. All three only grow."""

    newest: int = 0  # the latest `ts`
    read: int = 0  # the clock when that was read
    drained: int = 0  # a clock time: whatever the partition held then has been routed

    def merged(self, other: Progress) -> Progress:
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
    last: list | None = None  # the `place` of the last event released, if that was at `time`
    inputs: dict[str, Progress] = {}
    boundaries: dict[int, int] = {}  # that some input has reached and this shard has not: when each was read


class Release(NamedTuple):
    late: PackedEvents  # to apply first, at the time `since`
    due: PackedEvents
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

    @property
    def drained(self) -> int:
        """A clock time up to which every input has been routed."""
        return min((each.drained for each in self.cursor.inputs.values()), default=0)

    def add_again(self, events: PackedEvents) -> None:
        """Take back, after a restart, those of the events that the cursor has not passed."""
        events = events.take(place_order(events))
        self.held.add(events.between(self._passed(events)))

    def hear(self, report: Report) -> None:
        inputs = self.cursor.inputs
        for topic in self._topic_ids:
            if f"{topic}/{(count := report.inputs.get(topic, 1)) - 1}" not in inputs:
                inputs |= {f"{topic}/{partition}": Progress() for partition in range(count)} | inputs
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
        events = self.held.take(reached := np.flatnonzero(ts <= until), with_raw=bool((ts < since).any()))
        events, reached = events.take(order := place_order(events)), reached.take(order)
        if not (passed := self._passed(events)) and until == since and not ripe.any():
            return None
        end = int(np.flatnonzero((ripe | (ts < until)).take(reached)).max(initial=passed - 1)) + 1
        if end - passed > LARGEST_RELEASE:  # equal events can only go together
            last = place(events, passed + LARGEST_RELEASE - 1)
            end, until = bisect_right(range(end), last, key=partial(place, events)), last[0]
        late, due = events.between(0, passed), PackedEvents.joined([events.between(passed, end)], with_raw=False)
        self.held.drop(reached[:end])
        if len(due) and due["ts"][-1] == until:
            cursor.last = place(due, -1)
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

    def _passed(self, events: PackedEvents) -> int:
        """How many of the sorted events the cursor has passed."""
        start, end = np.searchsorted(events["ts"], [self.cursor.time, self.cursor.time + 1]).tolist()
        if (last := self.cursor.last) is None:
            return start
        if last[IDENTITY.index("id")]:
            last = last[: len(IDENTITY)]  # a re-sent event has passed, whatever its amount
        return bisect_right(range(end), last, start, key=lambda row: place(events, row)[: len(last)])
