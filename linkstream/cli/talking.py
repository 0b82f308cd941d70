"""Runs a command's work against Kafka."""

from collections.abc import Coroutine
from typing import TYPE_CHECKING, Any

from linkstream.schemas.errors import LinkstreamError

if TYPE_CHECKING:
    from linkstream.schemas.settings import Settings


def talk[Result](settings: Settings, work: Coroutine[Any, Any, Result]) -> Result:
    import asyncio
    import logging

    from aiokafka.errors import KafkaError

    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)  # it logs every retry, as on a topic just made
    try:
        return asyncio.run(work)
    except (KafkaError, TimeoutError, ConnectionError) as error:
        raise LinkstreamError(
            f"Kafka at {settings.kafka.brokers} failed part way, with {error!r}. What was committed until then stays"
        ) from None
