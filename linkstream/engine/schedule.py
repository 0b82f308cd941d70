"""When refreshes happen, and which nodes each one publishes."""

from dataclasses import dataclass

import numpy as np

from linkstream.schemas.settings import Settings


@dataclass(frozen=True)
class Schedule:
    """A node is due at the first boundary after each event, and once per `max_age` at a turn set by its hash."""

    every: int
    max_age: int

    @classmethod
    def of(cls, settings: Settings) -> Schedule:
        return cls(settings.refresh.every, settings.refresh.max_age)

    def boundary(self, time: int) -> int:
        """The last boundary at or before `time`."""
        return time - time % self.every

    def barriers(self, since: int, until: int) -> list[int]:
        """Which of the boundaries in (`since`, `until`] a shard stops at: the last one, and the roundest.

        Shards in a catch-up cut their batches at different times, but they agree on which boundaries are round.
        """
        first, last = since // self.every, until // self.every
        if first == last:
            return []
        shift = (first ^ last).bit_length() - 1
        return [index * self.every for index in sorted({last >> shift << shift, last})]

    def last_due(self, boundary: int | np.ndarray, last_event: np.ndarray, node_hash: np.ndarray) -> np.ndarray:
        """The latest boundary, up to `boundary`, at which each node came due. Its last event is before `boundary`."""
        turn = boundary - (boundary // self.every + node_hash % self._turns) % self._turns * self.every
        return np.maximum(turn, last_event - last_event % self.every + self.every)

    @property
    def _turns(self) -> int:
        return max(self.max_age // self.every, 1)
