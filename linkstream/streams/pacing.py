"""Shards hold in memory every event beyond the slowest input, so in a catch-up the faster inputs wait in Kafka."""

import asyncio
from collections import deque
from itertools import islice

from linkstream.engine.ordering import Progress
from linkstream.schemas.times import clock
from linkstream.streams.board import Board

EVENTS_AHEAD = 20_000
QUIET_MS = 2000  # an input drained this recently is waiting for events, not behind
BEAT_MS = 75  # the shortest round, in which each of a worker's tasks has a turn


async def wait_out(milliseconds: int, began: int) -> None:
    await asyncio.sleep((began + milliseconds - clock()) / 1000)


class Pacer:
    def __init__(self, board: Board, name: str) -> None:
        self._board, self._name = board, name
        self._commits: deque[tuple[int, int]] = deque()

    def sent(self, newest: int, events: int) -> None:
        self._commits.append((newest, events))

    def is_far_ahead(self) -> bool:
        """Never true of the slowest input."""
        notes, quiet = self._board.inputs, clock() - QUIET_MS
        others = [name for name in self._board.expected_inputs if name != self._name]
        progress = [notes[name].progress if name in notes else Progress() for name in others]
        slowest = min((each.newest for each in progress if each.drained < quiet), default=None)
        while self._commits and (slowest is None or self._commits[0][0] <= slowest):
            self._commits.popleft()
        return sum(events for _, events in islice(self._commits, 1, None)) > EVENTS_AHEAD  # the first straddles it
