"""The private aiokafka names that whole batches need, on their way in and out."""

import asyncio
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.consumer import fetcher
from aiokafka.errors import NoOffsetForPartitionError
from aiokafka.producer.message_accumulator import BatchBuilder
from aiokafka.producer.transaction_manager import TransactionManager
from aiokafka.record.memory_records import MemoryRecords

from linkstream.streams import wire
from linkstream.streams.batches import Batch, Positions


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


class BatchConsumer(AIOKafkaConsumer):
    """Its `getmany` gives Kafka's record batches in place of records, as from then on does every one in the process.

    So only commands make one. `Reader`, which runs in users' programs, does not.
    """

    def __init__(self, **options: Any) -> None:
        fetcher.MemoryRecords = _WholeBatches
        fetcher.PartitionRecords._consumer_record = lambda self, partition, whole: whole.records
        super().__init__(**options)

    async def start(self) -> None:
        await super().start()
        self._fetcher._prefetch_backoff = 0.005  # seconds for which one partition's unread fetch holds up the others'

    async def fetch(self, wanted: Positions, wait_ms: int) -> list[Batch]:
        """For a member of a group. Partitions that it no longer owns are left out."""
        assignment = self._subscription.subscription and self._subscription.subscription.assignment
        states = {tp: assignment.state_value(tp) for tp in wanted if assignment and tp in assignment.tps}
        if not states or not assignment.active:
            self._coordinator.check_errors()
            await asyncio.sleep(wait_ms / 1000)
            return []
        for tp, state in states.items():
            if not state.has_valid_position or state.position != wanted[tp]:
                self.seek(tp, wanted[tp])
        try:
            fetched = await self.getmany(*states, timeout_ms=wait_ms)
        except NoOffsetForPartitionError:  # a rebalance overtook the call, and the next one seeks
            return []
        moved = {tp: state for tp, state in states.items() if state.position != wanted[tp] and assignment.active}
        return [Batch(tp, fetched.get(tp, []), wanted[tp], state.position, state.lso) for tp, state in moved.items()]

    async def leave_group(self) -> None:
        if self._coordinator:
            await self._coordinator._maybe_leave_group()


class ReadyBatch(BatchBuilder):
    """For `send_batch`: records that are encoded already, as `wire.record_runs` gives them."""

    def __init__(self, count: int, records: np.ndarray, now: int, is_transactional: bool) -> None:
        self._relative_offset, self._closed, self._producer = count, True, (-1, -1, -1)
        self._encode = partial(wire.record_batch, count, records, now, wire.TRANSACTIONAL * is_transactional)

    def _set_producer_state(self, producer_id: int, producer_epoch: int, base_sequence: int) -> None:
        self._producer = producer_id, producer_epoch, base_sequence

    def _build(self) -> bytes:
        return self._encode(self._producer)


async def abandon(producer: AIOKafkaProducer) -> None:
    """Close a producer without waiting for sends that may never be answered."""
    producer._closed = True
    if (sender := producer._sender.sender_task) is not None:
        for _ in range(3):  # the first cancellation only makes it wait for its requests
            sender.cancel()
            await asyncio.wait([sender], timeout=0.05)
    await producer.client.close()
