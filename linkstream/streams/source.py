"""How far one input partition has been routed."""

from collections import deque

import msgspec
from aiokafka import TopicPartition

from linkstream.engine.ordering import Progress
from linkstream.schemas.errors import LinkstreamError
from linkstream.schemas.times import clock
from linkstream.streams import metrics
from linkstream.streams.board import Board, InputNote
from linkstream.streams.checkpoints import RouteCheckpoint
from linkstream.streams.inputs import input_name
from linkstream.streams.pacing import QUIET_MS, Pacer
from linkstream.streams.topics import Topic

ENDS_KEPT = 16  # of those that have not been reached


class Source:
    def __init__(
        self, topic: Topic, partition: TopicPartition, stored: bytes | None, held: range, board: Board
    ) -> None:
        """`stored` is its last checkpoint, and `held` the offsets that it has now."""
        self.partition, self.name = partition, input_name(partition)
        self.reported_as = f"{topic.id}/{partition.partition}"
        saved = msgspec.json.decode(stored, type=RouteCheckpoint) if stored else None
        self.saved = saved if saved and saved.topic_id == topic.id else RouteCheckpoint(topic.id, held.start)
        if not held.start <= self.saved.offset <= held.stop:
            raise LinkstreamError(
                f"{self.name} was read up to offset {self.saved.offset}, and now holds {held.start} to {held.stop}. "
                "Unread events were deleted, so every later feature would be wrong. Raise the topic's retention, "
                "and rebuild from files under a new `name` (see History to live in docs/operations.md)"
            )
        self.pacer, self._drained, self._end = Pacer(board, self.name), 0, held.stop
        self._ends: deque[tuple[int, int]] = deque()  # a clock time, and the partition's end then

    @property
    def is_far_behind(self) -> bool:
        return self._end > self.saved.offset and self._drained < clock() - QUIET_MS

    def saw_end(self, at: int, end: int) -> None:
        """At the clock time `at` or later, the partition ended at `end`."""
        self._end = end
        if len(self._ends) > ENDS_KEPT or (self._ends and self._ends[-1][1] == end):
            self._ends.pop()
        self._ends.append((at, end))
        while self._ends and self._ends[0][1] <= self.saved.offset:
            self._drained = max(self._drained, self._ends.popleft()[0])

    def progress(self, saved: RouteCheckpoint) -> Progress:
        ends = self._ends.copy()  # the engine's thread asks too
        drained = max((at for at, end in ends if end <= saved.offset), default=self._drained)
        return Progress(saved.newest, saved.read, drained)

    def note(self) -> InputNote:
        metrics.LAG.labels(*self.partition).set(max(self._end - self.saved.offset, 0))
        return InputNote(self.name, self.progress(self.saved), self.saved.offset)
