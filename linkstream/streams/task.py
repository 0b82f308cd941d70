"""One unit of owned work, and its life: open, handle batches, and open afresh after any doubt."""

import asyncio
import logging
from abc import ABC, abstractmethod
from contextlib import AsyncExitStack, suppress

from aiokafka import TopicPartition
from aiokafka.errors import KafkaError

from linkstream.schemas.times import clock
from linkstream.state.store import DamagedStoreError
from linkstream.streams import metrics
from linkstream.streams.batches import Batch, Positions
from linkstream.streams.writer import Parcel, Writer

log = logging.getLogger("linkstream")
RECOVERABLE = (KafkaError, TimeoutError, ConnectionError, DamagedStoreError)
RETRY_SECONDS = 1
FETCHES_AHEAD = 16
SAME_TROUBLE_MS = 300_000  # longer than any one attempt


class Task(ABC):
    """Subclasses keep no state across `open`: it rebuilds everything from what Kafka has committed."""

    stage: str

    def __init__(self, name: str, partitions: list[TopicPartition]) -> None:
        self.name, self.partitions = name, partitions
        self.is_open = self.is_busy = False
        self._failures: tuple[int, int] | None = None  # the clock at the first and last of a run of them
        self.active_at = clock()  # when it last made headway while busy
        self._interrupted, self._received = asyncio.Event(), asyncio.Event()
        self._fetched_to: Positions = {}
        self._inbox: dict[TopicPartition, Batch] = {}

    @abstractmethod
    async def open(self, resources: AsyncExitStack) -> Positions:
        """Fence the previous owner, then find out where it got to in each partition."""

    @abstractmethod
    async def handle(self) -> None:
        """Work on the batches that `take` gives."""

    def wants(self, partition: TopicPartition) -> bool:
        """Whether to fetch more of it now."""
        return True

    def next_fetch(self) -> Positions:
        """Fetching goes on while the task is busy, so that it then starts on fresh records."""
        is_full = {tp for tp, batch in self._inbox.items() if batch.is_behind or len(batch.reads) >= FETCHES_AHEAD}
        return {tp: offset for tp, offset in self._fetched_to.items() if tp not in is_full and self.wants(tp)}

    def receive(self, batch: Batch) -> None:
        """A batch that was asked for before the task last opened is dropped."""
        if batch.start == self._fetched_to[(tp := batch.partition)]:
            self._inbox[tp] = self._inbox[tp].followed_by(batch) if tp in self._inbox else batch
            self._fetched_to[tp] = batch.position
            self._received.set()

    async def await_fetch(self, positions: Positions, milliseconds: int) -> None:
        """Wait a while for the fetches that are on their way to these positions."""
        with suppress(TimeoutError):
            async with asyncio.timeout(milliseconds / 1000):
                while any(offset < positions.get(tp, 0) for tp, offset in self.next_fetch().items()):
                    self._received.clear()
                    await self._received.wait()

    def take(self) -> list[Batch]:
        """At most one batch per partition, with all that has come since the last call."""
        taken, self._inbox = self._inbox, {}
        return list(taken.values())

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
                    self._fetched_to, self._inbox = await self.open(resources), {}
                    self.is_open = True
                    await self._interrupted.wait()
                    while self.is_busy:  # with a commit that must end before the store is closed
                        await asyncio.sleep(0.05)
            except RECOVERABLE as error:
                self.fail(error)
            finally:
                self.is_open = False
            await asyncio.sleep(RETRY_SECONDS)

    async def work(self) -> None:
        """Until all that has been received is handled."""
        try:
            while self.is_open and self._inbox:
                self.active_at = clock()
                await self.handle()
        except RECOVERABLE as error:
            self.fail(error)
        finally:
            self.is_busy = False

    def fail(self, error: BaseException) -> None:
        log.warning("%s starts again from its last commit after: %r", self.name, error)
        metrics.TASK_RESTARTS.labels(self.stage).inc()
        first, last = self._failures or (0, 0)
        self.is_open, self._failures = False, (first if clock() - last < SAME_TROUBLE_MS else clock(), clock())
        self._interrupted.set()
