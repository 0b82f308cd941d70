"""The records of the checkpoints topic. A shard's checkpoint is not here but in its changelog."""

import msgspec

from linkstream.schemas.settings import Settings
from linkstream.streams.reading import latest_values
from linkstream.streams.topics import Topic

# Partitions. They are apart so that one stage's open transaction never holds up another.
STAMPS, ROUTE_CHECKPOINTS, REFRESH_CHECKPOINTS = range(3)
# Keys. That of a route checkpoint is its input's name.
STAMP, LOAD, REFRESH = b"deployment", b"load", b"refresh"
CLAIM = b"claim/"  # then a writer's name: see claims.py


class Stamp(msgspec.Struct):
    """What a deployment's state was built with."""

    format: int
    model: str
    every: int
    topic_ids: dict[str, str]  # of the internal topics that it cannot lose
    inputs: list[str]  # the topics' names


class Load(msgspec.Struct):
    """A history that `backfill --load` has put, or is putting, into the deployment."""

    files: str  # their digest
    since: int
    until: int  # the last `ts` that it takes
    ends: dict[str, int]  # of each input when the load began
    is_published: bool
    is_finished: bool = False


class RouteCheckpoint(msgspec.Struct):
    topic_id: str
    offset: int  # to read next
    newest: int = 0
    read: int = 0
    # A loaded history already holds the events up to this time that lie below this offset.
    loaded_until: int = 0
    loaded_below: int = 0


class RefreshCheckpoint(msgspec.Struct):
    whole: int = 0  # the last boundary published in whole
    begun: int = 0  # a later one published in part,
    after_key: bytes = b""  # up to this node


async def saved[Saved](settings: Settings, topic: Topic, partition: int, key: bytes, kind: type[Saved]) -> Saved | None:
    value = (await latest_values(settings, topic(partition))).get(key)
    return msgspec.json.decode(value, type=kind) if value else None
