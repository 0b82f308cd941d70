"""Follows every shard's changelog into one set of tracks, and stops where they all stand at the same boundary."""

from collections import deque
from typing import NamedTuple

import msgspec
import numpy as np
import polars as pl

from linkstream.engine.shard import BARRIER, Barrier
from linkstream.schemas.columns import column
from linkstream.state.keys import ATTRIBUTE, FIRST_ROW, first_bytes, is_edge
from linkstream.state.tracks import Tracks


class Segment(NamedTuple):
    keys: pl.Series
    values: pl.Series
    barrier: Barrier | None  # that follows the entries
    written: int  # the clock when it was


class Follower:
    """`target` is the earliest boundary wanted. It rises when a shard has passed it without a barrier."""

    def __init__(self, tracks: Tracks, shards: int, every: int, target: int) -> None:
        self.tracks, self.target, self._every = tracks, target, every
        self._waiting: list[deque[Segment]] = [deque() for _ in range(shards)]
        self._standing: list[Barrier | None] = [None] * shards

    def wants(self, shard: int) -> bool:
        return not self._waiting[shard]

    def add(self, shard: int, keys: pl.Series, values: pl.Series, written: np.ndarray) -> None:
        """Queue a shard's next entries, with the clock time at which each was written."""
        start = 0
        for end in (keys == column([BARRIER])).arg_true():
            barrier = msgspec.json.decode(values[end], type=Barrier)
            self._waiting[shard].append(Segment(keys[start:end], values[start:end], barrier, written[end]))
            start = end + 1
        if start < len(keys):
            self._waiting[shard].append(Segment(keys[start:], values[start:], None, 0))

    def advance(self, trusted_from: int) -> Barrier | None:
        """Apply what precedes the target. Returns the boundaries that all shards share, once there are any.

        Compaction may have removed the rows before a barrier written before `trusted_from`, so it does not count.
        """
        while True:
            for shard, waiting in enumerate(self._waiting):
                while waiting and not self._has_reached(shard):
                    segment = waiting.popleft()
                    self._apply(segment)
                    self._standing[shard] = segment.barrier if segment.written >= trusted_from else None
            standing = [barrier for barrier in self._standing if barrier]
            after = max((barrier.after for barrier in standing), default=0)
            if after < self.target:
                break
            self.target = after - after % self._every + self._every
        if not all(map(self._has_reached, range(len(self._standing)))):
            return None
        return Barrier(after, min(each.boundary for each in standing), max(each.forgot_at for each in standing))

    def _has_reached(self, shard: int) -> bool:
        barrier = self._standing[shard]
        return barrier is not None and barrier.boundary >= self.target

    def _apply(self, segment: Segment) -> None:
        first, edges = first_bytes(segment.keys), is_edge(segment.keys)
        masks = (edges, (first >= FIRST_ROW[0]) & ~edges, first == ATTRIBUTE[0])
        for table, mask in zip(self.tracks.tables, masks, strict=True):
            if mask.any():
                table.assign(segment.keys.filter(mask), segment.values.filter(mask))
