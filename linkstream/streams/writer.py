"""Writes whole columns of records to Kafka, all of them or none."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from aiokafka import TopicPartition

from linkstream.schemas.columns import Bytes
from linkstream.schemas.settings import Settings
from linkstream.schemas.times import clock
from linkstream.state.keys import partition_of
from linkstream.state.spans import Spans
from linkstream.streams.clients import connection
from linkstream.streams.producer_driver import BatchProducer, ReadyBatch
from linkstream.streams.topics import CHANGELOG
from linkstream.streams.wire import record_runs

DEADLINE_SECONDS = 60  # aiokafka would retry for ever
BATCH_BYTES = 800_000  # under Kafka's default limit
CHANGELOG_BATCH_BYTES = 3_000_000  # that topic takes larger ones, and each costs a round trip


class Parcel(NamedTuple):
    """Records for one partition, in order."""

    partition: TopicPartition
    keys: Bytes | Spans
    values: Bytes | Spans


def by_key(topic: str, partitions: int, keys: Bytes, values: Bytes) -> Iterator[Parcel]:
    """Parcels that put each record where Kafka's Java client would."""
    targets, columns = partition_of(keys, partitions), (Spans.of(keys), Spans.of(values))
    order = np.argsort(targets.astype(np.min_scalar_type(partitions)), kind="stable")  # small types sort by radix
    for partition, (start, end) in enumerate(pairwise([0, *np.bincount(targets).cumsum()])):
        if start < end:
            yield Parcel(TopicPartition(topic, partition), *(each.take(order[start:end]) for each in columns))


class Writer:
    """After any error the outcome of the last commit is unknown: close the writer, and start a new one."""

    def __init__(self, settings: Settings, transactional_id: str | None) -> None:
        self._is_transactional, self._changelog = transactional_id is not None, f"{settings.name}.{CHANGELOG}"
        self._producer = BatchProducer(**connection(settings), transactional_id=transactional_id, acks="all")

    async def start(self) -> Writer:
        """This fences any earlier writer with the same id, and ends its open transaction."""
        async with asyncio.timeout(DEADLINE_SECONDS):
            await self._producer.start()
        return self

    async def commit(self, parcels: Iterable[Parcel]) -> dict[TopicPartition, int]:
        """Send parcels in one transaction. Returns the offset after them in each partition."""
        filled = defaultdict[TopicPartition, list[tuple[Spans, Spans]]](list)
        for partition, keys, values in parcels:
            if spans := Spans.of(values):
                filled[partition].append((Spans.of(keys), spans))
        async with asyncio.timeout(DEADLINE_SECONDS):
            if self._is_transactional:
                await self._producer.begin_transaction()
            # aiokafka would commit even after a refused batch, so each one's answer is awaited first.
            ends = await asyncio.gather(*map(self._send, filled, filled.values(), strict=True))
            if self._is_transactional:
                await self._producer.commit_transaction()
        return dict(zip(filled, ends, strict=True))

    async def close(self) -> None:
        await self._producer.abandon()

    async def __aenter__(self) -> Writer:
        try:
            return await self.start()
        except BaseException:
            await self.close()
            raise

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def _send(self, target: TopicPartition, parts: list[tuple[Spans, Spans]]) -> int:
        topic, partition = target
        keys, values = map(Spans.joined, zip(*parts, strict=True))
        limit = CHANGELOG_BATCH_BYTES if topic == self._changelog else BATCH_BYTES
        for count, records in record_runs(keys, values, limit):
            batch = ReadyBatch(count, records, clock(), self._is_transactional)
            answer = await (await self._producer.send_batch(batch, topic, partition=partition))
        return answer.offset + count
