"""Rows of state in one array, found by key."""

from collections.abc import Callable

import numpy as np
import polars as pl

from linkstream.encoders.bins import LAST
from linkstream.encoders.kernels import copy, kernel, prefetch_row
from linkstream.schemas.columns import Bytes, Entries, Packed, column, packed
from linkstream.state.index import Index, grown

KEY_OVERHEAD = 90  # bytes per row: a usual key, its part of the index, and its stamps


class Table:
    """A key keeps its slot until `retain`. With `fetch`, the table is a cache of a larger store.

    `room` is the bytes of address space to set aside, which spares copying the rows as they grow in number.
    """

    def __init__(self, width: int, fetch: Callable[[Bytes], Bytes] | None = None, room: int = 0) -> None:
        self.rows = np.zeros((room // (8 * width), width))
        self.used_in, self.unsaved_since = np.zeros(0, np.int64), np.zeros(0, np.int64)  # stamps, for a `Cache`
        self._changed, self._index, self._fetch = np.zeros(0, bool), Index(len(self.rows)), fetch
        self.lookups = self.misses = 0

    def __len__(self) -> int:
        return len(self._index)

    @property
    def row_bytes(self) -> int:
        return self.rows.shape[1] * self.rows.itemsize

    def keys(self, slots: np.ndarray | None = None) -> pl.Series:
        """Those of `slots`, or all."""
        return column(self._index.keys(np.arange(len(self)) if slots is None else slots))

    def locate(self, keys: Bytes) -> np.ndarray:
        """The slot of each key. One that is neither here nor in the store gets a blank row."""
        start, slots, end = len(self), self._index.slots(keys, add=True), len(self)
        self.lookups += len(slots)
        self.misses += end - start
        if end > start:
            self.rows, self._changed = grown(self.rows, end), grown(self._changed, end)
            if self._fetch:
                self.used_in, self.unsaved_since = grown(self.used_in, end), grown(self.unsaved_since, end)
                added = np.arange(start, end)
                _unpack(*packed(self._fetch(self._index.keys(added))), added, self.rows)
        return slots

    def peek(self, keys: Bytes) -> np.ndarray:
        """A copy of each key's row. One that is not here reads as blank, and is not added."""
        slots = self._index.slots(keys, add=False)
        rows = np.zeros((len(slots), self.rows.shape[1]))
        rows[slots >= 0] = self.rows[slots[slots >= 0]]
        return rows

    def touch(self, slots: np.ndarray) -> None:
        self._changed[slots] = True

    def assign(self, keys: Bytes, values: Bytes) -> None:
        """Overwrite rows with stored values, where null is a blank row. A key's last value wins."""
        slots = self.locate(keys)
        _unpack(*packed(values), slots, self.rows)
        self.touch(slots)

    def take_changed(self) -> np.ndarray:
        """The slots touched since the last call."""
        slots = np.flatnonzero(self._changed[: len(self)])
        self._changed[slots] = False
        return slots

    def entries(self, slots: np.ndarray) -> Entries:
        """The rows as stored: without their closing zeros, which are half of a new one. A blank one is null."""
        data, bounds = np.empty(len(slots) * self.row_bytes, np.uint8), np.zeros(len(slots) + 1, np.int64)
        _pack(self.rows, slots, data, bounds)
        return Entries(self._index.keys(slots), Packed(data, bounds))

    def retain(self, keep: np.ndarray) -> None:
        """Drop the rows not marked in `keep`. The last of the others take their slots."""
        count = np.count_nonzero(keep)
        free, moved, order = np.flatnonzero(~keep[:count]), count + np.flatnonzero(keep[count:]), np.arange(count)
        for array in (self.rows, self._changed, *([self.used_in, self.unsaved_since] if self._fetch else [])):
            array[free] = array[moved]
            array[count : len(keep)] = 0
        order[free] = moved
        self._index.keep(order)


@kernel
def _pack(rows: np.ndarray, slots: np.ndarray, data: np.ndarray, bounds: np.ndarray) -> None:
    words, packing = rows.view(np.int64), data.view(np.int64)
    for i, slot in enumerate(slots):
        prefetch_row(rows, slots, i)
        length = words.shape[1] if words[slot, LAST] else 0
        while length and not words[slot, length - 1]:
            length -= 1
        copy(words[slot, :length], packing[bounds[i] // 8 :])
        bounds[i + 1] = bounds[i] + 8 * length


@kernel
def _unpack(data: np.ndarray, bounds: np.ndarray, slots: np.ndarray, rows: np.ndarray) -> None:
    octets = rows.view(np.uint8)
    for i, slot in enumerate(slots):
        prefetch_row(rows, slots, i)
        rows[slot] = 0
        copy(data[bounds[i] : bounds[i + 1]][: octets.shape[1]], octets[slot])
