"""A Faust app that runs one role's tasks for whichever partitions its group gives it."""

import asyncio
import logging
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterable
from contextlib import suppress
from typing import Any

import faust
import mode
from aiokafka import TopicPartition

from linkstream.schemas.errors import LinkstreamError
from linkstream.schemas.times import clock, format_duration
from linkstream.streams import metrics
from linkstream.streams.clients import connection
from linkstream.streams.consumer_driver import Member
from linkstream.streams.faust_driver import BatchApp, Feed
from linkstream.streams.pacing import BEAT_MS, wait_out
from linkstream.streams.role import Role
from linkstream.streams.task import RECOVERABLE, RETRY_SECONDS, Task

log = logging.getLogger("linkstream")
SESSION_MS = 8000  # how long a killed worker's partitions go unowned
CLOSE_SECONDS = 4  # for a batch in hand to commit
SILENCE_MS = 15_000  # without an answer from Kafka, after which /healthz fails


class Worker:
    def __init__(self, role: Role, loop: asyncio.AbstractEventLoop) -> None:
        self._role, self._settings = role, role.deployment.settings
        self._lives: dict[Task, asyncio.Task] = {}
        self._working: set[asyncio.Task] = set()
        self._joining_since: int | None = clock()
        self._outcome: asyncio.Future[None] = loop.create_future()

    def stop(self, error: BaseException | None = None) -> None:
        if not self._outcome.done():
            self._outcome.set_exception(error) if error else self._outcome.set_result(None)

    async def run(self) -> None:
        """Until `stop`, or until an error that starting a task again cannot cure."""
        with tempfile.TemporaryDirectory() as scratch:
            app = self._app(scratch)
            chores = [self._spawn(self._repeat(chore)) for chore in self._role.chores()]
            chores += [self._spawn(self._watch(app)), self._spawn(app.start())]
            try:
                await self._outcome
            finally:
                await self._close_tasks()
                for chore in chores:
                    chore.cancel()
                with suppress(TimeoutError):
                    await asyncio.wait_for(app.leave_group(), 2)

    def _app(self, scratch: str) -> BatchApp:
        app = BatchApp(
            self._role.group,
            broker="kafka://unused",  # `_member` makes Faust's only connection
            datadir=scratch,
            web_enabled=False,
            topic_allow_declare=False,
            topic_disable_leader=True,
            stream_wait_empty=False,
            stream_recovery_delay=0,
            agent_supervisor=mode.CrashingSupervisor,
            loop=asyncio.get_running_loop(),
        )
        app.feed = Feed(self._member, self._round)
        for stage, topics in self._role.agents().items():
            app.agent(app.batches(*topics), name=stage)(self._agent)
        app.on_partitions_revoked.connect(self._on_revoked)
        app.on_partitions_assigned.connect(self._on_assigned)  # type: ignore[arg-type]
        return app

    def _member(self) -> Member:
        return Member(
            **connection(self._settings),
            group_id=self._role.group,
            client_id=self._role.owner,
            partition_assignment_strategy=[self._role.assignor],
            enable_auto_commit=False,
            metadata_max_age_ms=5000,  # how soon added partitions are noticed
            session_timeout_ms=SESSION_MS,
            heartbeat_interval_ms=500,
            rebalance_timeout_ms=30_000,
            max_poll_interval_ms=2**31 - 1,  # a worker that passes it never rejoins; `_watch` takes its place
        )

    async def _agent(self, woken: faust.StreamT[Task]) -> None:
        async for task in woken:
            self._working.add(work := self._spawn(task.work()))
            await asyncio.wait([work])
            self._working.discard(work)

    async def _round(self) -> AsyncIterator[tuple[TopicPartition, Task]]:
        """The tasks take turns, so each begins on fresh records, and none competes with another for the GIL."""
        began, tasks = clock(), self._role.tasks
        for task in tasks:
            if task.is_open and not self._role.is_blocked(task) and await task.begin_turn():
                yield task.partitions[0], task
                await task.end_of_turn()
        if not any(task.is_open and task.is_behind for task in tasks):
            await wait_out(BEAT_MS, began)

    async def _on_revoked(self, *_: Any, **__: Any) -> None:
        await self._close_tasks()

    async def _on_assigned(self, app: BatchApp, partitions: Any, /, *_: Any, **__: Any) -> None:
        """Restores run in the background, as the group waits for this to return."""
        await self._close_tasks()
        if self._outcome.done():
            return
        self._role.assign(sorted(TopicPartition(*partition) for partition in partitions))
        self._lives = {task: self._spawn(task.live()) for task in self._role.tasks}
        self._joining_since = None
        log.info("%s owns %d partitions", self._role.name, len(partitions))

    async def _close_tasks(self) -> None:
        lives, self._lives, self._role.tasks = self._lives, {}, []
        self._joining_since = self._joining_since or clock()
        for task in lives:
            task.is_open = False
        if self._working:
            await asyncio.wait(self._working, timeout=CLOSE_SECONDS)
        await cancel(self._working)
        await cancel(lives.values())
        metrics.forget_tasks()

    async def _watch(self, app: BatchApp) -> None:
        role, patience = self._role, self._settings.kafka.patience
        while not (error := app.failure()):
            now = clock()
            failing = {task.stage: task.failing_for for task in role.tasks}
            failing[f"joining the group {role.group}"] = now - (self._joining_since or now)
            name, silence = max([("Kafka", now - role.heard_at), *failing.items()], key=lambda item: item[1])
            is_stuck = any(task.is_busy and now - task.active_at > role.longest_step for task in role.tasks)
            metrics.READY.labels(role.name).set(not self._joining_since and all(task.is_open for task in role.tasks))
            metrics.HEALTHY.labels(role.name).set(silence < SILENCE_MS and not is_stuck)
            if silence > patience:
                raise LinkstreamError(
                    f"{name} has not worked for {format_duration(patience)} (kafka.patience). "
                    f"Check the brokers at {self._settings.kafka.brokers} and the warnings above"
                )
            await asyncio.sleep(0.2)
            role.heard_at = min(role.heard_at + max(clock() - now - 1000, 0), clock())  # a long batch is not silence
        raise LinkstreamError(f"Faust stopped after: {error!r}")

    async def _repeat(self, chore: Callable[[], Awaitable[None]]) -> None:
        while True:
            try:
                await chore()
            except RECOVERABLE as error:
                log.warning("%s starts again after: %r", chore.__name__, error)
                await asyncio.sleep(RETRY_SECONDS)

    def _spawn(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task:
        def finished(done: asyncio.Task) -> None:
            if not done.cancelled() and (error := done.exception()):
                self.stop(error)

        task = asyncio.create_task(work)
        task.add_done_callback(finished)
        return task


async def cancel(work: Iterable[asyncio.Task]) -> None:
    """Again and again, since aiokafka swallows a cancellation that meets it while it closes a client."""
    running = set(work)
    while running:
        for each in running:
            each.cancel()
        _, running = await asyncio.wait(running, timeout=0.5)
