"""Follows one of a deployment's output topics."""

from collections.abc import Iterator
from contextlib import closing

from kafka import KafkaConsumer, TopicPartition
from kafka.consumer.fetcher import ConsumerRecord

from linkstream.schemas.errors import LinkstreamError
from linkstream.schemas.records import DEAD_LETTERS, FEATURE_TOPICS
from linkstream.schemas.settings import Settings
from linkstream.streams.clients import blocking_connection, readable
from linkstream.streams.topics import find_topics

OUTPUTS = (*FEATURE_TOPICS, DEAD_LETTERS)


def follow(settings: Settings, suffix: str, from_start: bool) -> Iterator[ConsumerRecord]:
    """Committed records as they arrive, for ever."""
    suffix = suffix.removeprefix(f"{settings.name}.")
    if suffix not in OUTPUTS:
        raise LinkstreamError(f"expected one of the topics {', '.join(OUTPUTS)}, got {suffix!r}")
    topic, start = find_topics(settings).own[suffix], "earliest" if from_start else "latest"
    options = {"isolation_level": "read_committed", "auto_offset_reset": start}
    with closing(KafkaConsumer(**blocking_connection(settings), **options)) as consumer:
        consumer.assign([TopicPartition(*partition) for partition in topic.all])
        yield from (readable(settings, record) for record in consumer)
