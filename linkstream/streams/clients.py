"""Every connection to Kafka starts here."""

import asyncio
import logging
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, closing, contextmanager
from typing import Any

from kafka import KafkaAdminClient
from kafka.consumer.fetcher import ConsumerRecord
from kafka.errors import AuthorizationError, KafkaError

from linkstream.schemas.errors import LinkstreamError
from linkstream.schemas.output import json_value
from linkstream.schemas.secrets import read_secret
from linkstream.schemas.service_settings import Security
from linkstream.schemas.settings import Settings
from linkstream.streams.access import check_access
from linkstream.streams.consumer_driver import BatchConsumer
from linkstream.streams.tls import tls_context
from linkstream.streams.tokens import AsyncTokens, BlockingTokens

log = logging.getLogger("linkstream")
CONNECT_MS, SILENT_SECONDS = 30_000, 3
RECONNECT_MS = 1000  # kafka-python's own pauses grow so fast that it would not try between 9 s and 34 s
FETCH_BYTES = 4 << 20


def connection(settings: Settings) -> dict[str, Any]:
    """Arguments for aiokafka's clients."""
    return _arguments(settings, AsyncTokens)


def blocking_connection(settings: Settings) -> dict[str, Any]:
    """Arguments for kafka-python's clients."""
    return _arguments(settings, BlockingTokens) | {"reconnect_backoff_max_ms": RECONNECT_MS}


def _arguments(settings: Settings, tokens: Callable[[Security], object]) -> dict[str, Any]:
    security = settings.kafka.security
    arguments: dict[str, Any] = {
        "bootstrap_servers": [broker.strip() for broker in settings.kafka.brokers.split(",")],
        "security_protocol": security.protocol,
        "ssl_context": tls_context(security) if security.has_tls else None,
    }
    if security.mechanism == "OAUTHBEARER":
        return arguments | {"sasl_mechanism": security.mechanism, "sasl_oauth_token_provider": tokens(security)}
    if security.mechanism:
        return arguments | {
            "sasl_mechanism": security.mechanism,
            "sasl_plain_username": security.username,
            "sasl_plain_password": read_secret(security.password, security.password_file),
        }
    return arguments


@contextmanager
def administrator(settings: Settings, wait_ms: int = CONNECT_MS) -> Iterator[KafkaAdminClient]:
    """Every command connects this way first, so this is where wrong settings are explained."""
    brokers, security = settings.kafka.brokers, settings.kafka.security
    if security.protocol != "PLAINTEXT":
        check_access(security, **connection(settings))
    wait = min(wait_ms, settings.kafka.patience)
    (notice := threading.Timer(SILENT_SECONDS, log.warning, ["waiting for Kafka at %s", brokers])).start()
    try:
        with closing(KafkaAdminClient(**blocking_connection(settings), bootstrap_timeout_ms=wait)) as admin:
            notice.cancel()
            yield admin
    except AuthorizationError as error:
        raise LinkstreamError(f"Kafka at {brokers} denied access: {error}. See the ACLs in docs/security.md") from None
    except KafkaError as error:
        raise LinkstreamError(
            f"Kafka at {brokers} did not answer as expected over {security.protocol}: {error}. "
            "Check kafka.brokers and [kafka.security], or start a broker with `linkstream broker`"
        ) from None
    finally:
        notice.cancel()


def wait_for_kafka(settings: Settings) -> None:
    """For a worker, which may be started together with its brokers."""
    with administrator(settings, settings.kafka.patience):
        pass


@asynccontextmanager
async def reader(settings: Settings, **options: Any) -> AsyncIterator[BatchConsumer]:
    """A consumer outside any group."""
    consumer = BatchConsumer(**connection(settings), **{"max_partition_fetch_bytes": FETCH_BYTES} | options)
    try:
        await consumer.start()
        await asyncio.sleep(0)  # stopped before its tasks have begun, aiokafka raises CancelledError
        yield consumer
    finally:
        await consumer.stop()


def readable(settings: Settings, record: ConsumerRecord) -> ConsumerRecord:
    """The record with its value as JSON, if it was Avro."""
    is_avro = record.value and record.value[0] == 0
    return record._replace(value=json_value(settings, record.value)) if is_avro else record
