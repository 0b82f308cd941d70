"""Every use of a private Faust or aiokafka name: whole batches in, whole batches out.

Faust's own path makes a Python object and several calls per record, commits offsets whatever an agent did, and
leaves its transactions too early. Here it keeps the group, the agents and the lifecycle, and tasks do the rest.
"""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping
from itertools import chain, count, islice, repeat
from operator import attrgetter
from typing import Any, NamedTuple

import faust
import numpy as np
import polars as pl
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.consumer import fetcher
from aiokafka.errors import NoOffsetForPartitionError, OffsetOutOfRangeError
from aiokafka.producer.message_accumulator import BatchBuilder
from aiokafka.producer.transaction_manager import TransactionManager
from aiokafka.record.memory_records import MemoryRecords
from faust.app import BootStrategy
from faust.transport.drivers import aiokafka as driver
from faust.types import TP, Message

from linkstream.schemas.columns import AT_ONCE

POLL_MS = 40
RECORD = pl.Schema({"offset": pl.Int64, "timestamp": pl.Int64, "key": pl.Binary, "value": pl.Binary})
Positions = dict[TopicPartition, int]


class Batch(NamedTuple):
    partition: TopicPartition
    records: pl.DataFrame  # with the RECORD columns
    position: int  # the offset to read next
    end: int  # the partition's end when it was fetched


def _increment_sequence_number(self: TransactionManager, partition: TopicPartition, increment: int) -> None:
    """Kafka wraps to 0 after 2**31 - 1, where aiokafka turns negative."""
    self._sequence_numbers[partition] = (self._sequence_numbers[partition] + increment) % 2**31


class _Whole:
    """Poses as a record batch that has one record, itself, so that aiokafka's Python loop turns once per batch."""

    def __init__(self, batch: Any) -> None:
        self.records, self.offset = batch, batch.next_offset - 1

    def __getattr__(self, name: str) -> Any:
        return getattr(self.records, name)

    def __iter__(self) -> Iterator["_Whole"]:
        yield self


class _WholeBatches:
    def __init__(self, data: bytes) -> None:
        self._batches = MemoryRecords(data)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._batches, name)

    def next_batch(self) -> Any:
        batch = self._batches.next_batch()
        return batch if batch.is_control_batch else _Whole(batch)


TransactionManager.increment_sequence_number = _increment_sequence_number
fetcher.MemoryRecords = _WholeBatches
fetcher.PartitionRecords._consumer_record = lambda self, partition, whole: whole.records


def as_records(fetched: Iterable[Any], start: int = 0) -> pl.DataFrame:
    """What a consumer's `getmany` gave for one partition, as RECORD columns. It may begin below the offset `start`."""
    records, columns = chain.from_iterable(fetched), [pl.Series(name, dtype=kind) for name, kind in RECORD.items()]
    while some := list(islice(records, AT_ONCE)):
        for each in columns:
            each.append(pl.Series(list(map(attrgetter(each.name), some)), dtype=each.dtype))
    return pl.DataFrame(columns)[int(np.searchsorted(columns[0].to_numpy(), start)) :]


def build_batch(producer: AIOKafkaProducer, keys: pl.Series, values: pl.Series, timestamp: int) -> BatchBuilder:
    batch = BatchBuilder(2**31 - 1, 0, is_transactional=producer._txn_manager is not None)
    deque(map(batch._builder.append, count(), repeat(timestamp), keys.to_list(), values.to_list(), repeat([])), 0)
    batch._relative_offset = len(values)
    return batch


async def abandon(producer: AIOKafkaProducer) -> None:
    """Close a producer without waiting for sends that may never be answered."""
    producer._closed = True
    if (sender := producer._sender.sender_task) is not None:
        for _ in range(3):  # the first cancellation only makes it wait for its requests
            sender.cancel()
            await asyncio.wait([sender], timeout=0.05)
    await producer.client.close()


class Source(NamedTuple):
    """How a `BatchApp` learns what to fetch, and what to do with it."""

    consumer: Callable[[], AIOKafkaConsumer]
    wanted: Callable[[], Positions]
    deliveries: Callable[[list[Batch]], Iterable[tuple[TopicPartition, Any]]]
    out_of_range: Callable[[Positions], None]


class _Thread(driver.AIOKafkaConsumerThread):
    def _create_worker_consumer(self, transport: Any) -> AIOKafkaConsumer:
        return transport.app.source.consumer()

    async def fetch(self, wanted: Positions) -> list[Batch]:
        consumer = self._ensure_consumer()
        assignment = consumer._subscription.subscription and consumer._subscription.subscription.assignment
        states = {tp: assignment.state_value(tp) for tp in wanted if assignment and tp in assignment.tps}
        if not states or not assignment.active:
            consumer._coordinator.check_errors()
            await asyncio.sleep(POLL_MS / 1000)
            return []
        for tp, state in states.items():
            if not state.has_valid_position or state.position != wanted[tp]:
                consumer.seek(tp, wanted[tp])
        try:
            fetched = await consumer.getmany(*states, timeout_ms=POLL_MS)
        except NoOffsetForPartitionError:  # a rebalance overtook the call, and the next one seeks
            return []
        moved = {tp: state for tp, state in states.items() if state.position != wanted[tp] and assignment.active}
        return [Batch(tp, as_records(fetched.get(tp, []), wanted[tp]), at.position, at.lso) for tp, at in moved.items()]


class _Consumer(driver.Consumer):
    _thread: _Thread

    def _new_consumer_thread(self) -> _Thread:
        return _Thread(self, loop=self.loop, beacon=self.beacon)

    async def getmany(self, timeout: float) -> AsyncIterator[tuple[TP, Message]]:
        if not self.flow_active:
            await self.wait(self.can_resume_flow.wait())
        source, generation = self.transport.app.source, self.app.rebalancing_count  # type: ignore[attr-defined]
        wanted = source.wanted()
        try:
            batches = await self._thread.call_thread(self._thread.fetch, wanted)
        except OffsetOutOfRangeError as error:
            source.out_of_range(error.args[0])
            return
        if self.flow_active and generation == self.app.rebalancing_count:
            for partition, delivery in source.deliveries(batches):
                tp = TP(*partition)
                message = Message(tp.topic, tp.partition, 0, 0, 0, None, None, delivery, None, 0, 0, tp)
                message.generation_id = self.app.consumer_generation_id  # or the stream drops it
                yield tp, message

    async def seek_to_committed(self) -> Mapping[TP, int]:
        return {}

    def verify_event_path(self, now: float, tp: TP) -> None:
        """Faust would warn that nothing is acknowledged or committed."""


class _Transport(driver.Transport):
    Consumer = _Consumer


class _Untouched(faust.Schema):
    def loads_value(self, app: Any, message: Message, **options: Any) -> Any:
        return message.value


class _WithoutProducer(BootStrategy):
    enable_kafka_producer = False


class BatchApp(faust.App):
    """An app whose agents receive the deliveries of its `source`."""

    BootStrategy = _WithoutProducer
    source: Source

    def _new_transport(self) -> _Transport:
        return _Transport(self.conf.broker_consumer, self)

    async def leave_group(self) -> None:
        """So that the others need not wait for a timeout. Faust's own shutdown takes seconds more."""
        thread = self.consumer._thread  # type: ignore[attr-defined]
        if thread._consumer and thread._consumer._coordinator and not thread.thread_loop.is_closed():
            await thread.call_thread(thread._consumer._coordinator._maybe_leave_group)

    def batches(self, *topics: str) -> faust.TopicT:
        return self.topic(*topics, schema=_Untouched(), acks=False)
