"""Reads a stretch of one partition, to an end that is fixed first."""

import asyncio
from collections.abc import AsyncIterator

import polars as pl
from aiokafka import TopicPartition

from linkstream.schemas.settings import Settings
from linkstream.schemas.times import clock
from linkstream.streams.batches import Batch
from linkstream.streams.clients import reader
from linkstream.streams.fetched import RECORD


async def bounds(
    settings: Settings, partitions: list[TopicPartition], isolation: str = "read_uncommitted"
) -> dict[TopicPartition, range]:
    """The offsets that each partition holds, by default with those of open transactions."""
    async with reader(settings, isolation_level=isolation) as consumer:
        starts, ends = await consumer.beginning_offsets(partitions), await consumer.end_offsets(partitions)
    return {partition: range(starts[partition], ends[partition]) for partition in partitions}


async def read_range(settings: Settings, partition: TopicPartition, offsets: range) -> AsyncIterator[Batch]:
    """The committed records at `offsets`. It waits for open transactions there to end.

    The last offsets may hold only markers or aborted records, so the position says when to stop, not a record.
    """
    if not offsets:
        return
    async with reader(settings) as consumer:
        consumer.assign([partition])
        consumer.seek(partition, position := offsets.start)
        while position < offsets.stop:
            async with asyncio.timeout(settings.kafka.patience / 1000):
                fetched: list = []
                while await consumer.position(partition) == position:
                    fetched = (await consumer.getmany(timeout_ms=20)).get(partition, [])
            start, position = position, await consumer.position(partition)
            yield Batch(partition, fetched, start, min(position, offsets.stop), offsets.stop, [(position, clock())])


async def all_records(settings: Settings, partitions: list[TopicPartition]) -> pl.DataFrame:
    held = (await bounds(settings, partitions)).items() if partitions else ()
    frames = [batch.records for partition, offsets in held async for batch in read_range(settings, partition, offsets)]
    return pl.concat([RECORD.to_frame(), *frames])


async def latest_values(settings: Settings, *partitions: TopicPartition) -> dict[bytes, bytes]:
    """The current value of each key in compacted partitions."""
    latest = dict((await all_records(settings, list(partitions))).select("key", "value").iter_rows())
    return {key: value for key, value in latest.items() if value}
