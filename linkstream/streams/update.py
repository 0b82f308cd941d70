"""The update stage: one task per shard orders its events, applies them, and commits the outcome."""

from contextlib import AsyncExitStack
from copy import copy
from pathlib import Path

import msgspec

from linkstream.engine.held import NO_EVENTS
from linkstream.engine.ordering import LARGEST_RELEASE, Ordering, Release
from linkstream.engine.shard import Shard
from linkstream.schemas.errors import LinkstreamError
from linkstream.schemas.times import clock
from linkstream.state.store import DamagedStoreError, destroy
from linkstream.streams import metrics, shuffle
from linkstream.streams.batches import Batch, Positions
from linkstream.streams.board import Board, RefreshNote, ShardNote
from linkstream.streams.commits import CHECKPOINT, Checkpoint, Commit
from linkstream.streams.deployment import Deployment
from linkstream.streams.engine_thread import EngineThread
from linkstream.streams.local import LocalCopy
from linkstream.streams.model_metrics import ShardWatch
from linkstream.streams.pacing import QUIET_MS
from linkstream.streams.reading import bounds
from linkstream.streams.task import Task
from linkstream.streams.topics import CHANGELOG, SHUFFLE

EVENTS_PER_COMMIT = 70_000  # a shard that is behind gathers this many first: each row is then written fewer times
IDLE_COMMIT_MS = 10_000  # so that the shuffle can be trimmed of reports


class UpdateTask(Task):
    """Between `open` and closing, only the engine's thread changes the ordering, the shard and the store."""

    stage = "update"

    def __init__(
        self, deployment: Deployment, board: Board, shard: int, home: Path, owner: str, cache: int, engine: EngineThread
    ) -> None:
        self.partition, self._changelog = (deployment.topics.own[suffix](shard) for suffix in (SHUFFLE, CHANGELOG))
        super().__init__(f"update.{shard}", [self.partition])
        self._deployment, self._board, self._index, self._owner, self._engine = deployment, board, shard, owner, engine
        self.folder, self._cache_bytes, self._is_damaged = home / f"shard-{shard}", cache, False

    async def open(self, resources: AsyncExitStack) -> Positions:
        deployment, settings = self._deployment, self._deployment.settings
        self._writer = await resources.enter_async_context(deployment.writer(self.name))
        if self._is_damaged:
            destroy(self.folder)
            self._is_damaged = False
        held, logged = (await bounds(settings, [self.partition, self._changelog])).values()
        changelog = deployment.topics.own[CHANGELOG]
        self._local = local = LocalCopy(self.folder, changelog, logged.stop, deployment.model.spec, self._cache_bytes)
        resources.push_async_callback(self._engine.finish, local.close)
        await local.restore(settings, changelog, self._index, logged)
        (stored,) = local.store.get([CHECKPOINT])
        self.saved = saved = msgspec.json.decode(stored, type=Checkpoint) if stored else Checkpoint()
        if saved.oldest < held.start or held.stop < saved.read_to:
            raise LinkstreamError(
                f"shard {self._index} needs {self.partition.topic} from offset {saved.oldest}, and it holds "
                f"{held.start} to {held.stop}. Records were lost in Kafka: rebuild under a new `name`"
            )
        inputs, schedule = {topic.id for topic in deployment.topics.routed}, deployment.schedule
        self.ordering = Ordering(copy(saved.cursor), settings.lateness, schedule, inputs)
        self._shard = Shard(deployment.model, local.cache, copy(saved.totals), schedule, settings.dedupe_window)
        self._position, self._end, self._gathered, self._committed_at = saved.oldest, held.stop, 0, clock()
        self._watch = ShardWatch(deployment.model_metrics, local.store)
        return {self.partition: saved.oldest}

    @property
    def is_swamped(self) -> bool:
        """Whether routing more now would only lengthen this shard's queue."""
        return self._gathered >= EVENTS_PER_COMMIT or (self._position < self._end and self.is_busy)

    def fail(self, error: BaseException) -> None:
        self._is_damaged |= isinstance(error, DamagedStoreError)
        super().fail(error)

    async def handle(self) -> None:
        async with self._engine.turn():
            commit = await self._engine.run(self._read, *self.take()) if self.is_open else None
        await self._commit_all(commit)

    async def load(self, complete_until: int, publish: bool) -> None:
        """Apply the held events up to a time before which none is missing."""
        await self._commit_all(await self._engine.run(self._next, complete_until, publish), complete_until, publish)

    async def _commit_all(self, commit: Commit | None, complete_until: int = 0, publish: bool = True) -> None:
        while commit and self.is_open:
            # RocksDB is written only after the transaction, so that it never holds what Kafka has not committed.
            ends = await self.commit(self._writer, commit.parcels)
            commit.measure(self.saved.totals)
            self.saved, self._committed_at, self._gathered = commit.checkpoint, clock(), 0
            await self._engine.run(self._settle, commit, ends[self._changelog])
            is_cut = len(commit.release.due) >= LARGEST_RELEASE
            commit = await self._engine.run(self._next, complete_until, publish) if is_cut else None

    def _read(self, batch: Batch) -> Commit | None:
        frames, reports = shuffle.decode(batch.records)
        for events in frames:
            if events["position"][0] < self.saved.read_to:
                self.ordering.add_again(events)
            else:
                self.ordering.held.add(events)
                self._gathered += len(events)
        for report in reports:
            self.ordering.hear(report)
        self._position, self._end = batch.position, batch.end
        is_overdue = clock() - self._committed_at > IDLE_COMMIT_MS
        is_behind = batch.is_behind or (self.ordering.drained < clock() - QUIET_MS and not is_overdue)
        if batch.position < self.saved.read_to or (is_behind and self._gathered < EVENTS_PER_COMMIT):
            return None
        self._local.save()
        if (commit := self._next()) is None:
            self._gathered, time = 0, self.saved.cursor.time
            return self._prepare(Release(NO_EVENTS, NO_EVENTS, time, time), True) if is_overdue else None
        return commit

    def _next(self, complete_until: int = 0, publish: bool = True) -> Commit | None:
        release = self.ordering.release(complete_until)
        return self._prepare(release, publish) if release else None

    def _prepare(self, release: Release, publish: bool) -> Commit:
        self._local.is_committed = False
        step = self._shard.step(release, self._board.tombstoned_until)
        self._watch.before_commit(step, release.until)
        oldest, cursor, totals = (
            self.ordering.held.oldest_position,
            copy(self.ordering.cursor),
            copy(self._shard.totals),
        )
        checkpoint = Checkpoint(self._position if oldest is None else oldest, self._position, cursor, totals)
        return Commit.of(self._deployment, self._index, release, step, checkpoint, publish)

    def _settle(self, commit: Commit, end: int) -> None:
        self._local.committed(commit.uncached, end)
        self._watch.after_commit()
        for table in (self._shard.tracks.edges, self._shard.tracks.nodes):
            metrics.CACHE_LOOKUPS.labels("hit").inc(table.lookups - table.misses)
            metrics.CACHE_LOOKUPS.labels("miss").inc(table.misses)
            table.lookups = table.misses = 0

    def note(self) -> ShardNote:
        totals, time, size = self.saved.totals, self.saved.cursor.time, self._local.store.disk_bytes
        metrics.LAG.labels(*self.partition).set(lag := max(self._end - self._position, 0))
        metrics.HELD.labels(self._index).set(len(self.ordering.held))
        metrics.STATE_BYTES.labels(self._index).set(size)
        refresh = self._board.refresh or RefreshNote("", self._board.made_at, 0)
        metrics.shard_times(self._index, clock(), time, refresh.boundary, refresh.posted)
        is_reading = clock() - self.active_at < QUIET_MS
        counts = (len(self.ordering.held), self._position, totals.events, totals.late, totals.duplicates, size)
        return ShardNote(self._index, self._owner, clock(), time, *counts, lag if is_reading else None)
