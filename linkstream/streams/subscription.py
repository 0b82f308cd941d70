"""Follows output topics, and knows when it has read all that they held at first."""

from kafka import KafkaConsumer, TopicPartition
from kafka.consumer.fetcher import ConsumerRecord

from linkstream.schemas.errors import LinkstreamError
from linkstream.schemas.settings import Settings
from linkstream.schemas.times import clock, format_duration
from linkstream.streams.clients import blocking_connection, readable
from linkstream.streams.topics import find_topics

POLL_MS = 100


class Subscription:
    """Reads every partition, and only committed records. With a `group` it goes on from that group's last `commit`."""

    def __init__(
        self, settings: Settings, suffixes: list[str], batch: int, group: str | None = None, start: str = "earliest"
    ) -> None:
        self._settings, own = settings, find_topics(settings).own
        self._kafka, self._suffixes = settings.kafka, {own[suffix].name: suffix for suffix in suffixes}
        partitions = [TopicPartition(*partition) for suffix in suffixes for partition in own[suffix].all]
        self._consumer = KafkaConsumer(
            **blocking_connection(settings),
            group_id=group,
            enable_auto_commit=False,
            auto_offset_reset=start,
            isolation_level="read_committed",
            fetch_max_wait_ms=POLL_MS,
            max_poll_records=batch,
        )
        self._consumer.assign(partitions)
        self._ends, self._heard_at = self._consumer.end_offsets(partitions), clock()

    def is_behind(self) -> bool:
        """Whether some record that was there at the start is still unread."""
        position, patience = self._consumer.position, self._kafka.patience
        self._ends = {each: end for each, end in self._ends.items() if (position(each, patience) or 0) < end}
        if self._ends and clock() - self._heard_at > patience:
            raise LinkstreamError(f"Kafka at {self._kafka.brokers} sent no record for {format_duration(patience)}")
        return bool(self._ends)

    def poll(self) -> dict[str, list[ConsumerRecord]]:
        """The next records by topic suffix, each key's in their order."""
        found: dict[str, list[ConsumerRecord]] = {}
        for partition, records in self._consumer.poll(POLL_MS).items():
            found.setdefault(self._suffixes[partition.topic], []).extend(
                readable(self._settings, record) for record in records
            )
            self._heard_at = clock()
        return found

    def commit(self) -> None:
        self._consumer.commit()

    def close(self) -> None:
        self._consumer.close()
