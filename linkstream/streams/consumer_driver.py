"""The private aiokafka names that fetching whole batches needs."""

import asyncio
from collections import deque
from collections.abc import Iterator
from typing import Any

from aiokafka import AIOKafkaConsumer, conn
from aiokafka.consumer import fetcher
from aiokafka.errors import NoOffsetForPartitionError
from aiokafka.record.default_records import DefaultRecordBatch

from linkstream.schemas.times import clock
from linkstream.streams.batches import Batch, Positions
from linkstream.streams.fetched import RecordBatch, split


class _Whole(RecordBatch):
    """Poses as a batch that has one record, itself, so that aiokafka's Python loop turns once per batch."""

    @property
    def offset(self) -> int:
        return self.next_offset - 1

    def __iter__(self) -> Iterator[_Whole]:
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
