"""The worker that routes inputs and updates shards."""

import asyncio
from pathlib import Path

from aiokafka import TopicPartition
from kafka import TopicPartition as AdminPartition

from linkstream.schemas.errors import LinkstreamError
from linkstream.schemas.times import clock
from linkstream.streams import shuffle
from linkstream.streams.board import Note
from linkstream.streams.clients import administrator, reader
from linkstream.streams.deployment import Deployment
from linkstream.streams.engine_thread import EngineThread
from linkstream.streams.home import remove_stale_shards
from linkstream.streams.inputs import decoders, input_name
from linkstream.streams.owned_shard import OwnedShard
from linkstream.streams.pacing import BEAT_MS, CATCH_UP_BEAT_MS, wait_out
from linkstream.streams.role import Chore, Role
from linkstream.streams.route import RouteTask
from linkstream.streams.task import Task, log
from linkstream.streams.topics import FORGETS, SHUFFLE
from linkstream.streams.update import UpdateTask
from linkstream.streams.writer import Writer

NOTE_MS = 280
TRIM_SECONDS = 15


class StreamRole(Role):
    name = "stream"
    fetch_bytes = 2 << 20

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
            self.tasks.append(RouteTask(self.deployment, self.board, self._inputs, inputs, counts, self._engine))
        expected = (TopicPartition(name, each) for name, count in self._partitions.items() for each in range(count))
        self.board.expected_inputs = list(map(input_name, expected))

    def unblocked(self) -> list[Task]:
        return [task for task in self.open(UpdateTask) if task.is_swamped] or self.tasks

    def is_catching_up(self) -> bool:
        return any(route.is_catching_up for route in self.open(RouteTask))

    def _shards(self) -> list[OwnedShard]:
        return [shard for task in self.open(UpdateTask) for shard in task.shards.values()]

    def chores(self) -> list[Chore]:
        return [*super().chores(), self.trim]

    async def post(self) -> None:
        """These reports need no transaction: each states only what is committed, and follows it in the shuffle."""
        settings, noted_at = self.deployment.settings, 0
        # An end that counts open transactions makes the shards wait for them.
        async with Writer(settings, None) as writer, reader(settings, isolation_level="read_uncommitted") as offsets:
            while True:
                sources, asked_at = [each for route in self.open(RouteTask) for each in route.sources.values()], clock()
                ends = await offsets.end_offsets([source.partition for source in sources] or [self.board.partition])
                self.heard_at = clock()
                for source in sources:
                    source.saw_end(asked_at, ends[source.partition])
                notes: list[Note] = []
                if asked_at - noted_at > NOTE_MS:
                    notes += [source.note() for route in self.open(RouteTask) for source in route.sources.values()]
                    notes, noted_at = notes + [shard.note(self.owner) for shard in self._shards()], asked_at
                topic = self.deployment.topics.own[SHUFFLE]
                reports = [each for route in self.open(RouteTask) for each in shuffle.parcels(topic, route.report({}))]
                await writer.commit([*reports, self.board.posting(notes)])
                await wait_out(CATCH_UP_BEAT_MS if self.is_catching_up() else BEAT_MS, asked_at)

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
