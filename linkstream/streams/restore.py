"""Brings a shard's RocksDB level with its changelog."""

import logging
from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager, suppress
from operator import attrgetter
from pathlib import Path

import msgspec

from linkstream.schemas.settings import Settings
from linkstream.state.store import DamagedStoreError, Store, destroy
from linkstream.streams import metrics
from linkstream.streams.clients import clock
from linkstream.streams.reading import bounds, read_range
from linkstream.streams.topics import TOMBSTONE_RETENTION, Topic

log = logging.getLogger("linkstream")
LOCAL = b"\x00local"  # the one key that is not in the changelog


class Local(msgspec.Struct):
    """How much of which changelog a store holds."""

    topic_id: str
    position: int
    level_at: int  # the clock when it last held all of it


def local_entry(changelog: Topic, position: int, level_at: int) -> bytes:
    return msgspec.json.encode(Local(changelog.id, position, level_at))


@contextmanager
def _opened(folder: Path) -> Iterator[Store]:
    store = Store(folder)
    try:
        yield store
    finally:
        with suppress(DamagedStoreError):
            store.close()


def _usable(folder: Path, changelog: Topic, end: int) -> Local:
    """How much of the changelog `folder` holds, after emptying it if it cannot be brought up to date."""
    try:
        with _opened(folder) as store:
            (value,) = store.get([LOCAL])
        local = msgspec.json.decode(value, type=Local) if value else None
        flaw = _flaw(local, changelog, end) if local else None
    except DamagedStoreError as error:
        local, flaw = None, f"is damaged ({error})"
    if flaw:
        log.warning("%s %s, and is restored from the changelog", folder, flaw)
        destroy(folder)
    return local if local and not flaw else Local(changelog.id, 0, clock())


def _flaw(local: Local, changelog: Topic, end: int) -> str | None:
    if local.topic_id != changelog.id:
        return "belongs to an earlier topic of the same name"
    if local.position > end:
        return "is ahead of the changelog"
    if clock() - local.level_at > TOMBSTONE_RETENTION * 0.9:
        return "is older than the changelog keeps deletions"
    return None


async def restore(settings: Settings, changelog: Topic, shard: int, folder: Path, resources: AsyncExitStack) -> Store:
    """The shard's previous owner must already be fenced, or the changelog could still grow."""
    offsets = (await bounds(settings, [changelog(shard)]))[changelog(shard)]
    local, store = _usable(folder, changelog, offsets.stop), resources.enter_context(_opened(folder))
    missing = range(max(offsets.start, local.position), offsets.stop)
    async for batch in read_range(settings, changelog(shard), missing):
        keys, values = (list(map(attrgetter(name), batch.records)) for name in ("key", "value"))
        store.write([*keys, LOCAL], [*values, local_entry(changelog, batch.position, local.level_at)])
        metrics.RESTORE_REMAINING.labels(shard).set(batch.end - batch.position)
    return store
