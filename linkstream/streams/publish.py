"""Sends a history to the input topics."""

from collections.abc import Iterable
from uuid import uuid4

import polars as pl

from linkstream.schemas.attributes import encode_attributes
from linkstream.schemas.events import ATTRIBUTES
from linkstream.schemas.messages import encode_messages
from linkstream.schemas.settings import Settings
from linkstream.streams.topics import ensure_inputs
from linkstream.streams.writer import Parcel, Writer, by_key

EVENTS_PER_COMMIT = 50_000


async def publish(settings: Settings, relations: list[str], chunks: Iterable[pl.DataFrame]) -> None:
    """Each chunk is one transaction, so a pause between two partitions' sends cannot make events late."""
    topics = ensure_inputs(settings, relations)
    async with Writer(settings, f"{settings.name}.publish.{uuid4().hex}") as writer:
        for chunk in chunks:
            parcels: list[Parcel] = []
            for (relation,), events in chunk.partition_by("relation", as_dict=True).items():
                if relation == ATTRIBUTES:
                    keys, values = encode_attributes(events, settings)
                else:
                    keys, values = events["src"], encode_messages(events, settings, relation)
                parcels += by_key(topics[relation].name, topics[relation].partitions, keys, values)
            await writer.commit(parcels)
