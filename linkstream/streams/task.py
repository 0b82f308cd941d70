"""One unit of owned work, and its life: open, handle batches, and open afresh after any doubt."""

import asyncio
import logging
from abc import ABC, abstractmethod
from contextlib import AsyncExitStack

from aiokafka import TopicPartition
from aiokafka.errors import KafkaError, OffsetOutOfRangeError

from linkstream.schemas.times import clock
from linkstream.state.store import DamagedStoreError
from linkstream.streams import metrics
from linkstream.streams.batches import Batch, Positions
from linkstream.streams.clients import reader
from linkstream.streams.deployment import Deployment
from linkstream.streams.writer import Parcel, Writer

log = logging.getLogger("linkstream")
RECOVERABLE = (KafkaError, TimeoutError, ConnectionError, DamagedStoreError)
RETRY_SECONDS = 1
FETCHES_AHEAD = 16
SAME_TROUBLE_MS = 300_000  # longer than any one attempt


class Task(ABC):
    """Subclasses keep no state across `open`: it rebuilds everything from what Kafka has committed."""

    stage: str
    fetch_bytes = 2 << 20  # per partition

    def __init__(self, deployment: Deployment, partitions: list[TopicPartition]) -> None:
        self._deployment, self.partitions = deployment, partitions
        self.is_open = self.is_behind = False
        self._failures: tuple[int, int] | None = None  # the clock at the first and last of a run of them
        self.active_at = self.fetched_at = clock()  # when it last made headway while busy, and last asked Kafka
        self._interrupted, self._rested = asyncio.Event(), asyncio.Event()
        self._rested.set()
        self._fetched_to: Positions = {}
        self._inbox: dict[TopicPartition, Batch] = {}

    @abstractmethod
    async def open(self, resources: AsyncExitStack) -> Positions:
        """Fence the previous owner, then find out where it got to in each partition."""

    @abstractmethod
    async def handle(self, batches: list[Batch]) -> None:
        """One turn's work, on at most one batch per partition."""

    async def idle(self) -> None:  # noqa: B027
        """A turn with no batches."""

    def wants(self, partition: TopicPartition) -> bool:
        """Whether to fetch more of it now."""
        return True

    async def fetch(self, wait_ms: int = 0) -> list[Batch]:
        """Add to the next turn's batches. Returns the answers, those that brought nothing too."""
        is_full = {tp for tp, batch in self._inbox.items() if batch.is_behind or len(batch.reads) >= FETCHES_AHEAD}
        wanted = {tp: offset for tp, offset in self._fetched_to.items() if tp not in is_full and self.wants(tp)}
        self.fetched_at = clock()
        try:
            answers = await self._consumer.fetch(wanted, wait_ms)
        except OffsetOutOfRangeError as error:
            self.fail(error)
            return []
        for batch in answers:
            if batch.position > batch.start == self._fetched_to[(tp := batch.partition)]:  # no other fetch was first
                self._inbox[tp] = self._inbox[tp].followed_by(batch) if tp in self._inbox else batch
                self._fetched_to[tp] = batch.position
        return answers

    async def begin_turn(self) -> bool:
        """Whether `work` is to follow."""
        await self.fetch()
        if self.is_open:
            self._rested.clear()
            self.active_at = clock()
        return self.is_open

    @property
    def is_busy(self) -> bool:
        return not self._rested.is_set()

    async def end_of_turn(self) -> None:
        await self._rested.wait()

    @property
    def failing_for(self) -> int:
        """How long the task has kept failing with no commit between. A slow restore adds nothing to this."""
        return self._failures[1] - self._failures[0] if self._failures and not self.is_open else 0

    async def commit(self, writer: Writer, parcels: list[Parcel]) -> dict[TopicPartition, int]:
        with metrics.COMMIT_SECONDS.labels(self.stage).time():
            ends = await writer.commit(parcels)
        self._failures, self.active_at = None, clock()
        return ends

    async def live(self) -> None:
        """Hold the task open until cancelled."""
        while True:
            self._interrupted.clear()
            try:
                async with AsyncExitStack() as resources:
                    client = reader(self._deployment.settings, max_partition_fetch_bytes=self.fetch_bytes)
                    self._consumer = await resources.enter_async_context(client)
                    self._fetched_to, self._inbox = await self.open(resources), {}
                    self.is_open = True
                    await self._interrupted.wait()
                    await self.end_of_turn()  # a commit must end before the store is closed
            except RECOVERABLE as error:
                self.fail(error)
            finally:
                self.is_open = False
                self._rested.set()
            await asyncio.sleep(RETRY_SECONDS)

    async def work(self) -> None:
        batches, self._inbox = list(self._inbox.values()), {}
        self.is_behind = any(batch.is_behind for batch in batches)
        try:
            if self.is_open:
                await (self.handle(batches) if batches else self.idle())
        except RECOVERABLE as error:
            self.fail(error)
        finally:
            self._rested.set()

    def fail(self, error: BaseException) -> None:
        log.warning("%s starts again from its last commit after: %r", self.stage, error)
        metrics.TASK_RESTARTS.labels(self.stage).inc()
        first, last = self._failures or (0, 0)
        self.is_open, self._failures = False, (first if clock() - last < SAME_TROUBLE_MS else clock(), clock())
        self._interrupted.set()
