"""The private Faust names that bring whole batches to an agent.

Faust's own path makes a Python object and several calls per record, commits offsets whatever an agent did, and
leaves its transactions too early. Here it keeps the group, the agents and the lifecycle, and tasks do the rest.
"""

from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from typing import Any, NamedTuple

import faust
from aiokafka import TopicPartition
from aiokafka.errors import OffsetOutOfRangeError
from faust.app import BootStrategy
from faust.transport.drivers import aiokafka as driver
from faust.types import TP, Message

from linkstream.streams.batches import Batch, Positions
from linkstream.streams.consumer_driver import BatchConsumer


class Feed(NamedTuple):
    """How a `BatchApp` learns what to fetch, and what to do with it."""

    consumer: Callable[[], BatchConsumer]
    wanted: Callable[[], Positions]
    wait_ms: Callable[[], int]
    deliveries: Callable[[list[Batch]], Iterable[tuple[TopicPartition, Any]]]
    out_of_range: Callable[[Positions], None]


class _Thread(driver.AIOKafkaConsumerThread):
    def _create_worker_consumer(self, transport: Any) -> BatchConsumer:
        return transport.app.feed.consumer()


class _Consumer(driver.Consumer):
    _thread: _Thread

    def _new_consumer_thread(self) -> _Thread:
        return _Thread(self, loop=self.loop, beacon=self.beacon)

    async def getmany(self, timeout: float) -> AsyncIterator[tuple[TP, Message]]:
        if not self.flow_active:
            await self.wait(self.can_resume_flow.wait())
        feed, generation = self.transport.app.feed, self.app.rebalancing_count  # type: ignore[attr-defined]
        wanted = feed.wanted()
        try:
            batches = await self._thread.call_thread(self._thread._ensure_consumer().fetch, wanted, feed.wait_ms())
        except OffsetOutOfRangeError as error:
            feed.out_of_range(error.args[0])
            return
        if self.flow_active and generation == self.app.rebalancing_count:
            for partition, delivery in feed.deliveries(batches):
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

    async def leave_group(self) -> None:
        """So that the others need not wait for a timeout. Faust's own shutdown takes seconds more."""
        thread = self.consumer._thread  # type: ignore[attr-defined]
        if thread._consumer and not thread.thread_loop.is_closed():
            await thread.call_thread(thread._consumer.leave_group)

    def batches(self, *topics: str) -> faust.TopicT:
        return self.topic(*topics, schema=_Untouched(), acks=False)
