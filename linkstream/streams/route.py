"""The route stage: one task per input partition decodes its records and sends them to their shards."""

from collections import deque
from contextlib import AsyncExitStack
from operator import attrgetter

import msgspec
import numpy as np
import polars as pl

from linkstream.engine.ordering import Progress
from linkstream.schemas.errors import LinkstreamError
from linkstream.schemas.events import FORGET
from linkstream.streams import dead_letters, metrics, shuffle
from linkstream.streams.board import Board, InputNote
from linkstream.streams.checkpoints import ROUTE_CHECKPOINTS, RouteCheckpoint
from linkstream.streams.clients import clock
from linkstream.streams.dead_letters import DeadLetter
from linkstream.streams.deployment import Deployment
from linkstream.streams.drivers import Batch, Positions
from linkstream.streams.inputs import Decode, input_name
from linkstream.streams.pacing import Pacer
from linkstream.streams.reading import bounds
from linkstream.streams.task import Task
from linkstream.streams.topics import SHUFFLE, Topic
from linkstream.streams.writer import Parcel


class RouteTask(Task):
    stage = "route"

    def __init__(self, deployment: Deployment, board: Board, topic: Topic, partition: int, decode: Decode) -> None:
        super().__init__(f"route.{topic.name}.{partition}", [topic(partition)])
        self._deployment, self._board, self._topic, self._decode = deployment, board, topic, decode
        self.partition, self.input = topic(partition), input_name(topic(partition))
        self.reported_as = f"{topic.id}/{partition}"

    async def open(self, resources: AsyncExitStack) -> None:
        self._writer = await resources.enter_async_context(self._deployment.writer(self.name))
        saved = await self._deployment.saved(ROUTE_CHECKPOINTS, self.input.encode(), RouteCheckpoint)
        held = (await bounds(self._deployment.settings, self.partitions))[self.partition]
        if saved is None or saved.topic_id != self._topic.id:
            saved = RouteCheckpoint(self._topic.id, held.start)
            await self._commit([], saved)  # so that events deleted before the first read are noticed too
        if not held.start <= saved.offset <= held.stop:
            raise LinkstreamError(
                f"{self.input} was read up to offset {saved.offset}, and now holds {held.start} to {held.stop}. "
                "Unread events were deleted, so every later feature would be wrong. Raise the topic's retention, "
                "and rebuild from files under a new `name` (see History to live in docs/operations.md)"
            )
        self._saved, self._drained, self._end = saved, 0, held.stop
        self._ends: deque[tuple[int, int]] = deque()  # a clock time, and the partition's end then
        self._pacer = Pacer(self._board, self.input)

    def wants(self) -> Positions:
        return {} if self._pacer.is_far_ahead() else {self.partition: self._saved.offset}

    async def handle(self, batches: list[Batch]) -> None:
        (batch,), now, saved = batches, clock(), self._saved
        if not batch.records:  # only transaction markers, which retention will delete too
            await self._commit([], msgspec.structs.replace(saved, offset=batch.position))
            return
        values, offsets = (list(map(attrgetter(name), batch.records)) for name in ("value", "offset"))
        events, rejected = self._decode(values, now)
        row = events["row"].to_numpy()
        events = events.drop("row").with_columns(
            raw=pl.Series(values, dtype=pl.Binary).gather(row),
            partition=pl.lit(self.partition.partition, pl.Int32),
            offset=np.array(offsets)[row],
            read=pl.lit(now, pl.Int64),
        )
        if (newest := int(events["ts"].filter(events["relation"] != FORGET).to_numpy().max(initial=0))) > saved.newest:
            saved = msgspec.structs.replace(saved, newest=newest, read=now)
        if offsets[0] < saved.loaded_below:
            events = events.filter((pl.col("ts") > saved.loaded_until) | (pl.col("offset") >= saved.loaded_below))
        saved = msgspec.structs.replace(saved, offset=batch.position)
        name, index = self.partition
        letters = [DeadLetter(name, index, offsets[at], reason, text, values[at]) for at, reason, text in rejected]
        topics = self._deployment.topics
        await self._commit(
            [*shuffle.event_parcels(topics.own[SHUFFLE], events), dead_letters.parcel(topics, letters)], saved
        )
        self._pacer.sent(saved.newest, len(events))
        metrics.EVENTS.labels(self.stage, "routed").inc(len(events))
        metrics.EVENTS.labels(self.stage, "in_history").inc(len(row) - len(events))
        dead_letters.count(self.stage, letters)

    async def _commit(self, parcels: list[Parcel], saved: RouteCheckpoint) -> None:
        await self.commit(
            self._writer, [*parcels, self._deployment.saving(ROUTE_CHECKPOINTS, self.input.encode(), saved)]
        )
        self._saved = saved

    def saw_end(self, at: int, end: int) -> None:
        """At the clock time `at` or later, the partition ended at `end`."""
        self._end = end
        if len(self._ends) > 1 or (self._ends and self._ends[-1][1] == end):
            self._ends.pop()
        self._ends.append((at, end))

    def note(self) -> InputNote:
        while self._ends and self._ends[0][1] <= self._saved.offset:
            self._drained = self._ends.popleft()[0]
        metrics.LAG.labels(*self.partition).set(max(self._end - self._saved.offset, 0))
        return InputNote(self.input, Progress(self._saved.newest, self._saved.read, self._drained), self._saved.offset)
