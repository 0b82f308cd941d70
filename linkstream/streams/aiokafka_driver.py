"""The private aiokafka names that whole batches need, on their way in and out."""

import asyncio
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition, conn
from aiokafka.consumer import fetcher
from aiokafka.errors import NoOffsetForPartitionError
from aiokafka.producer.message_accumulator import BatchBuilder
from aiokafka.producer.transaction_manager import TransactionManager
from aiokafka.protocol.produce import ProduceRequest
from aiokafka.protocol.types import Int32, String
from aiokafka.record.default_records import DefaultRecordBatch

from linkstream.schemas.times import clock
from linkstream.streams import wire
from linkstream.streams.batches import Batch, Positions
from linkstream.streams.fetched import RecordBatch, split


def _increment_sequence_number(self: TransactionManager, partition: TopicPartition, increment: int) -> None:
    """Kafka wraps to 0 after 2**31 - 1, where aiokafka turns negative."""
    self._sequence_numbers[partition] = (self._sequence_numbers[partition] + increment) % 2**31


class _Whole(RecordBatch):
    """Poses as a batch that has one record, itself, so that aiokafka's Python loop turns once per batch."""

    @property
    def offset(self) -> int:
        return self.next_offset - 1

    def __iter__(self) -> Iterator["_Whole"]:
        yield self

    def __next__(self) -> Any:
        """For a transaction's marker."""
        return next(DefaultRecordBatch(self.data.tobytes()))


class _WholeBatches:
    def __init__(self, data: bytes) -> None:
        self._batches, self.size_in_bytes = deque(split(data)), data.__len__

    def has_next(self) -> bool:
        return bool(self._batches)

    def next_batch(self) -> _Whole:
        return _Whole(self._batches.popleft())


class _Reader(asyncio.StreamReader):
    async def readexactly(self, n: int) -> bytes:
        """asyncio would grow one buffer to the size of a whole fetch, and then copy it twice."""
        pieces = []
        while n:
            if not (piece := await self.read(n)):
                raise EOFError
            pieces.append(piece)
            n -= len(piece)
        return b"".join(pieces)


class _Protocol(conn.AIOKafkaProtocol):
    def __init__(self, closed: asyncio.Future, reader: asyncio.StreamReader, **options: Any) -> None:
        reader.__class__, reader._limit = _Reader, 1 << 20  # type: ignore[attr-defined]
        super().__init__(closed, reader, **options)


class _Pieces:
    """A produce request in pieces. aiokafka would copy its records at each of eight levels of nesting."""

    def __init__(self, request: Any) -> None:
        fields = zip(request.SCHEMA.names[:-1], request.SCHEMA.fields, strict=False)
        self._pieces = [
            *(kind.encode(getattr(request, name)) for name, kind in fields),
            Int32.encode(len(request.topics)),
        ]
        for topic, batches in request.topics:
            self._pieces += [String().encode(topic), Int32.encode(len(batches))]
            for partition, pieces in batches:
                self._pieces += [Int32.encode(partition), Int32.encode(sum(map(len, pieces))), *pieces]
        self._has_header = False

    def __len__(self) -> int:
        return sum(map(len, self._pieces))

    def __radd__(self, front: bytes) -> "_Pieces | memoryview":
        """The connection puts the header in front, then the size, and writes the result."""
        self._pieces.insert(0, front)
        if self._has_header:
            return memoryview(b"".join(self._pieces))
        self._has_header = True
        return self


class _InPieces(ProduceRequest):
    def build(self, version: type) -> Any:
        pieces = _Pieces(request := super().build(version))
        request.encode = lambda: pieces
        return request


TransactionManager.increment_sequence_number = _increment_sequence_number


class BatchConsumer(AIOKafkaConsumer):
    """Its `getmany` gives Kafka's record batches in place of records, as from then on does every one in the process.

    So only commands make one. `Reader`, which runs in users' programs, does not.
    """

    def __init__(self, **options: Any) -> None:
        conn.AIOKafkaProtocol, fetcher.MemoryRecords = _Protocol, _WholeBatches
        fetcher.PartitionRecords._consumer_record = lambda self, partition, whole: whole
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
        self._fetcher._fetch_max_wait_ms = wait_ms
        for tp, state in states.items():
            if not state.has_valid_position or state.position != wanted[tp]:
                self.seek(tp, wanted[tp])
        try:
            fetched = await self.getmany(*states, timeout_ms=wait_ms)
        except NoOffsetForPartitionError:  # a rebalance overtook the call, and the next one seeks
            return []
        moved = {tp: state for tp, state in states.items() if state.position != wanted[tp] and assignment.active}
        return [
            Batch(tp, fetched.get(tp, []), wanted[tp], state.position, state.lso, [(state.position, clock())])
            for tp, state in moved.items()
        ]

    async def leave_group(self) -> None:
        if self._coordinator:
            await self._coordinator._maybe_leave_group()


class ReadyBatch(BatchBuilder):
    """For `send_batch`: records that are encoded already, as `wire.record_runs` gives them."""

    def __init__(self, count: int, records: np.ndarray, now: int, is_transactional: bool) -> None:
        self._relative_offset, self._closed, self._producer = count, True, (-1, -1, -1)
        self._records, self._now, self._flags = records, now, wire.TRANSACTIONAL * is_transactional

    def _set_producer_state(self, producer_id: int, producer_epoch: int, base_sequence: int) -> None:
        self._producer = producer_id, producer_epoch, base_sequence

    def _build(self) -> tuple[bytes, np.ndarray]:
        header = wire.batch_header(self._relative_offset, self._records, self._now, self._flags, self._producer)
        return header, self._records


class BatchProducer(AIOKafkaProducer):
    """It sends nothing but `ReadyBatch`es."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.client.send = partial(_send, self.client.send)

    async def abandon(self) -> None:
        """Close without waiting for sends that may never be answered."""
        self._closed = True
        if (sender := self._sender.sender_task) is not None:
            for _ in range(3):  # the first cancellation only makes it wait for its requests
                sender.cancel()
                await asyncio.wait([sender], timeout=0.05)
        await self.client.close()


def _send(send: Callable[..., Any], node: int, request: Any, **options: Any) -> Any:
    if isinstance(request, ProduceRequest):
        request.__class__ = _InPieces
    return send(node, request, **options)
