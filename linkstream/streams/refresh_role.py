"""The worker that refreshes the graph. Of several, one works and the others stand by."""

import asyncio
from collections.abc import Mapping
from typing import Any

from aiokafka import TopicPartition
from aiokafka.coordinator.assignors.roundrobin import RoundRobinPartitionAssignor

from linkstream.schemas.times import HOUR, clock
from linkstream.streams.clients import reader
from linkstream.streams.refresh import RefreshTask
from linkstream.streams.role import Role
from linkstream.streams.topics import CHANGELOG
from linkstream.streams.writer import Writer

BEAT_SECONDS = 0.5


class AllToOneAssignor(RoundRobinPartitionAssignor):
    name = "all-to-one"

    @classmethod
    def assign(cls, cluster: Any, members: Mapping[str, Any]) -> dict[str, Any]:
        idle = super().assign(cluster, {member: cls.metadata([]) for member in members})
        return idle | super().assign(cluster, {min(members): members[min(members)]})


class RefreshRole(Role):
    name = "refresh"
    assignor = AllToOneAssignor
    longest_step = HOUR  # the first chunk of a refresh may embed the whole graph

    def agents(self) -> dict[str, list[str]]:
        return {"refresh": [self.deployment.topics.own[CHANGELOG].name]}

    def assign(self, partitions: list[TopicPartition]) -> None:
        self.tasks = [RefreshTask(self.deployment, self.board, self.owner)] if partitions else []

    async def post(self) -> None:
        async with Writer(self.deployment.settings, None) as writer, reader(self.deployment.settings) as offsets:
            while True:
                await offsets.end_offsets([self.board.partition])
                self.heard_at = clock()
                await writer.commit([self.board.posting([task.note() for task in self.open(RefreshTask)])])
                await asyncio.sleep(BEAT_SECONDS)
