"""The record that stands in for an event that cannot be applied."""

from collections import Counter

import msgspec

from linkstream.schemas.definitions import DeadLetter
from linkstream.schemas.records import DEAD_LETTERS
from linkstream.streams import metrics
from linkstream.streams.topics import Topics
from linkstream.streams.writer import Parcel

KEPT_BYTES = 4 << 20  # in base64 this still fits the topic's largest message


def parcel(topics: Topics, letters: list[DeadLetter]) -> Parcel:
    cut = (msgspec.structs.replace(letter, value=letter.value and letter.value[:KEPT_BYTES]) for letter in letters)
    return Parcel(topics.own[DEAD_LETTERS](0), [None] * len(letters), list(map(msgspec.json.encode, cut)))


def count(stage: str, letters: list[DeadLetter]) -> None:
    metrics.EVENTS.labels(stage, "dead_letter").inc(len(letters))
    for reason, total in Counter(letter.reason for letter in letters).items():
        metrics.DEAD_LETTERS.labels(reason).inc(total)
