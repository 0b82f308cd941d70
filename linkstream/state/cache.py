"""Keeps a shard's recently used rows in memory, and writes them to its store well after they change.

The changelog has every change at once. A row that changes again meanwhile reaches RocksDB only once.
"""

import numpy as np

from linkstream.encoders.spec import Spec
from linkstream.schemas.columns import Entries
from linkstream.state.store import Store
from linkstream.state.table import KEY_OVERHEAD, Table
from linkstream.state.tracks import Tracks

KEPT = 31 / 32  # of the limit, after an eviction
ROWS_AT_ONCE = 50_000  # a larger buffer would come fresh from the kernel each time


class Cache:
    """`save` and `evict` may be called only while every change so far is committed."""

    def __init__(self, spec: Spec, store: Store, limit: int) -> None:
        """`limit` is in bytes."""
        self.tracks, self.store, self._limit = Tracks(spec, store, room=limit), store, limit
        self.stamp = 0  # of the latest changes

    def take_changes(self) -> list[Entries]:
        """The rows changed since the last call, which get the next stamp."""
        self.stamp += 1
        changes = []
        for table in self.tracks.tables:
            for slots in _in_parts(table.take_changed()):
                table.used_in[slots] = self.stamp
                table.unsaved_since[slots[table.unsaved_since[slots] == 0]] = self.stamp
                changes.append(table.entries(slots))
        return changes

    def save(self, stamp: int) -> None:
        """Afterwards the store has every change up to `stamp`, or a later one to the same row."""
        for table in self.tracks.tables:
            self._write(table, table.unsaved_since[: len(table)] <= stamp)

    def evict(self) -> None:
        """If over the limit, drop the rows that have been unused for longest."""
        if (used := self.tracks.bytes_used) <= self._limit:
            return
        tables = [(table, table.used_in[: len(table)]) for table in self.tracks.tables if len(table)]
        oldest = min(stamps.min() for _, stamps in tables)
        sizes = sum(
            np.bincount(stamps - oldest, minlength=self.stamp + 1 - oldest) * (table.row_bytes + KEY_OVERHEAD)
            for table, stamps in tables
        )
        last = oldest + np.searchsorted(np.cumsum(sizes), used - KEPT * self._limit)
        for table, stamps in tables:
            self._write(table, leaves := stamps <= last)
            table.retain(~leaves)

    def _write(self, table: Table, wanted: np.ndarray) -> None:
        slots = np.flatnonzero(wanted & (table.unsaved_since[: len(table)] > 0))
        for some in _in_parts(slots):
            self.store.write(table.entries(some[table.keys(some).arg_sort().to_numpy()]))  # twice as fast in order
        table.unsaved_since[slots] = 0


def _in_parts(slots: np.ndarray) -> list[np.ndarray]:
    return [slots[start : start + ROWS_AT_ONCE] for start in range(0, len(slots), ROWS_AT_ONCE)]
