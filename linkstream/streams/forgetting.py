"""Forget events. They hold for every deployment that reads the same inputs, so an upgrade brings no node back."""

import msgspec
from aiokafka.errors import KafkaError

from linkstream.schemas.errors import LinkstreamError
from linkstream.schemas.flat import check_types
from linkstream.schemas.forgets import FORGET_LEAD, Forget
from linkstream.schemas.settings import Settings
from linkstream.schemas.times import clock
from linkstream.streams.board import Board
from linkstream.streams.checkpoints import LOAD, STAMP, STAMPS, Load, Stamp, saved
from linkstream.streams.inputs import decoders, input_bounds, read_inputs
from linkstream.streams.reading import all_records
from linkstream.streams.topics import CHECKPOINTS, FORGETS, PROGRESS, Topic, all_topics, find_topics
from linkstream.streams.writer import Parcel, Writer

LAST_RECORDS = 1000  # of each input partition, among which its newest event is looked for


async def forget_topics(settings: Settings) -> list[Topic]:
    """Those of this deployment and of the others that share an input with it."""
    topics, found = all_topics(settings), []
    inputs = {relation.topic for relation in settings.relations.values()}
    for name in [topic.removesuffix(f".{FORGETS}") for topic in topics if topic.endswith(f".{FORGETS}")]:
        if name == settings.name or inputs & await _inputs_of(settings, topics.get(f"{name}.{CHECKPOINTS}")):
            found.append(topics[f"{name}.{FORGETS}"])
    return found


async def _inputs_of(settings: Settings, checkpoints: Topic | None) -> set[str]:
    """Those of another deployment, which has none if it is being made or deleted."""
    try:
        stamp = await saved(settings, checkpoints, STAMPS, STAMP, Stamp) if checkpoints else None
    except KafkaError:
        if checkpoints in all_topics(settings).values():
            raise
        return set()
    return set(stamp.inputs if stamp else ())


async def inherited(settings: Settings, own: Topic) -> Parcel:
    """The other deployments' forgets, for a new one."""
    others = [topic(0) for topic in await forget_topics(settings) if topic != own]
    values = (await all_records(settings, others))["value"].unique(maintain_order=True)
    return Parcel(own(0), [None] * len(values), values)


async def forget(settings: Settings, node_type: str, nodes: list[str]) -> int:
    """Returns the forget's time: the clock on a live feed, and just after the newest event in a replay."""
    check_types(settings.node_types, [node_type])
    topics = find_topics(settings)
    tails = {tp: held[-LAST_RECORDS:] for tp, held in (await input_bounds(settings, topics.inputs.values())).items()}
    events, _ = await read_inputs(settings, decoders(settings, topics.inputs, []), tails)
    board, targets = await Board(topics.own[PROGRESS](0)).look(settings), await forget_topics(settings)
    load = await saved(settings, topics.own[CHECKPOINTS], STAMPS, LOAD, Load)
    times = [*events["ts"], *(note.progress.newest for note in board.inputs.values()), load.until if load else 0]
    if not (newest := max(times)):
        raise LinkstreamError(f"{settings.name!r} has no events yet, so there is nothing to forget")
    async with Writer(settings, None) as writer:
        ts = clock() if 0 < clock() - newest < FORGET_LEAD else newest + 1  # a live feed has moved on meanwhile
        values = [msgspec.json.encode(Forget(ts, node_type, node)) for node in nodes]
        await writer.commit(Parcel(topic(0), [None] * len(values), values) for topic in targets)
    return ts
