"""Reads partitions outside any group: to an end that is fixed first, or as their records come."""

import asyncio
from collections.abc import AsyncIterator
from dataclasses import replace

import polars as pl
from aiokafka import TopicPartition

from linkstream.schemas.settings import Settings
from linkstream.streams.batches import Batch, Positions
from linkstream.streams.clients import reader
from linkstream.streams.consumer_driver import BatchConsumer
from linkstream.streams.fetched import RECORD


async def bounds(
    settings: Settings, partitions: list[TopicPartition], isolation: str = "read_uncommitted"
) -> dict[TopicPartition, range]:
    """The offsets that each partition holds, by default with those of open transactions."""
    async with reader(settings, isolation_level=isolation) as consumer:
        starts, ends = await consumer.beginning_offsets(partitions), await consumer.end_offsets(partitions)
    return {partition: range(starts[partition], ends[partition]) for partition in partitions}


async def follow(consumer: BatchConsumer, positions: Positions, wait_ms: int = 200) -> list[Batch]:
    """The next batches, if any come within `wait_ms`. It moves `positions` past them."""
    batches = [batch for batch in await consumer.fetch(positions, wait_ms) if batch.position > batch.start]
    positions |= {batch.partition: batch.position for batch in batches}
    return batches


async def read_range(settings: Settings, partition: TopicPartition, offsets: range) -> AsyncIterator[Batch]:
    """The committed records at `offsets`. It waits for open transactions there to end.

    The last offsets may hold only markers or aborted records, so the position says when to stop, not a record.
    """
    if not offsets:
        return
    async with reader(settings) as consumer:
        positions = {partition: offsets.start}
        while positions[partition] < offsets.stop:
            async with asyncio.timeout(settings.kafka.patience / 1000):
                while not (batches := await follow(consumer, positions)):
                    pass
            yield replace(batches[0], position=min(positions[partition], offsets.stop), end=offsets.stop)


async def all_records(settings: Settings, partitions: list[TopicPartition]) -> pl.DataFrame:
    held = (await bounds(settings, partitions)).items() if partitions else ()
    frames = [batch.records for partition, offsets in held async for batch in read_range(settings, partition, offsets)]
    return pl.concat([RECORD.to_frame(), *frames])


async def latest_values(settings: Settings, *partitions: TopicPartition) -> dict[bytes, bytes]:
    """The current value of each key in compacted partitions."""
    latest = dict((await all_records(settings, list(partitions))).select("key", "value").iter_rows())
    return {key: value for key, value in latest.items() if value}
