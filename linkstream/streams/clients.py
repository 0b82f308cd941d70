"""Every connection to Kafka starts here."""

import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, closing, contextmanager
from typing import Any

from aiokafka import AIOKafkaConsumer
from kafka import KafkaAdminClient
from kafka.errors import KafkaError

from linkstream.schemas.errors import LinkstreamError
from linkstream.schemas.settings import Settings

CONNECT_SECONDS = 30
FETCH_BYTES = 4 << 20


def clock() -> int:
    return time.time_ns() // 1_000_000


def connection(settings: Settings) -> dict[str, Any]:
    """Arguments that aiokafka's and kafka-python's clients share."""
    return {"bootstrap_servers": [broker.strip() for broker in settings.kafka.brokers.split(",")]}


@contextmanager
def administrator(settings: Settings) -> Iterator[KafkaAdminClient]:
    wait = min(CONNECT_SECONDS * 1000, settings.kafka.patience)
    try:
        with closing(KafkaAdminClient(**connection(settings), bootstrap_timeout_ms=wait)) as admin:
            yield admin
    except KafkaError as error:
        raise LinkstreamError(
            f"Kafka at {settings.kafka.brokers} did not answer as expected: {error}. "
            "Check kafka.brokers, or start a broker with `linkstream broker`"
        ) from None


@asynccontextmanager
async def reader(settings: Settings, **options: Any) -> AsyncIterator[AIOKafkaConsumer]:
    """A consumer outside any group. It sees only committed records, unless `options` say otherwise."""
    defaults = {
        "auto_offset_reset": "none",
        "isolation_level": "read_committed",
        "fetch_max_wait_ms": 100,
        "max_partition_fetch_bytes": FETCH_BYTES,
    }
    consumer = AIOKafkaConsumer(**connection(settings), **defaults | options)
    try:
        await consumer.start()
        yield consumer
    finally:
        await consumer.stop()
