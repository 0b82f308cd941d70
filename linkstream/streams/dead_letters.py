"""The record that stands in for an event that cannot be applied."""

from collections import Counter

import msgspec

from linkstream.engine.packed_events import PackedEvents
from linkstream.schemas.definitions import DeadLetter
from linkstream.schemas.records import DEAD_LETTERS
from linkstream.schemas.settings import Settings
from linkstream.schemas.times import format_duration, format_time
from linkstream.streams import metrics
from linkstream.streams.reading import bounds, read_range
from linkstream.streams.topics import Topics
from linkstream.streams.writer import Parcel

KEPT_BYTES = 4 << 20  # in base64 this still fits the topic's largest message


def too_late(settings: Settings, events: PackedEvents, time: int) -> list[DeadLetter]:
    """For those of the held `events` whose sender is in this shard, which has reached `time`."""
    detail = (
        f"expected a ts within dedupe_window ({format_duration(settings.dedupe_window)}) of the shard's time, "
        f"{format_time(time)}. An older event cannot be told from a re-sent one"
    )
    sent = events.filter(events["sends"]).frame("relation", "partition", "offset", "raw")
    return [
        DeadLetter(settings.relations[relation].topic, partition, offset, "too_late", detail, raw)
        for relation, partition, offset, raw in sent.rows()
    ]


def parcel(topics: Topics, letters: list[DeadLetter]) -> Parcel:
    cut = (msgspec.structs.replace(letter, value=letter.value and letter.value[:KEPT_BYTES]) for letter in letters)
    return Parcel(topics.own[DEAD_LETTERS](0), [None] * len(letters), list(map(msgspec.json.encode, cut)))


async def latest(settings: Settings, topics: Topics) -> list[DeadLetter]:
    """The last committed one, if there is any."""
    partition = topics.own[DEAD_LETTERS](0)
    (held,) = (await bounds(settings, [partition], "read_committed")).values()
    for length in (8**power for power in range(1, 12)):  # the last offsets may be markers, or aborted records
        values = [v async for batch in read_range(settings, partition, held[-length:]) for v in batch.records["value"]]
        if values or length >= len(held):
            break
    return [msgspec.json.decode(value, type=DeadLetter) for value in values[-1:]]


def count(stage: str, letters: list[DeadLetter]) -> None:
    metrics.EVENTS.labels(stage, "dead_letter").inc(len(letters))
    for reason, total in Counter(letter.reason for letter in letters).items():
        metrics.DEAD_LETTERS.labels(reason).inc(total)
