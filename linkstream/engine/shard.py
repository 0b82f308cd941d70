"""Turns released events into edge records and changelog entries."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice

import msgspec
import numpy as np
import polars as pl

from linkstream.encoders.bins import LAST
from linkstream.encoders.model import Model
from linkstream.engine.held import NO_EVENTS
from linkstream.engine.ordering import Release
from linkstream.engine.schedule import Schedule
from linkstream.engine.update import Updater
from linkstream.schemas.columns import Entries, column, is_given, pick, places
from linkstream.schemas.events import CONTROL, is_resent
from linkstream.schemas.records import NO_RECORDS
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

    records: pl.DataFrame = field(default_factory=NO_RECORDS.clone)
    applied: pl.DataFrame = field(default_factory=NO_EVENTS.clone)  # the events behind `records`, at either end
    changes: list[Entries] = field(default_factory=list)  # for the changelog
    uncached: list[Entries] = field(default_factory=list)  # those of them that the cache will not save
    too_late: pl.DataFrame = field(default_factory=NO_EVENTS.clone)  # at either end
    late: pl.DataFrame = field(default_factory=NO_EVENTS.clone)

    def add(self, pairs: Sequence[tuple[bytes, bytes | None]]) -> None:
        if pairs:
            self.changes.append(entries := Entries.of(pairs))
            self.uncached.append(entries)


class Shard:
    """Each step must be committed, and its uncached entries be in the store, before the next."""

    def __init__(self, model: Model, cache: Cache, totals: Totals, schedule: Schedule, dedupe_window: int) -> None:
        self.totals, self.cache, self.tracks = totals, cache, cache.tracks
        self._schedule, self._dedupe_window = schedule, dedupe_window
        self._updater, self._seen = Updater(model, self.tracks), Seen(cache.store)

    def step(self, release: Release, tombstoned_until: int | None = None) -> Step:
        """`tombstoned_until` is the last boundary that refresh has published, if a refresh runs at all."""
        step = Step()
        self._sweep(step, release, tombstoned_until)
        step.add(self._seen.expire(release.since - self._dedupe_window))
        if len(release.late):
            self._apply_late(step, release.late, release.since)
        due = self._without(release.due, is_resent(release.due))
        recent = due[int(np.searchsorted(due["ts"].to_numpy(), release.until - self._dedupe_window)) :]
        step.add(Seen.on_time(identities(pick(recent, is_given(recent["id"])))))
        time = release.since
        for boundary in self._schedule.barriers(release.since, release.until):
            count = int(np.searchsorted(due["ts"].to_numpy(), boundary))
            self._apply(step, due[:count])
            step.changes += self.cache.take_changes()
            barrier = Barrier(due["ts"][count - 1] if count else time, boundary, self.totals.forgot_at)
            step.add([(BARRIER, msgspec.json.encode(barrier))])
            due, time = due[count:], boundary
        self._apply(step, due)
        step.changes += self.cache.take_changes()
        return step

    def _apply_late(self, step: Step, late: pl.DataFrame, time: int) -> None:
        too_late = (pl.col("ts") < time - self._dedupe_window) & ~pl.col("relation").is_in(CONTROL)
        step.too_late, late = late.filter(too_late), late.filter(~too_late)
        resent, named = is_resent(late), is_given(late["id"])
        if named.any():
            asked = identities(pick(late, named))
            resent[named] |= self._seen.contains(asked)
            step.add(Seen.late(asked[~resent[named]]))
        step.late = self._without(late, resent)
        self.totals.late += self._apply(step, step.late, time)

    def _without(self, events: pl.DataFrame, resent: np.ndarray) -> pl.DataFrame:
        self.totals.duplicates += events["raw"][places(resent)].count()
        return pick(events, ~resent)

    def _apply(self, step: Step, events: pl.DataFrame, late_at: int | None = None) -> int:
        if events.is_empty():
            return 0
        owned = np.stack([is_given(events["raw"]), events["receives"].to_numpy()], axis=1)
        records = self._updater.apply(events, owned, late_at)
        step.applied, step.records = step.applied.vstack(events), step.records.vstack(records)
        self.totals.events += len(records)
        if (forgot_at := self.tracks.forgot_at) > self.totals.forgot_at:
            soon = forgot_at + self.tracks.spec.window // SWEEPS_PER_WINDOW  # to delete the blank row that is left
            self.totals.forgot_at, self.totals.next_sweep = forgot_at, min(self.totals.next_sweep or soon, soon)
        return len(records)

    def _sweep(self, step: Step, release: Release, tombstoned_until: int | None) -> None:
        """Delete some expired rows. They already read as absent, so when this happens changes no result."""
        totals, window, now = self.totals, self.tracks.spec.window, release.since
        if not totals.next_sweep and len(release.due):
            totals.next_sweep = release.due["ts"][0] + window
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
