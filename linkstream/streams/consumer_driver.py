"""The private aiokafka names that fetching whole batches needs."""

import asyncio
import random
from collections import defaultdict, deque
from collections.abc import Iterator
from itertools import chain
from typing import Any

from aiokafka import AIOKafkaConsumer, TopicPartition, conn, errors
from aiokafka.consumer.fetcher import READ_COMMITTED, PartitionRecords
from aiokafka.protocol.fetch import FetchRequest
from aiokafka.record.default_records import DefaultRecordBatch

from linkstream.schemas.times import clock
from linkstream.streams.batches import Batch, Positions
from linkstream.streams.fetched import RecordBatch, split

PARTITIONS_PER_ANSWER = 4  # at their full size. A larger answer would not stay in the processor's cache
BACKOFF_SECONDS = 0.1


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
        self._batches = deque(split(data))

    def has_next(self) -> bool:
        return bool(self._batches)

    def next_batch(self) -> _Whole:
        return _Whole(self._batches.popleft())


class _Committed(PartitionRecords):
    """Checks each batch, and leaves out markers and aborted transactions."""

    def __init__(self, partition: TopicPartition, start: int, aborted: list | None, data: bytes) -> None:
        super().__init__(partition, _WholeBatches(data), aborted, start, None, None, True, READ_COMMITTED)

    def _consumer_record(self, partition: TopicPartition, whole: _Whole) -> _Whole:
        return whole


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
    """It fetches only when asked, and keeps no positions."""

    def __init__(self, **options: Any) -> None:
        conn.AIOKafkaProtocol = _Protocol
        super().__init__(**options)

    async def fetch(self, wanted: Positions, wait_ms: int = 0) -> list[Batch]:
        """The committed records from these offsets on. A broker that has none waits up to `wait_ms` for some.

        A partition whose leader cannot answer just now is left out.
        """
        if new := {partition.topic for partition in wanted} - self._client._topics:
            await asyncio.wait([self._client.set_topics(self._client._topics | new)], timeout=BACKOFF_SECONDS)
        by_leader = defaultdict[int | None, Positions](dict)
        for partition in random.sample(list(wanted), len(wanted)):  # as a full answer leaves out the last ones
            by_leader[self._client.cluster.leader_for_partition(partition)][partition] = wanted[partition]
        answers = (self._ask(leader, some, wait_ms) for leader, some in by_leader.items() if leader not in (None, -1))
        if len(batches := list(chain(*await asyncio.gather(*answers)))) < len(wanted):
            self._client.force_metadata_update()
            await asyncio.sleep(BACKOFF_SECONDS)
        return batches

    async def _ask(self, leader: int | None, wanted: Positions, wait_ms: int) -> list[Batch]:
        topics, size, batches = defaultdict(list), self._max_partition_fetch_bytes, []
        for (topic, number), offset in wanted.items():
            topics[topic].append((number, offset, size))
        request = FetchRequest(wait_ms, 1, PARTITIONS_PER_ANSWER * size, READ_COMMITTED, list(topics.items()))
        try:
            response = await self._client.send(leader, request)
        except errors.KafkaError:
            return []
        for topic, partitions in response.topics:
            for number, code, written, end, _, aborted, *_, data in partitions:
                start = wanted[partition := TopicPartition(topic, number)]
                if code == errors.NoError.errno:
                    fetched = list(records := _Committed(partition, start, aborted, data))
                    position = records.next_fetch_offset
                    batches.append(Batch(partition, fetched, start, position, end, written, [(position, clock())]))
                elif code in (errors.OffsetOutOfRangeError.errno, errors.TopicAuthorizationFailedError.errno):
                    raise errors.for_code(code)(f"{topic}/{number} at offset {start}")
        return batches


class Member(AIOKafkaConsumer):
    """Keeps a place in a group, and fetches nothing."""

    async def start(self) -> None:
        await super().start()
        await self._fetcher.close()

    def failure(self) -> BaseException | None:
        """What keeps it out of the group, if aiokafka has stopped trying. Any thread may ask."""
        if not self._coordinator:
            return None
        work = self._coordinator._coordination_task
        return work.exception() if work.done() and not work.cancelled() else self._coordinator._pending_exception

    async def leave_group(self) -> None:
        if self._coordinator:
            await self._coordinator._maybe_leave_group()
