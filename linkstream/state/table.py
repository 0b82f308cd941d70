"""Rows of state in one array, found by key."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import compress, count, islice

import numpy as np

Fetch = Callable[[list[bytes]], Sequence[bytes | None]]
KEY_OVERHEAD = 180  # bytes: the key object, its dictionary entry and its slot number


def grown(array: np.ndarray, length: int, fill: int = 0) -> np.ndarray:
    """`array`, or a longer copy of it if it has fewer than `length` rows."""
    if length <= len(array):
        return array
    longer = np.zeros((max(length, len(array) * 3 // 2), *array.shape[1:]), array.dtype)
    longer[: len(array)] = array
    if fill:
        longer[len(array) :] = fill
    return longer


class Table:
    """A key keeps its slot until `retain`. With `fetch`, the table is a cache of a larger store."""

    def __init__(self, width: int, fetch: Fetch | None = None) -> None:
        self.keys: list[bytes] = []
        self.rows = np.zeros((0, width))
        self._changed = np.zeros(0, bool)
        self._slots: dict[bytes, int] = defaultdict(count().__next__)
        self._fetch = fetch
        self.lookups = self.misses = 0

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def row_bytes(self) -> int:
        return self.rows.shape[1] * self.rows.itemsize

    def locate(self, keys: list[bytes]) -> np.ndarray:
        """The slot of each key. One that is neither here nor in the store gets a blank row."""
        slots = np.fromiter(map(self._slots.__getitem__, keys), np.int64, len(keys))
        start, end = len(self.keys), len(self._slots)
        self.lookups += len(keys)
        self.misses += end - start
        if end > start:
            added = list(islice(reversed(self._slots), end - start))[::-1]
            self.keys += added
            self.rows, self._changed = grown(self.rows, end), grown(self._changed, end)
            if self._fetch:
                self.rows[start:end] = self._decode(self._fetch(added))
        return slots

    def peek(self, keys: list[bytes]) -> np.ndarray:
        """A copy of each key's row. One that is not here reads as blank, and is not added."""
        slots = np.array([self._slots.get(key, -1) for key in keys], np.int64)
        rows = np.zeros((len(keys), self.rows.shape[1]))
        rows[slots >= 0] = self.rows[slots[slots >= 0]]
        return rows

    def touch(self, slots: np.ndarray) -> None:
        self._changed[slots] = True

    def assign(self, keys: list[bytes], values: Sequence[bytes | None]) -> None:
        """Overwrite rows with stored values, where None is a blank row. A key's last value wins."""
        slots = self.locate(keys)
        self.rows[slots] = self._decode(values)
        self.touch(slots)

    def take_changed(self) -> np.ndarray:
        """The slots touched since the last call."""
        slots = np.flatnonzero(self._changed)
        self._changed[slots] = False
        return slots

    def encode(self, slots: np.ndarray) -> tuple[list[bytes], list[bytes]]:
        """The keys and stored values of `slots`."""
        values = self.rows.take(slots, axis=0).view(f"V{self.row_bytes}").ravel().tolist()
        return list(map(self.keys.__getitem__, slots.tolist())), values

    def retain(self, keep: np.ndarray) -> None:
        """Drop the rows not marked in `keep`, and number the rest afresh."""
        self.keys = list(compress(self.keys, keep.tolist()))
        kept = np.flatnonzero(keep)
        for array in (self.rows, self._changed):
            array[: len(kept)] = array[kept]
            array[len(kept) : len(keep)] = 0
        self._slots = defaultdict(count(len(kept)).__next__, zip(self.keys, count()))

    def _decode(self, values: Sequence[bytes | None]) -> np.ndarray:
        blank = bytes(self.row_bytes)
        return np.frombuffer(b"".join([value or blank for value in values])).reshape(-1, self.rows.shape[1])
