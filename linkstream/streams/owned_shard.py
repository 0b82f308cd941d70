"""One shard in the hands of a worker: from its part of the shuffle to the commits that it asks for."""

from copy import copy

import msgspec

from linkstream.engine.ordering import Ordering, Release, Report
from linkstream.engine.packed_events import NO_EVENTS
from linkstream.engine.predictor import Predictor
from linkstream.engine.shard import Shard
from linkstream.schemas.errors import LinkstreamError
from linkstream.schemas.times import clock
from linkstream.streams import metrics, shuffle
from linkstream.streams.batches import Batch
from linkstream.streams.board import Board, RefreshNote, ShardNote
from linkstream.streams.commits import CHECKPOINT, Checkpoint, Commit
from linkstream.streams.deployment import Deployment
from linkstream.streams.local import LocalCopy
from linkstream.streams.model_metrics import ShardWatch
from linkstream.streams.pacing import QUIET_MS
from linkstream.streams.topics import CHANGELOG, SHUFFLE

EVENTS_PER_COMMIT = 140_000  # a shard that is behind gathers this many first: each row is then written fewer times
IDLE_COMMIT_MS = 10_000  # so that the shuffle can be trimmed of reports


class OwnedShard:
    """Only the engine's thread changes it."""

    def __init__(
        self, deployment: Deployment, board: Board, index: int, local: LocalCopy, held: range, predictor: Predictor
    ) -> None:
        """`local` is level with the changelog, and `held` is the offsets that the shuffle has."""
        self.partition, self.changelog = (deployment.topics.own[suffix](index) for suffix in (SHUFFLE, CHANGELOG))
        self._board, self.index, self.local, settings = board, index, local, deployment.settings
        (stored,) = local.store.get([CHECKPOINT])
        self.saved = saved = msgspec.json.decode(stored, type=Checkpoint) if stored else Checkpoint()
        if saved.oldest < held.start or held.stop < saved.read_to:
            raise LinkstreamError(
                f"shard {index} needs {self.partition.topic} from offset {saved.oldest}, and it holds "
                f"{held.start} to {held.stop}. Records were lost in Kafka: rebuild under a new `name`"
            )
        inputs, schedule = {topic.id for topic in deployment.topics.routed}, deployment.schedule
        self.ordering = Ordering(copy(saved.cursor), settings.lateness, schedule, inputs)
        self._shard = Shard(predictor, local.cache, copy(saved.totals), schedule, settings.dedupe_window)
        self._position, self._end, self._gathered = saved.oldest, held.stop, 0
        self._committed_at = self._read_at = clock()
        self._watch = ShardWatch(deployment.model_metrics, local.store)

    @property
    def _is_overdue(self) -> bool:
        return clock() - self._committed_at > IDLE_COMMIT_MS

    def read(self, batch: Batch, records: list[tuple[int, bytes, bytes]]) -> bool:
        """Take in a batch's offsets, keys and values, and say whether it is time to `prepare` a commit."""
        for offset, key, value in records:
            if isinstance(decoded := shuffle.decode(offset, key, value), Report):
                self.ordering.hear(decoded)
            elif offset < self.saved.read_to:
                self.ordering.add_again(decoded)
            else:
                self.ordering.held.add(decoded)
                self._gathered += len(decoded)
        self._position, self._end, self._read_at = batch.position, batch.end, clock()
        expects_more = batch.is_behind or (self.ordering.drained < clock() - QUIET_MS and not self._is_overdue)
        return batch.position >= self.saved.read_to and (self._gathered >= EVENTS_PER_COMMIT or not expects_more)

    def prepare(self, complete_until: int) -> Commit | None:
        """Apply the events that are due, in memory. A commit must be settled before the next is prepared."""
        if (release := self.ordering.release(complete_until)) is None:
            self._gathered, time = 0, self.saved.cursor.time
            if not self._is_overdue:
                return None
            release = Release(NO_EVENTS, NO_EVENTS, time, time)
        self.local.is_committed = False
        step = self._shard.step(release, self._board.tombstoned_until)
        oldest = self.ordering.held.oldest_position
        cursor, totals = copy(self.ordering.cursor), copy(self._shard.totals)
        checkpoint = Checkpoint(self._position if oldest is None else oldest, self._position, cursor, totals)
        step.add([(CHECKPOINT, msgspec.json.encode(checkpoint))])
        return Commit(self.index, release, step, checkpoint)

    def watch(self, commit: Commit) -> None:
        """Once the predictor has answered."""
        self._watch.before_commit(commit.step, commit.release.until)

    def settle(self, commit: Commit, end: int) -> None:
        """Kafka has the commit, below the changelog's offset `end`. Only now may RocksDB get any of it."""
        commit.measure(self.saved.totals)
        self.saved, self._committed_at, self._gathered = commit.checkpoint, clock(), 0
        self.local.committed(commit.step.uncached, end)
        self._watch.after_commit()
        for table in (self._shard.tracks.edges, self._shard.tracks.nodes):
            metrics.CACHE_LOOKUPS.labels("hit").inc(table.lookups - table.misses)
            metrics.CACHE_LOOKUPS.labels("miss").inc(table.misses)
            table.lookups = table.misses = 0

    def note(self, owner: str) -> ShardNote:
        totals, time, size = self.saved.totals, self.saved.cursor.time, self.local.store.disk_bytes
        metrics.LAG.labels(*self.partition).set(lag := max(self._end - self._position, 0))
        metrics.HELD.labels(self.index).set(len(self.ordering.held))
        metrics.STATE_BYTES.labels(self.index).set(size)
        refresh = self._board.refresh or RefreshNote("", self._board.made_at, 0)
        metrics.shard_times(self.index, clock(), time, refresh.boundary, refresh.posted)
        is_reading = clock() - self._read_at < QUIET_MS
        counts = (len(self.ordering.held), self._position, totals.events, totals.late, totals.duplicates, size)
        return ShardNote(self.index, owner, clock(), time, *counts, lag if is_reading else None)
