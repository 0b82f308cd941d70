"""What a worker needs to know of its role: the topics, the tasks, and the chores that run beside them."""

import socket
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable

from aiokafka import TopicPartition
from aiokafka.coordinator.assignors.roundrobin import RoundRobinPartitionAssignor

from linkstream.schemas.times import MINUTE, clock
from linkstream.streams.board import Board
from linkstream.streams.deployment import Deployment
from linkstream.streams.task import Task
from linkstream.streams.topics import PROGRESS

Chore = Callable[[], Awaitable[None]]


class Role(ABC):
    name: str
    assignor: type = RoundRobinPartitionAssignor
    longest_step = 2 * MINUTE  # that a busy task may take without counting as stuck

    def __init__(self, deployment: Deployment, worker: str) -> None:
        self.deployment, self.board = deployment, Board(deployment.topics.own[PROGRESS](0))
        self.group, self.owner = f"{deployment.settings.name}.{self.name}", f"{socket.gethostname()}.{worker}"
        self.tasks: list[Task] = []
        self.heard_at = clock()

    @abstractmethod
    def agents(self) -> dict[str, list[str]]:
        """The topics of each Faust agent."""

    @abstractmethod
    def assign(self, partitions: list[TopicPartition]) -> None:
        """Set `tasks`, in the order of their turns."""

    def open[Kind: Task](self, kind: type[Kind]) -> list[Kind]:
        return [task for task in self.tasks if isinstance(task, kind) and task.is_open]

    def is_blocked(self, task: Task) -> bool:
        """Whether it must pass its turn."""
        return False

    def chores(self) -> list[Chore]:
        """Each is started again if Kafka fails it."""
        return [self.follow_board, self.post]

    async def follow_board(self) -> None:
        await self.board.follow(self.deployment.settings)

    @abstractmethod
    async def post(self) -> None:
        """Keep posting the tasks' notes, and set `heard_at` whenever Kafka answers."""
