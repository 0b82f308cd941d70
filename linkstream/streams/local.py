"""A shard's RocksDB as a copy of its changelog: brought level when the shard opens, and then written behind it."""

import logging
from collections import deque
from contextlib import suppress
from pathlib import Path

import msgspec

from linkstream.encoders.spec import Spec
from linkstream.schemas.columns import Entries
from linkstream.schemas.settings import Settings
from linkstream.schemas.times import clock
from linkstream.state.cache import Cache
from linkstream.state.store import DamagedStoreError, Store, destroy
from linkstream.streams import metrics
from linkstream.streams.reading import read_range
from linkstream.streams.topics import TOMBSTONE_RETENTION, Topic

log = logging.getLogger("linkstream")
LOCAL = b"\x00local"  # the one key that is not in the changelog
BEHIND_MS = 60_000  # how long a changed row may stay unsaved, and so how much of the changelog a crash replays


class Extent(msgspec.Struct):
    """How much of which changelog a store holds."""

    topic_id: str
    position: int = 0  # every change below this offset,
    level_at: int = 0  # which was the end at this clock time,
    reached: int = 0  # and some below this one


class LocalCopy:
    def __init__(self, folder: Path, changelog: Topic, end: int, spec: Spec, cache_bytes: int) -> None:
        """A folder that cannot be brought up to the offset `end` is emptied."""
        self._extent = Extent(changelog.id, level_at=clock())
        self.store = self._opened(folder, end)
        self.cache = Cache(spec, self.store, cache_bytes)
        self._unsaved: deque[tuple[int, int, int]] = deque()  # commits: the clock, the cache's stamp, the end offset
        self.tidied_at = clock()
        self.is_committed = True  # whether the cache holds nothing that the changelog lacks

    @property
    def position(self) -> int:
        """The store holds every change below this offset."""
        return self._extent.position

    async def restore(self, settings: Settings, changelog: Topic, shard: int, offsets: range) -> None:
        missing = range(max(offsets.start, self.position), offsets.stop)
        async for batch in read_range(settings, changelog(shard), missing):
            self._extent.position = batch.position
            self._write(Entries(batch.records["key"], batch.records["value"]).sorted())
            metrics.RESTORE_REMAINING.labels(shard).set(batch.end - batch.position)

    def committed(self, uncached: list[Entries], end: int) -> None:
        """The changelog now holds every change so far, below the offset `end`."""
        self._extent.reached = end
        self._write(*uncached)  # first, as no position may be saved that has passed them
        self._unsaved.append((clock(), self.cache.stamp, end))
        self.is_committed = True

    def tidy(self) -> None:
        """Between a commit and the next step."""
        self.save()
        self.cache.evict()
        self.tidied_at = clock()

    def save(self, older_than: int = BEHIND_MS) -> None:
        """Write the rows that were committed at least this many milliseconds ago."""
        commit, until = None, clock() - older_than
        while self._unsaved and self._unsaved[0][0] <= until:
            commit = self._unsaved.popleft()
        if commit:
            self._extent.level_at, stamp, self._extent.position = commit
            self.cache.save(stamp)
            self._write()

    def close(self) -> None:
        with suppress(DamagedStoreError):
            try:
                if self.is_committed:
                    self.save(older_than=0)
            finally:
                self.store.close()

    def _write(self, *entries: Entries) -> None:
        self.store.write(*entries, Entries([LOCAL], [msgspec.json.encode(self._extent)]))

    def _opened(self, folder: Path, end: int) -> Store:
        store = None
        try:
            store = Store(folder)
            (value,) = store.get([LOCAL])
            found = msgspec.json.decode(value, type=Extent) if value else self._extent
            if not (flaw := _flaw(found, self._extent.topic_id, end)):
                self._extent = found
                return store
        except DamagedStoreError as error:
            flaw = f"is damaged ({error})"
        log.warning("%s %s, and is restored from the changelog", folder, flaw)
        if store:
            with suppress(DamagedStoreError):
                store.close()
        destroy(folder)
        return Store(folder)


def _flaw(extent: Extent, topic_id: str, end: int) -> str | None:
    if extent.topic_id != topic_id:
        return "belongs to an earlier topic of the same name"
    if max(extent.position, extent.reached) > end:
        return "is ahead of the changelog"
    if clock() - extent.level_at > TOMBSTONE_RETENTION * 0.9:
        return "is older than the changelog keeps deletions"
    return None
