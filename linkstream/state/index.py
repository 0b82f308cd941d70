"""Numbers keys in the order of their first appearance, with no Python object per key."""

import numpy as np

from linkstream.encoders.kernels import AHEAD, copy, kernel, prefetch, word
from linkstream.schemas.columns import Bytes, Packed, packed

USUAL_KEY = 48  # bytes
LOW, ODD = 0xFFFFFFFF, np.uint64(0x9E3779B97F4A7C15)


def grown(array: np.ndarray, length: int, fill: int = 0) -> np.ndarray:
    """`array`, or a longer copy of it if it has fewer than `length` rows."""
    if length <= len(array):
        return array
    longer = np.zeros((max(length, len(array) * 3 // 2), *array.shape[1:]), array.dtype)
    longer[: len(array)] = array
    if fill:
        longer[len(array) :] = fill
    return longer


class Index:
    """A hash table with linear probing. A bucket is 0, or a key's 31-bit hash beside 1 + its slot.

    The hash only finds candidates: whole keys are compared, so two never share a slot.
    """

    def __init__(self, room: int = 0) -> None:
        """Address space is set aside for `room` usual keys."""
        self._data, self._bounds = np.zeros(USUAL_KEY * room, np.uint8), np.zeros(room + 1, np.int64)
        self._hashes, self._buckets = np.zeros(room, np.int32), np.zeros(256, np.int64)
        self._size = 0

    def __len__(self) -> int:
        return self._size

    def slots(self, keys: Bytes, add: bool) -> np.ndarray:
        """An unknown key gets the next slot, or -1 without `add`."""
        data, bounds = packed(keys)
        _hash(data, bounds, hashes := np.empty(len(bounds) - 1, np.int32))
        slots, done = np.empty(len(hashes), np.int64), 0
        while True:
            held = (self._buckets, self._hashes, self._data, self._bounds, self._size)
            done, self._size = _search(*held, hashes, data, bounds, add, slots, done)
            if done == len(slots):
                return slots
            self._make_room(bounds[done + 1] - bounds[done])

    def keep(self, slots: np.ndarray) -> None:
        """Forget all other keys, and number these by their place in `slots`."""
        data, bounds = self.keys(slots)
        self._size = len(slots)
        self._data[: len(data)], self._bounds[: len(bounds)] = data, bounds
        self._hashes[: self._size] = self._hashes[slots]
        self._buckets[:] = 0
        _fill(self._buckets, self._hashes[: self._size])

    def keys(self, slots: np.ndarray) -> Packed:
        starts, bounds = self._bounds[slots], np.zeros(len(slots) + 1, np.int64)
        np.cumsum(self._bounds[1:][slots] - starts, out=bounds[1:])
        _gather(self._data, starts, bounds, data := np.empty(bounds[-1], np.uint8))
        return Packed(data, bounds).frozen()

    def _make_room(self, length: int) -> None:
        self._data = grown(self._data, max(self._bounds[self._size] + length, 4096))
        self._hashes = grown(self._hashes, max(self._size + 1, 256))
        self._bounds = grown(self._bounds, len(self._hashes) + 1)
        if 2 * self._size >= len(self._buckets):
            self._buckets = np.zeros(2 * len(self._buckets), np.int64)
            _fill(self._buckets, self._hashes[: self._size])


@kernel
def _search(buckets, own_hashes, own_data, own_bounds, size, hashes, data, bounds, add, slots, first):  # type: ignore[no-untyped-def]
    """Fill in `slots` from `first` on, until an array is full. Returns the keys done and the new size."""
    mask, last = len(buckets) - 1, len(hashes) - 1
    for i in range(first, len(hashes)):
        # A lookup is three reads, of which each needs the one before.
        prefetch(buckets, 8 * (hashes[min(i + 3 * AHEAD, last)] & mask))
        prefetch(own_bounds, 8 * (buckets[hashes[min(i + 2 * AHEAD, last)] & mask] & LOW))
        prefetch(own_data, own_bounds[max((buckets[hashes[min(i + AHEAD, last)] & mask] & LOW) - 1, 0)])
        key, place, slot = data[bounds[i] : bounds[i + 1]], hashes[i] & mask, -1
        while buckets[place] and slot < 0:
            held = (buckets[place] & LOW) - 1
            if buckets[place] >> 32 == hashes[i] and same(key, own_data[own_bounds[held] : own_bounds[held + 1]]):
                slot = held
            place = (place + 1) & mask
        if slot < 0 and add:
            if size == min(len(own_hashes), len(buckets) // 2) or own_bounds[size] + len(key) > len(own_data):
                return i, size
            copy(key, own_data[own_bounds[size] :])
            own_hashes[size], own_bounds[size + 1] = hashes[i], own_bounds[size] + len(key)
            buckets[place], slot, size = np.int64(hashes[i]) << 32 | size + 1, size, size + 1
        slots[i] = slot
    return len(hashes), size


@kernel
def _fill(buckets: np.ndarray, hashes: np.ndarray) -> None:
    mask = len(buckets) - 1
    for slot, code in enumerate(hashes):
        prefetch(buckets, 8 * (hashes[min(slot + 2 * AHEAD, len(hashes) - 1)] & mask))
        place = code & mask
        while buckets[place]:
            place = (place + 1) & mask
        buckets[place] = np.int64(code) << 32 | slot + 1


@kernel
def _gather(data: np.ndarray, starts: np.ndarray, bounds: np.ndarray, found: np.ndarray) -> None:
    for i, start in enumerate(starts):
        prefetch(data, starts[min(i + AHEAD, len(starts) - 1)])
        copy(data[start : start + bounds[i + 1] - bounds[i]], found[bounds[i] :])


@kernel
def _hash(data: np.ndarray, bounds: np.ndarray, hashes: np.ndarray) -> None:
    """Nothing stores these, so they need not be stable as `fingerprints` are."""
    for i in range(len(hashes)):
        key = data[bounds[i] : bounds[i + 1]]
        value = np.uint64(len(key)) * ODD
        for place in range(0, len(key), 8):
            value = (value ^ _part(key, place)) * ODD
            value ^= value >> np.uint64(32)
        hashes[i] = value * ODD >> np.uint64(33)


@kernel
def same(one: np.ndarray, other: np.ndarray) -> bool:
    difference = np.uint64(len(one) ^ len(other))
    for place in range(0, 0 if difference else len(one), 8):
        difference |= _part(one, place) ^ _part(other, place)
    return difference == 0


@kernel
def _part(key: np.ndarray, place: int) -> np.uint64:
    """The eight bytes from `place` on, or the last eight, or all of a shorter key."""
    if len(key) >= 8:
        return word(key, min(place, len(key) - 8))
    value = np.uint64(0)
    for octet in key:
        value = value << np.uint64(8) | np.uint64(octet)
    return value
