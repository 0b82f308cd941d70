"""The events that a shard holds, in the parts in which they came. A release touches only the few that it reaches."""

from collections.abc import Iterable
from itertools import count, pairwise

import numpy as np

from linkstream.engine.packed_events import PackedEvents


class HeldEvents:
    """Masks and arrays run over all the events, in the order of their arrival."""

    def __init__(self) -> None:
        self._parts: dict[int, PackedEvents] = {}  # by number. They still have the events that have left
        self._numbers = count()
        self._lists = [np.zeros((5, 0), np.int64)]  # per event: its `times`, its part's number, and its row there

    def __len__(self) -> int:
        return sum(each.shape[1] for each in self._lists)

    @property
    def oldest_position(self) -> int | None:
        numbers, rows = self._joined()[3:, :1].tolist()
        return int(self._parts[numbers[0]]["position"][rows[0]]) if rows else None

    def add(self, events: PackedEvents) -> None:
        if len(events):
            self._parts[number := next(self._numbers)] = events
            places = np.full(len(events), number), np.arange(len(events))
            self._lists.append(np.array([events["ts"], events["read"], events.is_forget, *places]))

    def times(self) -> np.ndarray:
        """int64 `[3, events]`: `ts`, `read`, and 1 for a forget."""
        return self._joined()[:3]

    def take(self, places: np.ndarray, with_raw: bool) -> PackedEvents:
        """The events at these rising places."""
        numbers, rows = self._joined()[3:].take(places, axis=1)
        ranges = zip(self._parts.values(), self._bounds(numbers), strict=True)
        parts = [part.take(rows[start:end]) for part, (start, end) in ranges if start < end]
        return PackedEvents.joined(parts, with_raw)

    def drop(self, places: np.ndarray) -> None:
        (stays := np.ones(len(self), bool))[places] = False
        self._lists = [kept := self._joined().compress(stays, axis=1)]
        bounds = self._bounds(kept[3])
        self._parts = {
            number: part
            for (number, part), (start, end) in zip(self._parts.items(), bounds, strict=True)
            if start < end
        }

    def _bounds(self, numbers: np.ndarray) -> Iterable[tuple[int, int]]:
        """For each part, where its number starts and ends among sorted ones."""
        return pairwise([*np.searchsorted(numbers, list(self._parts)).tolist(), len(numbers)])

    def _joined(self) -> np.ndarray:
        if len(self._lists) > 1:
            self._lists = [np.concatenate(self._lists, axis=1)]
        return self._lists[0]
