"""The worker that routes inputs and updates shards."""

import asyncio
from pathlib import Path

from aiokafka import TopicPartition
from kafka import TopicPartition as AdminPartition

from linkstream.schemas.errors import LinkstreamError
from linkstream.schemas.times import clock
from linkstream.streams.board import Note
from linkstream.streams.clients import administrator, reader
from linkstream.streams.deployment import Deployment
from linkstream.streams.engine_thread import EngineThread
from linkstream.streams.home import remove_stale_shards
from linkstream.streams.inputs import decoders, input_name
from linkstream.streams.owned_shard import OwnedShard
from linkstream.streams.pacing import wait_out
from linkstream.streams.role import Chore, Role
from linkstream.streams.route import RouteTask
from linkstream.streams.task import Task, log
from linkstream.streams.topics import FORGETS, SHUFFLE
from linkstream.streams.update import UpdateTask
from linkstream.streams.writer import Writer

LISTEN_MS, NOTE_MS = 40, 300
TRIM_SECONDS = 15


class StreamRole(Role):
    name = "stream"

    def __init__(self, deployment: Deployment, home: Path) -> None:
        super().__init__(deployment, home.name)
        self._home, self._engine, topics = home, EngineThread(), deployment.topics
        sources = decoders(deployment.settings, topics.inputs, [topics.own[FORGETS]])
        self._inputs = {topic.name: (topic, decode) for topic, decode in sources.items()}
        self._partitions = {name: topic.partitions for name, (topic, _) in self._inputs.items()}

    def agents(self) -> dict[str, list[str]]:
        return {"route": list(self._inputs), "update": [self.deployment.topics.own[SHUFFLE].name]}

    def assign(self, partitions: list[TopicPartition]) -> None:
        shards = [partition for topic, partition in partitions if topic not in self._inputs]
        self.tasks = [UpdateTask(self.deployment, self.board, shards, self._home, self._engine)] if shards else []
        inputs = [tp for tp in partitions if tp.topic in self._inputs]
        for name, partition in inputs:
            self._partitions[name] = max(self._partitions[name], partition + 1)
        if inputs:
            counts = {self._inputs[name][0].id: count for name, count in self._partitions.items()}
            self.tasks.insert(0, RouteTask(self.deployment, self.board, self._inputs, inputs, counts, self._engine))
        expected = (TopicPartition(name, each) for name, count in self._partitions.items() for each in range(count))
        self.board.expected_inputs = list(map(input_name, expected))

    def is_blocked(self, task: Task) -> bool:
        """Routing more would only lengthen the queue of shards that are behind."""
        return isinstance(task, RouteTask) and any(update.is_behind for update in self.open(UpdateTask))

    def _shards(self) -> list[OwnedShard]:
        return [shard for task in self.open(UpdateTask) for shard in task.shards.values()]

    def chores(self) -> list[Chore]:
        return [*super().chores(), self.listen, self.trim]

    async def listen(self) -> None:
        """Fetch between route's turns too: an event waits for idle inputs until `lateness` after it was read."""
        while True:
            routes = [route for route in self.open(RouteTask) if not route.is_catching_up]
            await wait_out(LISTEN_MS, min((route.fetched_at for route in routes), default=clock()))
            for route in routes:
                if route.is_open and clock() - route.fetched_at >= LISTEN_MS:
                    await route.fetch()

    async def post(self) -> None:
        """It reports too, so that other workers' shards do not wait for idle inputs through a long turn here."""
        settings = self.deployment.settings
        # An end that counts open transactions makes the shards wait for them.
        async with Writer(settings, None) as writer, reader(settings, isolation_level="read_uncommitted") as offsets:
            while True:
                sources, asked_at = [each for route in self.open(RouteTask) for each in route.sources.values()], clock()
                ends = await offsets.end_offsets([source.partition for source in sources] or [self.board.partition])
                self.heard_at = clock()
                for source in sources:
                    source.saw_end(asked_at, ends[source.partition])
                routes = self.open(RouteTask)
                notes: list[Note] = [source.note() for route in routes for source in route.sources.values()]
                notes += [shard.note(self.owner) for shard in self._shards()]
                reports = [parcel for route in routes for parcel in route.reports()]
                await writer.commit([*reports, self.board.posting(notes)])
                await wait_out(NOTE_MS, asked_at)

    async def trim(self) -> None:
        """Delete the shuffle records that no checkpoint needs, and the folders of shards that moved away long ago."""
        await asyncio.sleep(TRIM_SECONDS)
        owned = {folder for task in self.tasks if isinstance(task, UpdateTask) for folder in task.folders.values()}
        remove_stale_shards(self._home, owned)
        if unneeded := {AdminPartition(*shard.partition): shard.saved.oldest for shard in self._shards()}:
            await asyncio.to_thread(self._delete_records, unneeded)

    def _delete_records(self, before: dict[AdminPartition, int]) -> None:
        try:
            with administrator(self.deployment.settings) as admin:
                admin.delete_records(before)
        except LinkstreamError as error:
            log.warning("the shuffle was not trimmed: %s", error)
