"""Lets one transaction cover all of a worker's input partitions, however the group shares them out.

Kafka fences by transactional id, so a writer first says in public which id it uses for which inputs. Of two that
claim the same input, at least one then sees the other's claim, and fences it before it reads a checkpoint.
"""

from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from uuid import uuid4

import msgspec

from linkstream.streams.checkpoints import CLAIM, STAMPS
from linkstream.streams.deployment import Deployment
from linkstream.streams.reading import latest_values
from linkstream.streams.topics import CHECKPOINTS
from linkstream.streams.writer import Parcel, Writer


@asynccontextmanager
async def sole_writer(deployment: Deployment, inputs: Collection[str]) -> AsyncIterator[Writer]:
    """Once this is entered, no earlier writer of any of `inputs` can commit, and none has an open transaction."""
    name, partition = f"route.{uuid4().hex}", deployment.topics.own[CHECKPOINTS](STAMPS)
    async with deployment.writer(name) as writer:
        async with Writer(deployment.settings, None) as plain:
            await plain.commit([deployment.saving(STAMPS, own := CLAIM + name.encode(), list(inputs))])
            for key, value in (await latest_values(deployment.settings, partition)).items():
                if key.startswith(CLAIM) and key != own and set(inputs) & set(msgspec.json.decode(value)):
                    async with deployment.writer(key.removeprefix(CLAIM).decode()):
                        await plain.commit([Parcel(partition, [key], [None])])
        yield writer
