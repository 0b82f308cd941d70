"""Turns released events into edge records and changelog entries."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice

import msgspec
import numpy as np

from linkstream.encoders.bins import LAST
from linkstream.engine.ordering import Release
from linkstream.engine.packed_events import NO_EVENTS, PackedEvents
from linkstream.engine.places import is_resent
from linkstream.engine.predictor import Predictor
from linkstream.engine.schedule import Schedule
from linkstream.engine.sides import relation_codes
from linkstream.engine.update import Applied, Updater
from linkstream.schemas.columns import Entries, column
from linkstream.schemas.events import IDENTITY
from linkstream.state.cache import Cache
from linkstream.state.keys import FIRST_ROW, is_edge
from linkstream.state.seen import Seen, identities

BARRIER = b"\x00barrier"
SWEEPS_PER_WINDOW = 8
SWEPT_PER_STEP = 2000  # keys, and as many more as the step has events


class Barrier(msgspec.Struct):
    """The entries before this one are the shard's state as of every boundary in (`after`, `boundary`]."""

    after: int
    boundary: int
    forgot_at: int  # the time of the latest forget


class Totals(msgspec.Struct):
    """What a shard remembers besides its rows."""

    events: int = 0
    late: int = 0
    duplicates: int = 0
    forgot_at: int = 0
    next_sweep: int = 0
    sweep_from: bytes = FIRST_ROW


@dataclass
class Step:
    """To commit together."""

    applied: list[Applied] = field(default_factory=list)
    changes: list[Entries] = field(default_factory=list)  # for the changelog
    uncached: list[Entries] = field(default_factory=list)  # those of them that the cache will not save
    too_late: PackedEvents = NO_EVENTS  # at either end
    late: PackedEvents = NO_EVENTS

    def add(self, pairs: Sequence[tuple[bytes, bytes | None]]) -> None:
        if pairs:
            self.changes.append(entries := Entries.of(pairs))
            self.uncached.append(entries)


class Shard:
    """Each step must be committed, and its uncached entries be in the store, before the next."""

    def __init__(
        self, predictor: Predictor, cache: Cache, totals: Totals, schedule: Schedule, dedupe_window: int
    ) -> None:
        self.totals, self.cache, self.tracks = totals, cache, cache.tracks
        self._schedule, self._dedupe_window = schedule, dedupe_window
        self._updater, self._seen = Updater(predictor, self.tracks), Seen(cache.store)

    def step(self, release: Release, tombstoned_until: int | None = None) -> Step:
        """`tombstoned_until` is the last boundary that refresh has published, if a refresh runs at all."""
        step = Step()
        self._sweep(step, release, tombstoned_until)
        step.add(self._seen.expire(release.since - self._dedupe_window))
        if len(release.late):
            self._apply_late(step, release.late, release.since)
        due = self._without(release.due, is_resent(release.due))
        ts = due["ts"].copy()
        recent = due.between(int(np.searchsorted(ts, release.until - self._dedupe_window)))
        step.add(Seen.on_time(_identities(recent.filter(recent.has_id))))
        time, start = release.since, 0
        for boundary in self._schedule.barriers(release.since, release.until):
            self._apply(step, due.between(start, end := int(np.searchsorted(ts, boundary))))
            step.changes += self.cache.take_changes()
            barrier = Barrier(int(ts[end - 1]) if end > start else time, boundary, self.totals.forgot_at)
            step.add([(BARRIER, msgspec.json.encode(barrier))])
            time, start = boundary, end
        self._apply(step, due.between(start))
        step.changes += self.cache.take_changes()
        return step

    def _apply_late(self, step: Step, late: PackedEvents, time: int) -> None:
        too_late = (late["ts"] < time - self._dedupe_window) & (relation_codes(self.tracks.spec, late) >= 0)
        step.too_late, late = late.filter(too_late), late.filter(~too_late)
        resent, named = is_resent(late), late.has_id
        if named.any():
            asked = _identities(late.filter(named))
            resent[named] |= self._seen.contains(asked)
            step.add(Seen.late(asked[~resent[named]]))
        step.late = self._without(late, resent)
        self.totals.late += self._apply(step, step.late, time)

    def _without(self, events: PackedEvents, resent: np.ndarray) -> PackedEvents:
        self.totals.duplicates += int(np.count_nonzero(events["sends"] & resent))
        return events.filter(~resent)

    def _apply(self, step: Step, events: PackedEvents, late_at: int | None = None) -> int:
        """Returns the number of records."""
        step.applied += (parts := self._updater.apply(events, late_at))
        self.totals.events += (count := sum(part.figures.shape[1] for part in parts))
        if (forgot_at := self.tracks.forgot_at) > self.totals.forgot_at:
            soon = forgot_at + self.tracks.spec.window // SWEEPS_PER_WINDOW  # to delete the blank row that is left
            self.totals.forgot_at, self.totals.next_sweep = forgot_at, min(self.totals.next_sweep or soon, soon)
        return count

    def _sweep(self, step: Step, release: Release, tombstoned_until: int | None) -> None:
        """Delete some expired rows. They already read as absent, so when this happens changes no result."""
        totals, window, now = self.totals, self.tracks.spec.window, release.since
        if not totals.next_sweep and len(release.due):
            totals.next_sweep = int(release.due["ts"][0]) + window
        if not 0 < totals.next_sweep <= now:
            return
        limit = SWEPT_PER_STEP + len(release.due)
        if totals.sweep_from == FIRST_ROW:
            self.cache.save(self.cache.stamp)  # so that this round meets every row
        items = list(islice(self.cache.store.items(totals.sweep_from), limit))
        keys = column([key for key, _ in items])
        stored = np.frombuffer(b"".join([value[8 * LAST : 8 * LAST + 8] for _, value in items]))
        cached = (table.peek(keys)[:, LAST] for table in (self.tracks.edges, self.tracks.nodes))
        ended = np.max([stored, *cached], axis=0) + window
        nodes_until = now if tombstoned_until is None else min(now, tombstoned_until)
        step.add([(key, None) for key in keys.filter((ended <= now) & (is_edge(keys) | (ended < nodes_until)))])
        if len(items) == limit:
            totals.sweep_from = items[-1][0] + b"\x00"
        else:
            totals.sweep_from, totals.next_sweep = FIRST_ROW, now + window // SWEEPS_PER_WINDOW


def _identities(events: PackedEvents) -> np.ndarray:
    return identities(*(events[name] for name in IDENTITY))
