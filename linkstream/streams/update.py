"""The update stage: one task per shard orders its events, applies them, and commits the outcome."""

from contextlib import AsyncExitStack
from pathlib import Path

import msgspec
import polars as pl

from linkstream.engine.ordering import LARGEST_RELEASE, NO_EVENTS, Cursor, Ordering, Release
from linkstream.engine.shard import Shard, Step, Totals
from linkstream.schemas.columns import Entries
from linkstream.schemas.errors import LinkstreamError
from linkstream.schemas.records import EDGE_PROBABILITIES, as_json
from linkstream.schemas.times import format_duration, format_time
from linkstream.state.store import DamagedStoreError, destroy
from linkstream.streams import dead_letters, metrics, shuffle
from linkstream.streams.board import Board, RefreshNote, ShardNote
from linkstream.streams.clients import clock
from linkstream.streams.dead_letters import DeadLetter
from linkstream.streams.deployment import Deployment
from linkstream.streams.drivers import Batch, Positions
from linkstream.streams.local import LocalCopy
from linkstream.streams.model_metrics import ShardWatch
from linkstream.streams.reading import bounds
from linkstream.streams.task import Task
from linkstream.streams.topics import CHANGELOG, LATE_EVENTS, SHUFFLE
from linkstream.streams.writer import Parcel, by_key

CHECKPOINT = b"\x00checkpoint"
EVENTS_PER_COMMIT = 50_000  # a shard that is behind gathers this many first: each row is then written fewer times
IDLE_COMMIT_MS = 10_000  # so that the shuffle can be trimmed of reports


class Checkpoint(msgspec.Struct):
    """Held events are not stored. A new owner reads them again from the shuffle, between the two offsets."""

    oldest: int = 0
    read_to: int = 0
    cursor: Cursor = msgspec.field(default_factory=Cursor)
    totals: Totals = msgspec.field(default_factory=Totals)


class UpdateTask(Task):
    stage = "update"

    def __init__(self, deployment: Deployment, board: Board, shard: int, home: Path, owner: str, cache: int) -> None:
        self.partition = deployment.topics.own[SHUFFLE](shard)
        super().__init__(f"update.{shard}", [self.partition])
        self._deployment, self._board, self._index, self._owner = deployment, board, shard, owner
        self.folder, self._cache_bytes, self._is_damaged = home / f"shard-{shard}", cache, False

    async def open(self, resources: AsyncExitStack) -> None:
        deployment, settings = self._deployment, self._deployment.settings
        self._writer = await resources.enter_async_context(deployment.writer(self.name))
        if self._is_damaged:
            destroy(self.folder)
            self._is_damaged = False
        changelog = deployment.topics.own[CHANGELOG]
        logged = (await bounds(settings, [changelog(self._index)]))[changelog(self._index)]
        self._local = LocalCopy(self.folder, changelog, logged.stop, deployment.model.spec, self._cache_bytes)
        resources.callback(self._local.close)
        await self._local.restore(settings, changelog, self._index, logged)
        (saved,) = self._local.store.get([CHECKPOINT])
        self.saved = msgspec.json.decode(saved, type=Checkpoint) if saved else Checkpoint()
        held = (await bounds(settings, self.partitions))[self.partition]
        if self.saved.oldest < held.start or held.stop < self.saved.read_to:
            raise LinkstreamError(
                f"shard {self._index} needs {self.partition.topic} from offset {self.saved.oldest}, and it holds "
                f"{held.start} to {held.stop}. Records were lost in Kafka: rebuild under a new `name`"
            )
        inputs = {topic.id for topic in deployment.topics.routed}
        self.ordering = Ordering(self.saved.cursor, settings.lateness, deployment.schedule, inputs)
        self._shard = Shard(
            deployment.model, self._local.cache, self.saved.totals, deployment.schedule, settings.dedupe_window
        )
        self._position, self._end, self._gathered, self._committed_at = self.saved.oldest, held.stop, 0, clock()
        self._time, self._has_news = self.saved.cursor.time, True
        self._watch = ShardWatch(deployment.model_metrics, self._local.store)

    @property
    def is_swamped(self) -> bool:
        """Whether routing more now would only lengthen this shard's queue."""
        return self.is_open and self._gathered >= EVENTS_PER_COMMIT

    def wants(self) -> Positions:
        return {self.partition: self._position}

    def fail(self, error: BaseException) -> None:
        self._is_damaged |= isinstance(error, DamagedStoreError)
        super().fail(error)

    async def handle(self, batches: list[Batch]) -> None:
        (batch,) = batches
        self._take(batch)
        is_behind = batch.position < batch.end and self._gathered < EVENTS_PER_COMMIT
        if is_behind or batch.position < self.saved.read_to or not self._has_news:
            return
        await self.release()
        if clock() - self._committed_at > IDLE_COMMIT_MS:
            await self._apply(Release(NO_EVENTS, NO_EVENTS, self._time, self._time), publish=True)
        self._gathered, self._has_news = 0, False
        self._local.save()

    async def release(self, complete_until: int = 0, publish: bool = True) -> None:
        while self.is_open and (release := self.ordering.release(complete_until)):
            await self._apply(release, publish)
            if len(release.due) < LARGEST_RELEASE:
                return

    def _take(self, batch: Batch) -> None:
        frames, reports = shuffle.decode(batch.records)
        for events in frames:
            if events["position"][0] < self.saved.read_to:
                self.ordering.add_again(events)
            else:
                self.ordering.add(events)
                self._gathered += len(events)
        for report in reports:
            self.ordering.hear(report)
        self._has_news |= bool(reports) or self._gathered >= EVENTS_PER_COMMIT
        self._position, self._end = batch.position, batch.end

    async def _apply(self, release: Release, publish: bool) -> None:
        topics, shard, before = self._deployment.topics, self._shard, msgspec.structs.replace(self._shard.totals)
        changelog, edges = topics.own[CHANGELOG], topics.own[EDGE_PROBABILITIES]
        # 1. Compute in memory. If anything below fails, all of it is dropped.
        self._local.is_committed = False
        step = shard.step(release, self._tombstoned_until())
        self._watch.before_commit(step, release.until)
        oldest = self.ordering.oldest_position
        saved = Checkpoint(
            self._position if oldest is None else oldest, self._position, self.ordering.cursor, shard.totals
        )
        step.add([(CHECKPOINT, msgspec.json.encode(saved))])
        letters = self._dead_letters(step, release.since)
        parcels = [
            Parcel(changelog(self._index), *Entries.joined(step.changes)),
            dead_letters.parcel(topics, letters),
        ]
        if len(release.late):
            notes = as_json(pl.concat([step.late, step.too_late]).select("ts", "relation", "src", "dst"))
            parcels.append(Parcel(topics.own[LATE_EVENTS](0), [None] * len(notes), notes))
        if step.records and publish:
            records = pl.concat(step.records)
            values = self._deployment.encoder.encode(EDGE_PROBABILITIES, records)
            parcels += by_key(edges.name, edges.partitions, records["src"], values)
        # 2. Commit the records, the changed rows and the checkpoint in one transaction.
        ends = await self.commit(self._writer, parcels)
        # 3. Only then write RocksDB, so that it never holds what Kafka has not committed.
        self._local.committed(step.uncached, ends[changelog(self._index)])
        self.saved, self._time, self._committed_at = saved, release.until, clock()
        self._measure(release, before, letters)
        self._watch.after_commit()

    def note(self) -> ShardNote:
        totals, size = self.saved.totals, self._local.store.disk_bytes
        metrics.LAG.labels(*self.partition).set(max(self._end - self._position, 0))
        metrics.HELD.labels(self._index).set(len(self.ordering))
        metrics.STATE_BYTES.labels(self._index).set(size)
        refresh = self._board.refresh or RefreshNote("", self._board.made_at, 0)
        metrics.shard_times(self._index, clock(), self._time, refresh.boundary, refresh.posted)
        counts = (len(self.ordering), self._position, totals.events, totals.late, totals.duplicates, size)
        return ShardNote(self._index, self._owner, clock(), self._time, *counts)

    def _tombstoned_until(self) -> int | None:
        if not self._board.is_current:
            return 0
        return self._board.refresh.boundary if self._board.refresh else None

    def _dead_letters(self, step: Step, time: int) -> list[DeadLetter]:
        settings = self._deployment.settings
        detail = (
            f"expected a ts within dedupe_window ({format_duration(settings.dedupe_window)}) of the shard's time, "
            f"{format_time(time)}. An older event cannot be told from a re-sent one"
        )
        return [
            DeadLetter(
                settings.relations[row["relation"]].topic,
                row["partition"],
                row["offset"],
                "too_late",
                detail,
                row["raw"],
            )
            for row in step.too_late.drop_nulls("raw").iter_rows(named=True)
        ]

    def _measure(self, release: Release, before: Totals, letters: list[DeadLetter]) -> None:
        totals = self._shard.totals
        late = totals.late - before.late
        metrics.EVENTS.labels(self.stage, "on_time").inc(totals.events - before.events - late)
        metrics.EVENTS.labels(self.stage, "late").inc(late)
        metrics.EVENTS.labels(self.stage, "duplicate").inc(totals.duplicates - before.duplicates)
        dead_letters.count(self.stage, letters)
        if len(release.due):
            metrics.LATENCY.labels(self.stage).observe((clock() - release.due["read"].to_numpy().min()) / 1000)
        for table in (self._shard.tracks.edges, self._shard.tracks.nodes):
            metrics.CACHE_LOOKUPS.labels("hit").inc(table.lookups - table.misses)
            metrics.CACHE_LOOKUPS.labels("miss").inc(table.misses)
            table.lookups = table.misses = 0
