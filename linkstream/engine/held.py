"""The events that a shard holds, in the frames in which they came. A release touches only the few that it reaches."""

from collections.abc import Iterator
from typing import NamedTuple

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


class Part(NamedTuple):
    events: pl.DataFrame  # with those that have left
    rows: np.ndarray  # of those that are still held
    times: np.ndarray  # int64 [3, rows]: `ts`, `read`, and 1 for a forget


class HeldEvents:
    """Masks and arrays run over all the events, in the order of their arrival."""

    def __init__(self) -> None:
        self._parts: list[Part] = []

    def __len__(self) -> int:
        return sum(len(part.rows) for part in self._parts)

    @property
    def oldest_position(self) -> int | None:
        return self._parts[0].events["position"][int(self._parts[0].rows[0])] if self._parts else None

    def add(self, events: pl.DataFrame) -> None:
        if len(events):
            columns = (events["ts"], events["read"], events["relation"] == FORGET)
            self._parts.append(Part(events, np.arange(len(events)), np.stack([each.to_numpy() for each in columns])))

    def times(self) -> np.ndarray:
        return np.concatenate([np.zeros((3, 0), np.int64), *(part.times for part in self._parts)], axis=1)

    def around(self, marked: np.ndarray) -> tuple[pl.DataFrame, np.ndarray]:
        """A frame that has the marked events among others, and each event's row in it, where it has one."""
        frames, rows, start = [], np.zeros(len(marked), np.int64), 0
        for part, span in self._spans():
            if marked[span].any():
                frames.append(part.events)
                rows[span], start = part.rows + start, start + len(part.events)
        return stacked(frames) if frames else NO_EVENTS, rows

    def keep(self, marked: np.ndarray) -> None:
        self._parts = [
            part if mask.all() else Part(part.events, part.rows[mask], part.times[:, mask])
            for part, span in self._spans()
            if (mask := marked[span]).any()
        ]

    def _spans(self) -> Iterator[tuple[Part, slice]]:
        start = 0
        for part in self._parts:
            yield part, slice(start, start := start + len(part.rows))
