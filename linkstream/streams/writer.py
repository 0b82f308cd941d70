"""Writes whole columns of records to Kafka, all of them or none."""

import asyncio
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from aiokafka import AIOKafkaProducer, TopicPartition

from linkstream.schemas.settings import Settings
from linkstream.state.keys import partition_of
from linkstream.streams.clients import clock, connection
from linkstream.streams.drivers import abandon, build_batch

BATCH_BYTES = 800_000  # with one more record, still under Kafka's default limit
RECORD_OVERHEAD = 16
DEADLINE_SECONDS = 60  # aiokafka would retry for ever


class Parcel(NamedTuple):
    """Records for one partition, in order."""

    partition: TopicPartition
    keys: Sequence[bytes | None]
    values: Sequence[bytes | None]
    batch_bytes: int = BATCH_BYTES


def by_key(topic: str, partitions: int, keys: list[bytes], values: Sequence[bytes | None]) -> Iterator[Parcel]:
    """Parcels that put each record where Kafka's Java client would."""
    targets = partition_of(keys, partitions)
    for partition in np.flatnonzero(np.bincount(targets)).tolist():
        rows = np.flatnonzero(targets == partition).tolist()
        some = (keys, values) if len(rows) == len(keys) else ([keys[r] for r in rows], [values[r] for r in rows])
        yield Parcel(TopicPartition(topic, partition), *some)


def cuts(sizes: np.ndarray, limit: int) -> list[tuple[int, int]]:
    """Ranges of rows whose sizes add up to at most `limit`, or to one row more. A row over `limit` stands alone."""
    group = (np.cumsum(sizes) - sizes) // limit
    starts = np.flatnonzero((np.diff(group, prepend=-1) > 0) | (sizes > limit // 8))
    return list(pairwise([*starts.tolist(), len(sizes)]))


class Writer:
    """After any error the outcome of the last commit is unknown: close the writer, and start a new one."""

    def __init__(self, settings: Settings, transactional_id: str | None) -> None:
        self._is_transactional = transactional_id is not None
        self._producer = AIOKafkaProducer(**connection(settings), transactional_id=transactional_id, acks="all")

    async def start(self) -> "Writer":
        """This fences any earlier writer with the same id, and ends its open transaction."""
        async with asyncio.timeout(DEADLINE_SECONDS):
            await self._producer.start()
        return self

    async def commit(self, parcels: Iterable[Parcel]) -> dict[TopicPartition, int]:
        """Send parcels, one per partition, in one transaction. Returns the offset after each."""
        filled = [parcel for parcel in parcels if parcel.values]
        async with asyncio.timeout(DEADLINE_SECONDS):
            if self._is_transactional:
                await self._producer.begin_transaction()
            # aiokafka would commit even after a refused batch, so each one's answer is awaited first.
            ends = await asyncio.gather(*map(self._send, filled))
            if self._is_transactional:
                await self._producer.commit_transaction()
        return {parcel.partition: end for parcel, end in zip(filled, ends, strict=True)}

    async def close(self) -> None:
        await abandon(self._producer)

    async def __aenter__(self) -> "Writer":
        try:
            return await self.start()
        except BaseException:
            await self.close()
            raise

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def _send(self, parcel: Parcel) -> int:
        (topic, partition), keys, values, limit = parcel
        for start, end in cuts(_lengths(keys) + _lengths(values) + RECORD_OVERHEAD, limit):
            batch = build_batch(self._producer, keys[start:end], values[start:end], clock())
            answer = await (await self._producer.send_batch(batch, topic, partition=partition))
        return answer.offset + end - start


def _lengths(items: Sequence[bytes | None]) -> np.ndarray:
    return np.array([len(item) if item else 0 for item in items], np.int64)
