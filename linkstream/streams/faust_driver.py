"""The private Faust names that bring whole batches to an agent.

Faust's own path makes a Python object and several calls per record, commits offsets whatever an agent did, and
leaves its transactions too early. Here it keeps the group, the agents and the lifecycle, and tasks do the rest.
"""

from collections.abc import AsyncIterator, Callable, Mapping
from typing import Any, NamedTuple

import faust
from aiokafka import TopicPartition
from faust.app import BootStrategy
from faust.transport.drivers import aiokafka as driver
from faust.types import TP, Message

from linkstream.streams.consumer_driver import Member


class Feed(NamedTuple):
    """A `BatchApp`'s place in its group, and one round of what its agents get."""

    member: Callable[[], Member]
    deliveries: Callable[[], AsyncIterator[tuple[TopicPartition, Any]]]


class _Thread(driver.AIOKafkaConsumerThread):
    def _create_worker_consumer(self, transport: Any) -> Member:
        return transport.app.feed.member()


class _Consumer(driver.Consumer):
    _thread: _Thread

    def _new_consumer_thread(self) -> _Thread:
        return _Thread(self, loop=self.loop, beacon=self.beacon)

    async def getmany(self, timeout: float) -> AsyncIterator[tuple[TP, Message]]:
        if not self.flow_active:
            await self.wait(self.can_resume_flow.wait())
        async for partition, delivery in self.transport.app.feed.deliveries():  # type: ignore[attr-defined]
            tp = TP(*partition)
            message = Message(tp.topic, tp.partition, 0, 0, 0, None, None, delivery, None, 0, 0, tp)
            message.generation_id = self.app.consumer_generation_id  # or the stream drops it
            yield tp, message

    async def seek_to_committed(self) -> Mapping[TP, int]:
        return {}

    def verify_event_path(self, now: float, tp: TP) -> None:
        """Faust would warn that nothing is acknowledged or committed."""


class _Transport(driver.Transport):
    Consumer = _Consumer


class _Untouched(faust.Schema):
    def loads_value(self, app: Any, message: Message, **options: Any) -> Any:
        return message.value


class _WithoutProducer(BootStrategy):
    enable_kafka_producer = False


class BatchApp(faust.App):
    """An app whose agents receive the deliveries of its `feed`."""

    BootStrategy = _WithoutProducer
    feed: Feed

    def _new_transport(self) -> _Transport:
        return _Transport(self.conf.broker_consumer, self)

    def failure(self) -> BaseException | None:
        member = self.consumer._thread._consumer  # type: ignore[attr-defined]
        return self.crash_reason or self.consumer.crash_reason or (member and member.failure())

    async def leave_group(self) -> None:
        """So that the others need not wait for a timeout. Faust's own shutdown takes seconds more."""
        thread = self.consumer._thread  # type: ignore[attr-defined]
        if thread._consumer and not thread.thread_loop.is_closed():
            await thread.call_thread(thread._consumer.leave_group)

    def batches(self, *topics: str) -> faust.TopicT:
        return self.topic(*topics, schema=_Untouched(), acks=False)
