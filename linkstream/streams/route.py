"""The route stage: one task per worker decodes the records of its input partitions, and sends them to their shards."""

from collections.abc import Mapping
from contextlib import AsyncExitStack
from itertools import pairwise
from typing import NamedTuple

import msgspec
import numpy as np
import polars as pl
from aiokafka import TopicPartition

from linkstream.engine.ordering import Report
from linkstream.schemas.columns import places, stacked
from linkstream.schemas.events import FORGET
from linkstream.schemas.times import clock
from linkstream.streams import dead_letters, metrics, shuffle
from linkstream.streams.batches import Batch, Positions
from linkstream.streams.board import Board
from linkstream.streams.checkpoints import ROUTE_CHECKPOINTS, RouteCheckpoint
from linkstream.streams.claims import sole_writer
from linkstream.streams.dead_letters import DeadLetter
from linkstream.streams.deployment import Deployment
from linkstream.streams.engine_thread import EngineThread
from linkstream.streams.inputs import Decode, input_name
from linkstream.streams.reading import bounds, latest_values
from linkstream.streams.source import Source
from linkstream.streams.task import Task
from linkstream.streams.topics import CHECKPOINTS, SHUFFLE, Topic
from linkstream.streams.writer import Parcel

Checkpoints = dict[Source, RouteCheckpoint]


class Routed(NamedTuple):
    """To commit together, and then to count."""

    parcels: list[Parcel]
    saved: Checkpoints
    counts: dict[Source, int]
    in_history: int
    letters: list[DeadLetter]


class RouteTask(Task):
    stage = "route"

    def __init__(
        self,
        deployment: Deployment,
        board: Board,
        inputs: Mapping[str, tuple[Topic, Decode]],
        partitions: list[TopicPartition],
        counts: dict[str, int],
        engine: EngineThread,
    ) -> None:
        """`counts` has every input topic's number of partitions, by its id."""
        super().__init__("route", partitions)
        self._deployment, self._board, self._inputs, self._engine = deployment, board, inputs, engine
        self._counts = counts

    async def open(self, resources: AsyncExitStack) -> Positions:
        deployment, names = self._deployment, {tp: input_name(tp) for tp in self.partitions}
        self._writer = await resources.enter_async_context(sole_writer(deployment, names.values()))
        stored = await latest_values(deployment.settings, deployment.topics.own[CHECKPOINTS](ROUTE_CHECKPOINTS))
        held = await bounds(deployment.settings, self.partitions)
        self.sources = {
            tp: Source(self._inputs[tp.topic][0], tp, stored.get(name.encode()), held[tp], self._board)
            for tp, name in names.items()
        }
        # So that events deleted before a partition's first read are noticed too.
        await self._commit([], {source: source.saved for source in self.sources.values()})
        return {tp: source.saved.offset for tp, source in self.sources.items()}

    def wants(self, partition: TopicPartition) -> bool:
        return not self.sources[partition].pacer.is_far_ahead()

    def report(self, saved: Checkpoints) -> Report:
        """What is true once these checkpoints are committed."""
        progress = {each.reported_as: each.progress(saved.get(each, each.saved)) for each in self.sources.values()}
        return Report(self._counts, progress)

    async def handle(self) -> None:
        batches, began = self.take(), clock()
        routed = await self._engine.run(self._route, batches)
        await self._commit(routed.parcels, routed.saved)
        for source, count in routed.counts.items():
            source.pacer.sent(source.saved.newest, count)
        metrics.EVENTS.labels(self.stage, "routed").inc(sum(routed.counts.values()))
        metrics.EVENTS.labels(self.stage, "in_history").inc(routed.in_history)
        dead_letters.count(self.stage, routed.letters)
        if not any(batch.is_behind for batch in batches):
            await self._engine.pause(began)

    def _route(self, batches: list[Batch]) -> Routed:
        now, topics, letters = clock(), self._deployment.topics, list[DeadLetter]()
        frames, counts, saved, decoded = [], {}, Checkpoints(), 0
        for name in {batch.partition.topic for batch in batches}:
            own = [batch for batch in batches if batch.partition.topic == name]
            for batch, events in zip(own, self._decode(own, now, letters), strict=True):
                source, decoded = self.sources[batch.partition], decoded + len(events)
                saved[source] = _advanced(source.saved, events, batch.position, now)
                frames.append(events := _not_loaded(source.saved, events))
                counts[source] = len(events)
        parcels = shuffle.parcels(topics.own[SHUFFLE], self.report(saved), stacked(frames))
        return Routed(
            [*parcels, dead_letters.parcel(topics, letters)], saved, counts, decoded - sum(counts.values()), letters
        )

    def _decode(self, batches: list[Batch], now: int, letters: list[DeadLetter]) -> list[pl.DataFrame]:
        """The events of each of one topic's batches. The other records are added to `letters`."""
        name, sizes = batches[0].partition.topic, [len(batch.records) for batch in batches]
        records = stacked(batch.records for batch in batches)
        partitions = np.repeat(np.array([batch.partition.partition for batch in batches], np.int32), sizes)
        events, rejected = self._inputs[name][1](records["value"], now)
        for at, reason, text in rejected:
            offset, _, _, value = records.row(at)
            letters.append(DeadLetter(name, int(partitions[at]), offset, reason, text, value))
        row = events.drop_in_place("row").to_numpy()
        added = [
            records["value"][places(row)].alias("raw"),
            pl.Series("partition", partitions[row]),
            records["offset"][places(row)],
            pl.Series("read", np.full(len(row), now)),
        ]
        events = events.hstack(added)
        return [events[start:end] for start, end in pairwise(np.searchsorted(row, np.cumsum([0, *sizes])).tolist())]

    async def _commit(self, parcels: list[Parcel], saved: Checkpoints) -> None:
        keys, values = [source.name.encode() for source in saved], list(map(msgspec.json.encode, saved.values()))
        checkpoints = Parcel(self._deployment.topics.own[CHECKPOINTS](ROUTE_CHECKPOINTS), keys, values)
        await self.commit(self._writer, [*parcels, checkpoints])
        for source, checkpoint in saved.items():
            source.saved = checkpoint


def _advanced(saved: RouteCheckpoint, events: pl.DataFrame, position: int, now: int) -> RouteCheckpoint:
    """A batch of transaction markers alone moves the offset too, since retention will delete them."""
    is_timely = len(events) and events["relation"][0] != FORGET
    if is_timely and (newest := int(events["ts"].to_numpy().max())) > saved.newest:
        return msgspec.structs.replace(saved, offset=position, newest=newest, read=now)
    return msgspec.structs.replace(saved, offset=position)


def _not_loaded(saved: RouteCheckpoint, events: pl.DataFrame) -> pl.DataFrame:
    if saved.offset >= saved.loaded_below:
        return events
    return events.filter((pl.col("ts") > saved.loaded_until) | (pl.col("offset") >= saved.loaded_below))
