"""Lets one transaction cover all of a task's partitions, however the group shares them out.

Kafka fences by transactional id, so a writer first says in public which id it uses for which of them. Of two that
claim the same one, at least one then sees the other's claim, and fences it before it reads a checkpoint.
"""

from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from uuid import uuid4

import msgspec
from aiokafka import TopicPartition

from linkstream.streams.checkpoints import CLAIM, STAMPS
from linkstream.streams.deployment import Deployment
from linkstream.streams.inputs import input_name
from linkstream.streams.reading import latest_values
from linkstream.streams.topics import CHECKPOINTS
from linkstream.streams.writer import Parcel, Writer


@asynccontextmanager
async def sole_writer(
    deployment: Deployment, stage: str, partitions: Collection[TopicPartition]
) -> AsyncIterator[Writer]:
    """Once this is entered, no earlier owner of any of `partitions` can commit, or has an open transaction."""
    name, partition = f"{stage}.{uuid4().hex}", deployment.topics.own[CHECKPOINTS](STAMPS)
    inputs = list(map(input_name, partitions))
    async with deployment.writer(name) as writer:
        async with Writer(deployment.settings, None) as plain:
            await plain.commit([deployment.saving(STAMPS, own := CLAIM + name.encode(), inputs)])
            for key, value in (await latest_values(deployment.settings, partition)).items():
                if key.startswith(CLAIM) and key != own and set(inputs) & set(msgspec.json.decode(value)):
                    async with deployment.writer(key.removeprefix(CLAIM).decode()):
                        await plain.commit([Parcel(partition, [key], [None])])
        yield writer
