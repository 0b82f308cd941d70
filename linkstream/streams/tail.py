"""Follows one of a deployment's output topics."""

from collections.abc import Iterator
from contextlib import closing

from kafka.consumer.fetcher import ConsumerRecord

from linkstream.schemas.errors import LinkstreamError
from linkstream.schemas.records import DEAD_LETTERS, FEATURE_TOPICS
from linkstream.schemas.settings import Settings
from linkstream.streams.subscription import Subscription

OUTPUTS = (*FEATURE_TOPICS, DEAD_LETTERS)
RECORDS_PER_POLL = 500


def follow(settings: Settings, suffix: str, from_start: bool) -> Iterator[ConsumerRecord]:
    """Committed records as they arrive, for ever."""
    suffix = suffix.removeprefix(f"{settings.name}.")
    if suffix not in OUTPUTS:
        raise LinkstreamError(f"expected one of the topics {', '.join(OUTPUTS)}, got {suffix!r}")
    with closing(
        Subscription(settings, [suffix], RECORDS_PER_POLL, start="earliest" if from_start else "latest")
    ) as topic:
        while True:
            yield from topic.poll().get(suffix, ())
