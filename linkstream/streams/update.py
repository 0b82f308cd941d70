"""The update stage: one task per worker lets its shards apply their events, and commits the outcomes together."""

from collections import deque
from contextlib import AsyncExitStack
from operator import attrgetter
from pathlib import Path

from linkstream.engine.ordering import LARGEST_RELEASE
from linkstream.engine.predictor import Predictor
from linkstream.schemas.times import clock
from linkstream.state.store import DamagedStoreError, destroy
from linkstream.streams import dead_letters
from linkstream.streams.batches import Batch, Positions, records_of
from linkstream.streams.board import Board
from linkstream.streams.claims import sole_writer
from linkstream.streams.commits import Transaction
from linkstream.streams.deployment import Deployment
from linkstream.streams.engine_thread import EngineThread
from linkstream.streams.local import LocalCopy
from linkstream.streams.owned_shard import OwnedShard
from linkstream.streams.pacing import BEAT_MS
from linkstream.streams.reading import bounds
from linkstream.streams.task import Task
from linkstream.streams.topics import CHANGELOG, SHUFFLE

EVENTS_PER_TRANSACTION = 20_000  # one that has this many takes no further shard
TIDY_MS = 3  # after a transaction. Caches fill at the same pace, and all evicting at once would be a long pause


class UpdateTask(Task):
    stage = "update"

    def __init__(
        self, deployment: Deployment, board: Board, shards: list[int], home: Path, engine: EngineThread
    ) -> None:
        super().__init__(deployment, [deployment.topics.own[SHUFFLE](shard) for shard in shards])
        self._board, self._engine = board, engine
        self.folders = {shard: home / f"shard-{shard}" for shard in shards}
        self._damaged: Path | None = None

    async def open(self, resources: AsyncExitStack) -> Positions:
        deployment, settings = self._deployment, self._deployment.settings
        self._writer = await resources.enter_async_context(sole_writer(deployment, self.stage, self.partitions))
        if self._damaged:
            destroy(self._damaged)
            self._damaged = None
        changelog, cache_bytes = deployment.topics.own[CHANGELOG], (settings.cache_mb << 20) // len(self.folders)
        offsets = await bounds(settings, [*self.partitions, *(changelog(shard) for shard in self.folders)])
        self.shards, self._predictor = dict[int, OwnedShard](), Predictor(deployment.model)
        for partition, (index, folder) in zip(self.partitions, self.folders.items(), strict=True):
            logged = offsets[changelog(index)]
            local = LocalCopy(folder, changelog, logged.stop, deployment.model.spec, cache_bytes)
            resources.push_async_callback(self._engine.finish, local.close)
            await local.restore(settings, changelog, index, logged)
            self.shards[index] = OwnedShard(deployment, self._board, index, local, offsets[partition], self._predictor)
        return {shard.partition: shard.saved.oldest for shard in self.shards.values()}

    def fail(self, error: BaseException) -> None:
        if isinstance(error, DamagedStoreError):
            self._damaged = error.folder
        super().fail(error)

    async def fetch(self, wait_ms: int = 0) -> list[Batch]:
        """Kafka shows a transaction a moment after its commit, and route's last one must not wait a whole round."""
        until, routed_to = clock() + BEAT_MS, self._engine.routed_to
        answers = await super().fetch(wait_ms)
        while any(each.end < routed_to.get(each.partition, 0) for each in answers) and (left := until - clock()) > 0:
            answers = await super().fetch(left)
        return answers

    async def handle(self, batches: list[Batch]) -> None:
        await self._commit_all(await self._engine.run(self._read, batches), 0, True)

    async def load(self, complete_until: int, publish: bool) -> None:
        """Apply the held events up to a time before which none is missing."""
        await self._commit_all(deque(self.shards.values()), complete_until, publish)

    def _read(self, batches: list[Batch]) -> deque[OwnedShard]:
        (records, spans), waiting = records_of(batches), deque[OwnedShard]()
        rows = list(zip(*(records[name].to_list() for name in ("offset", "key", "value")), strict=True))
        for batch, span in zip(batches, spans, strict=True):
            if (shard := self.shards[batch.partition.partition]).read(batch, rows[span]):
                waiting.append(shard)
        return waiting

    async def _commit_all(self, waiting: deque[OwnedShard], complete_until: int, publish: bool) -> None:
        """While one transaction is on its way, the engine prepares the next from other shards."""
        ready: Transaction | None = None
        while self.is_open and (ready or waiting):
            following = self._engine.run(self._prepare, waiting, complete_until, publish)
            try:
                if ready:
                    ends = await self.commit(self._writer, ready.parcels)
                    waiting += await self._engine.run(self._settle, ready, ends)
                ready = await following
            finally:
                following.cancel()

    def _prepare(self, waiting: deque[OwnedShard], complete_until: int, publish: bool) -> Transaction | None:
        commits, events = [], 0
        while waiting and events < EVENTS_PER_TRANSACTION:
            if commit := waiting.popleft().prepare(complete_until):
                commits.append(commit)
                events += len(commit.release.due) + len(commit.release.late)
        self._predictor.answer()
        for commit in commits:
            self.shards[commit.shard].watch(commit)
        return Transaction.of(self._deployment, commits, publish) if commits else None

    def _settle(self, done: Transaction, ends: Positions) -> list[OwnedShard]:
        """Returns the shards that have more to release."""
        shards = [self.shards[commit.shard] for commit in done.commits]
        for shard, commit in zip(shards, done.commits, strict=True):
            shard.settle(commit, ends[shard.changelog])
        dead_letters.count(self.stage, done.letters)
        until = clock() + TIDY_MS
        for local in sorted((shard.local for shard in shards), key=attrgetter("tidied_at")):
            local.tidy()
            if clock() > until:
                break
        return [self.shards[commit.shard] for commit in done.commits if len(commit.release.due) >= LARGEST_RELEASE]
