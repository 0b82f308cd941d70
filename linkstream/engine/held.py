"""The events that a shard holds, in the frames in which they came. A release touches only the few that it reaches."""

from itertools import count

import numpy as np
import polars as pl

from linkstream.schemas.columns import stacked
from linkstream.schemas.events import EVENT, FORGET

# `read` is the clock when route read the event. `position` is its shuffle offset, which orders identical events.
HELD = pl.Schema(
    EVENT
    | {"raw": pl.Binary, "receives": pl.Boolean, "partition": pl.Int32, "offset": pl.Int64}
    | {"read": pl.Int64, "position": pl.Int64}
)
NO_EVENTS = HELD.to_frame()


def as_held(events: pl.DataFrame, read: int, position: int = 0) -> pl.DataFrame:
    """Events that came from no topic, with the HELD columns but for `receives`."""
    blanks = {"raw": b"", "partition": 0, "offset": 0, "read": read, "position": position}
    return events.with_columns(pl.lit(value, HELD[name]).alias(name) for name, value in blanks.items())


class HeldEvents:
    """Masks and arrays run over all the events, in the order of their arrival."""

    def __init__(self) -> None:
        self._frames: dict[int, pl.DataFrame] = {}  # by number. They still have the events that have left
        self._numbers = count()
        self._parts = [np.zeros((5, 0), np.int64)]  # per event: its `times`, its frame's number, and its row there

    def __len__(self) -> int:
        return sum(part.shape[1] for part in self._parts)

    @property
    def oldest_position(self) -> int | None:
        numbers, rows = self._joined()[3:, :1].tolist()
        return self._frames[numbers[0]]["position"][rows[0]] if rows else None

    def add(self, events: pl.DataFrame) -> None:
        if len(events):
            self._frames[number := next(self._numbers)] = events
            columns = [each.to_numpy() for each in (events["ts"], events["read"], events["relation"] == FORGET)]
            self._parts.append(np.stack([*columns, np.full(len(events), number), np.arange(len(events))]))

    def times(self) -> np.ndarray:
        """int64 `[3, events]`: `ts`, `read`, and 1 for a forget."""
        return self._joined()[:3]

    def around(self, marked: np.ndarray) -> tuple[pl.DataFrame, np.ndarray]:
        """A frame that has the marked events among others, and each event's row in it, where it has one."""
        numbers, rows = self._joined()[3:]
        reached = _distinct(numbers[marked])
        frames = [self._frames[number] for number in reached]
        starts = np.cumsum([0, *map(len, frames)])
        return stacked(frames) if frames else NO_EVENTS, starts[np.searchsorted(reached, numbers)] + rows

    def keep(self, marked: np.ndarray) -> None:
        self._parts = [kept := self._joined().compress(marked, axis=1)]
        self._frames = {number: self._frames[number] for number in _distinct(kept[3])}

    def _joined(self) -> np.ndarray:
        if len(self._parts) > 1:
            self._parts = [np.concatenate(self._parts, axis=1)]
        return self._parts[0]


def _distinct(numbers: np.ndarray) -> list[int]:
    """Of sorted numbers."""
    return numbers[:1].tolist() + numbers[1:][numbers[1:] > numbers[:-1]].tolist()
