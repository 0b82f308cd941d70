"""The input topics as events, for route and for the commands that read them outside a worker."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial

import polars as pl
from aiokafka import TopicPartition

from linkstream.schemas.attributes import decode_attributes
from linkstream.schemas.events import ATTRIBUTES, EVENT
from linkstream.schemas.forgets import decode_forgets
from linkstream.schemas.messages import MessageDecoder
from linkstream.schemas.rules import Rejected
from linkstream.schemas.settings import Settings
from linkstream.schemas.times import clock
from linkstream.streams.reading import bounds, read_range
from linkstream.streams.topics import Topic

Decode = Callable[[pl.Series, int], tuple[pl.DataFrame, list[Rejected]]]
PLACED = pl.Schema(EVENT | {"input": pl.String, "offset": pl.Int64})


def input_name(partition: TopicPartition) -> str:
    return f"{partition.topic}/{partition.partition}"


def decoders(settings: Settings, inputs: Mapping[str, Topic], forgets: Iterable[Topic]) -> dict[Topic, Decode]:
    events: dict[Topic, Decode] = {
        topic: partial(decode_attributes, settings) if name == ATTRIBUTES else MessageDecoder(settings, name).decode
        for name, topic in inputs.items()
    }
    return events | dict.fromkeys(forgets, decode_forgets)


async def input_bounds(settings: Settings, topics: Iterable[Topic]) -> dict[TopicPartition, range]:
    return await bounds(settings, [partition for topic in topics for partition in topic.all])


async def read_inputs(
    settings: Settings,
    sources: Mapping[Topic, Decode],
    offsets: Mapping[TopicPartition, range],
    keep: pl.Expr | bool = True,
) -> tuple[pl.DataFrame, int]:
    """The events at `offsets` that pass `keep`, with the PLACED columns, and the number of invalid records."""
    frames, invalid = [PLACED.to_frame()], 0
    for topic, decode in sources.items():
        for partition in topic.all:
            async for batch in read_range(settings, partition, offsets.get(partition, range(0))):
                events, rejected = decode(batch.records["value"], clock())
                places = batch.records["offset"].gather(events["row"])
                frames.append(events.select(*EVENT, input=pl.lit(input_name(partition)), offset=places).filter(keep))
                invalid += len(rejected)
    return pl.concat(frames), invalid
