"""Rows of state in one array, found by key."""

from collections.abc import Callable

import numpy as np
import polars as pl

from linkstream.encoders.bins import LAST
from linkstream.schemas.columns import Bytes, Entries, column, packed, unpacked
from linkstream.state.index import Index, grown

KEY_OVERHEAD = 90  # bytes per row: a usual key, its part of the index, and its stamps


class Table:
    """A key keeps its slot until `retain`. With `fetch`, the table is a cache of a larger store.

    `room` is the bytes of address space to set aside, which spares copying the rows as they grow in number.
    """

    def __init__(self, width: int, fetch: Callable[[pl.Series], pl.Series] | None = None, room: int = 0) -> None:
        self.rows = np.zeros((room // (8 * width), width))
        self.used_in, self.unsaved_since = np.zeros(0, np.int64), np.zeros(0, np.int64)  # stamps, for a `Cache`
        self._changed, self._index, self._fetch = np.zeros(0, bool), Index(), fetch
        self.lookups = self.misses = 0

    def __len__(self) -> int:
        return len(self._index)

    @property
    def row_bytes(self) -> int:
        return self.rows.shape[1] * self.rows.itemsize

    def keys(self, slots: np.ndarray | None = None) -> pl.Series:
        """Those of `slots`, or all."""
        return self._index.keys(np.arange(len(self)) if slots is None else slots.astype(np.int64, copy=False))

    def locate(self, keys: Bytes) -> np.ndarray:
        """The slot of each key. One that is neither here nor in the store gets a blank row."""
        start, slots, end = len(self), self._index.slots(column(keys), add=True), len(self)
        self.lookups += len(slots)
        self.misses += end - start
        if end > start:
            self.rows, self._changed = grown(self.rows, end), grown(self._changed, end)
            if self._fetch:
                self.used_in, self.unsaved_since = grown(self.used_in, end), grown(self.unsaved_since, end)
                values = self._fetch(self.keys(np.arange(start, end)))
                self._set(np.arange(start, end), values)
        return slots

    def peek(self, keys: Bytes) -> np.ndarray:
        """A copy of each key's row. One that is not here reads as blank, and is not added."""
        slots = self._index.slots(column(keys), add=False)
        rows = np.zeros((len(slots), self.rows.shape[1]))
        rows[slots >= 0] = self.rows[slots[slots >= 0]]
        return rows

    def touch(self, slots: np.ndarray) -> None:
        self._changed[slots] = True

    def assign(self, keys: Bytes, values: Bytes) -> None:
        """Overwrite rows with stored values, where null is a blank row. A key's last value wins."""
        slots, values = self.locate(keys), column(values)
        self._set(slots, values.fill_null(bytes(self.row_bytes)) if values.has_nulls() else values)
        self.touch(slots)

    def take_changed(self) -> np.ndarray:
        """The slots touched since the last call."""
        slots = np.flatnonzero(self._changed)
        self._changed[slots] = False
        return slots

    def entries(self, slots: np.ndarray) -> Entries:
        """The rows as they are stored. A blank one is a deletion."""
        rows = self.rows.take(slots, axis=0)
        values = unpacked(rows, np.arange(len(rows) + 1) * self.row_bytes)
        is_blank = rows[:, LAST] == 0
        return Entries(self.keys(slots), values.set(pl.Series(is_blank), None) if is_blank.any() else values)

    def retain(self, keep: np.ndarray) -> None:
        """Drop the rows not marked in `keep`. The last of the others take their slots."""
        count = np.count_nonzero(keep)
        free, moved, order = np.flatnonzero(~keep[:count]), count + np.flatnonzero(keep[count:]), np.arange(count)
        for array in (self.rows, self._changed, *([self.used_in, self.unsaved_since] if self._fetch else [])):
            array[free] = array[moved]
            array[count : len(keep)] = 0
        order[free] = moved
        self._index.keep(order)

    def _set(self, slots: np.ndarray, values: pl.Series) -> None:
        """Null leaves a row as it is."""
        if values.null_count() < len(values):
            data, bounds = packed(values.drop_nulls())
            rows = data[bounds[0] : bounds[-1]].view(np.float64).reshape(-1, self.rows.shape[1])
            self.rows[slots[values.is_not_null().to_numpy()]] = rows
