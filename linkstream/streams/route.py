"""The route stage: one task per worker decodes the records of its input partitions, and sends them to their shards."""

from collections.abc import Mapping
from contextlib import AsyncExitStack
from typing import NamedTuple

import msgspec
import numpy as np
from aiokafka import TopicPartition

from linkstream.engine.ordering import Report
from linkstream.engine.packed_events import PackedEvents
from linkstream.schemas.times import HOUR, clock
from linkstream.state.spans import Spans
from linkstream.streams import dead_letters, metrics, shuffle
from linkstream.streams.batches import Batch, Positions, records_of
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
from linkstream.streams.writer import Parcel, Writer

CLOCK_SLACK = HOUR  # for workers whose clocks differ, and for a history that ends minutes ahead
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
        super().__init__(deployment, partitions)
        self._board, self._inputs, self._engine, self._counts = board, inputs, engine, counts

    async def open(self, resources: AsyncExitStack) -> Positions:
        deployment, names = self._deployment, {tp: input_name(tp) for tp in self.partitions}
        self._writer = await resources.enter_async_context(sole_writer(deployment, self.stage, self.partitions))
        self._plain = await resources.enter_async_context(Writer(deployment.settings, None))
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

    @property
    def is_catching_up(self) -> bool:
        return any(source.is_far_behind for source in self.sources.values())

    def report(self, saved: Checkpoints) -> Report:
        """What is true once these checkpoints are committed."""
        progress = {each.reported_as: each.progress(saved.get(each, each.saved)) for each in self.sources.values()}
        return Report(self._counts, progress)

    def reports(self) -> list[Parcel]:
        """They need no transaction: each states only what is committed, and follows it in the shuffle."""
        return shuffle.parcels(self._deployment.topics.own[SHUFFLE], self.report({}))

    async def fetch(self, wait_ms: int = 0) -> list[Batch]:
        asked_at = clock()
        for batch in (answers := await super().fetch(wait_ms)):
            self.sources[batch.partition].saw_end(asked_at, batch.written)
        return answers

    async def idle(self) -> None:
        await self._plain.commit(self.reports())

    async def handle(self, batches: list[Batch]) -> None:
        routed = await self._engine.run(self._route, batches)
        await self._commit(routed.parcels, routed.saved)
        for source, count in routed.counts.items():
            source.pacer.sent(source.saved.newest, count)
        metrics.EVENTS.labels(self.stage, "routed").inc(sum(routed.counts.values()))
        metrics.EVENTS.labels(self.stage, "in_history").inc(routed.in_history)
        dead_letters.count(self.stage, routed.letters)

    def _route(self, batches: list[Batch]) -> Routed:
        topics, letters = self._deployment.topics, list[DeadLetter]()
        parts, counts, saved, decoded = [], {}, Checkpoints(), 0
        for name in {batch.partition.topic for batch in batches}:
            own = [batch for batch in batches if batch.partition.topic == name]
            for batch, events in zip(own, self._decode(own, letters), strict=True):
                source, decoded = self.sources[batch.partition], decoded + len(events)
                saved[source] = _advanced(source.saved, events, batch.position, batch.read)
                parts.append(events := _not_loaded(source.saved, events))
                counts[source] = len(events)
        parcels = shuffle.parcels(topics.own[SHUFFLE], self.report(saved), PackedEvents.joined(parts))
        return Routed(
            [*parcels, dead_letters.parcel(topics, letters)], saved, counts, decoded - sum(counts.values()), letters
        )

    def _decode(self, batches: list[Batch], letters: list[DeadLetter]) -> list[PackedEvents]:
        """The events of each of one topic's batches. The other records are added to `letters`."""
        name, (records, spans) = batches[0].partition.topic, records_of(batches)
        offsets = records["offset"].to_numpy()
        partitions, read = np.empty(len(records), np.int32), np.empty(len(records), np.int64)
        for batch, span in zip(batches, spans, strict=True):
            partitions[span], read[span] = batch.partition.partition, batch.read_times(offsets[span])
        events, rejected = self._inputs[name][1](records["value"], clock())
        for at, reason, text in rejected:
            offset, _, _, value = records.row(at)
            letters.append(DeadLetter(name, int(partitions[at]), offset, reason, text, value))
        raw = Spans.of(records["value"]).take(row := events["row"].to_numpy())
        recent = events["ts"].to_numpy() > clock() - self._deployment.settings.dedupe_window + CLOCK_SLACK
        raw.places[recent, 1] = 0  # only a `too_late` dead letter needs it, and no shard's time is ahead of the clock
        packed = PackedEvents.of(events, raw, partition=partitions[row], offset=offsets[row], read=read[row])
        return [packed.between(*row.searchsorted([span.start, span.stop])) for span in spans]

    async def _commit(self, parcels: list[Parcel], saved: Checkpoints) -> None:
        keys, values = [source.name.encode() for source in saved], list(map(msgspec.json.encode, saved.values()))
        checkpoints = Parcel(self._deployment.topics.own[CHECKPOINTS](ROUTE_CHECKPOINTS), keys, values)
        self._engine.routed_to = await self.commit(self._writer, [*parcels, checkpoints])
        for source, checkpoint in saved.items():
            source.saved = checkpoint


def _advanced(saved: RouteCheckpoint, events: PackedEvents, position: int, read: int) -> RouteCheckpoint:
    """A batch of transaction markers alone moves the offset too, since retention will delete them."""
    is_timely = len(events) and not events.is_forget[0]
    if is_timely and (newest := int(events["ts"].max())) > saved.newest:
        return msgspec.structs.replace(saved, offset=position, newest=newest, read=read)
    return msgspec.structs.replace(saved, offset=position)


def _not_loaded(saved: RouteCheckpoint, events: PackedEvents) -> PackedEvents:
    if saved.offset >= saved.loaded_below:
        return events
    return events.filter((events["ts"] > saved.loaded_until) | (events["offset"] >= saved.loaded_below))
