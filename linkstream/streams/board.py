"""A compacted topic on which tasks post where they stand, for each other and for `status`.

Nothing on it decides a result. It paces route, tells refresh what it may skip, and holds back the sweep.
"""

import msgspec
from aiokafka import TopicPartition

from linkstream.engine.ordering import Progress
from linkstream.schemas.settings import Settings
from linkstream.schemas.times import clock
from linkstream.streams.clients import reader
from linkstream.streams.reading import bounds, follow, latest_values
from linkstream.streams.writer import Parcel


class InputNote(msgspec.Struct, tag="input"):
    name: str  # topic/partition
    progress: Progress
    position: int  # the offset to read next


class ShardNote(msgspec.Struct, tag="shard"):
    name: int
    owner: str
    posted: int
    time: int
    held: int
    position: int  # in the shuffle
    events: int
    late: int
    duplicates: int
    state_bytes: int
    lag: int | None = None  # as its owner sees it, unless that has stopped reading


class RefreshNote(msgspec.Struct, tag="refresh"):
    owner: str
    posted: int
    boundary: int  # the last one published in whole
    name: str = ""


Note = InputNote | ShardNote | RefreshNote
_DECODER = msgspec.json.Decoder(Note)


class Board:
    def __init__(self, partition: TopicPartition) -> None:
        self.partition = partition
        self.inputs: dict[str, InputNote] = {}
        self.shards: dict[int, ShardNote] = {}
        self.refresh: RefreshNote | None = None
        self.is_current, self.made_at = False, clock()
        self.expected_inputs: list[str] = []  # those that have not posted yet included

    @property
    def tombstoned_until(self) -> int | None:
        """The last boundary that refresh has published, or None if no refresh runs."""
        if not self.is_current:
            return 0
        return self.refresh.boundary if self.refresh else None

    def posting(self, notes: list[Note]) -> Parcel:
        keys = [f"{note.__struct_config__.tag}/{note.name}".encode() for note in notes]
        return Parcel(self.partition, keys, list(map(msgspec.json.encode, notes)))

    def read(self, value: bytes) -> None:
        match note := _DECODER.decode(value):
            case InputNote():
                self.inputs[note.name] = note
            case ShardNote():
                self.shards[note.name] = note
            case RefreshNote():
                self.refresh = note

    async def look(self, settings: Settings) -> Board:
        """Read the board once."""
        for value in (await latest_values(settings, self.partition)).values():
            self.read(value)
        return self

    async def follow(self, settings: Settings) -> None:
        offsets = (await bounds(settings, [self.partition]))[self.partition]
        positions = {self.partition: offsets.start}
        async with reader(settings) as consumer:
            while True:
                self.is_current = positions[self.partition] >= offsets.stop
                for batch in await follow(consumer, positions, 500):
                    for value in batch.records["value"]:
                        self.read(value)
