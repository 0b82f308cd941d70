"""What the topics hold, as frames for `backfill` and `audit`."""

import asyncio
import io
from dataclasses import dataclass

import msgspec
import polars as pl

from linkstream.encoders.model import Model
from linkstream.schemas.errors import LinkstreamError
from linkstream.schemas.events import EVENT
from linkstream.schemas.output import json_value
from linkstream.schemas.records import DEAD_LETTERS, EDGE_PROBABILITIES, EDGE_RECORD, LINK_SCORES, NODE_EMBEDDINGS
from linkstream.schemas.settings import Settings
from linkstream.state.keys import partition_of
from linkstream.streams.board import Board
from linkstream.streams.checkpoints import LOAD, REFRESH, REFRESH_CHECKPOINTS, STAMPS, Load, RefreshCheckpoint
from linkstream.streams.dead_letters import DeadLetter
from linkstream.streams.deployment import Deployment, join
from linkstream.streams.forgetting import forget_topics
from linkstream.streams.inputs import decoders, input_bounds, input_name, read_inputs
from linkstream.streams.reading import all_records, bounds, latest_values, read_range
from linkstream.streams.topics import FORGETS, LATE_EVENTS, PROGRESS, all_topics, find_topics

SETTLE_SECONDS = 2  # beyond `lateness`, for the events in flight to come out
LATE = pl.Schema({name: EVENT[name] for name in ("ts", "relation", "src", "dst")})


async def topic_events(settings: Settings, relations: list[str], keep: pl.Expr) -> tuple[pl.DataFrame, int]:
    """The forgets, and the events of `relations` that pass `keep`. Also the number of invalid records."""
    existing, names = all_topics(settings), {name: settings.input_topic(name) for name in relations}
    inputs = {relation: existing[name] for relation, name in names.items() if name in existing}
    if relations and not inputs:
        raise LinkstreamError(f"{settings.kafka.brokers} has none of the topics {', '.join(names.values())}")
    sources = decoders(settings, inputs, await forget_topics(settings))
    events, invalid = await read_inputs(settings, sources, await input_bounds(settings, sources), keep)
    return events.select(*EVENT), invalid


@dataclass
class Published:
    """A deployment's inputs and outputs, read while it may be running."""

    events: pl.DataFrame  # those not dead-lettered, with `settled`: whether the record must be out by now
    reached: int  # the time of the slowest shard
    is_whole: bool  # whether the input topics and `events` go back to the start
    edges: pl.DataFrame
    edges_from: int  # the earliest `ts` whose record must still be there
    nodes: dict[str, dict[bytes, bytes]]  # per node topic, the latest value of each key
    refreshed: int  # the last boundary published in whole
    late: pl.DataFrame


async def published(settings: Settings, model: Model) -> Published:
    find_topics(settings)  # so that a mistyped name creates nothing
    deployment = await join(settings, model)
    own = deployment.topics.own
    sources = decoders(settings, deployment.topics.inputs, [own[FORGETS]])
    before = await input_bounds(settings, sources)
    await asyncio.sleep(settings.lateness / 1000 + SETTLE_SECONDS)
    board = await Board(own[PROGRESS](0)).look(settings)
    refresh = await deployment.saved(REFRESH_CHECKPOINTS, REFRESH, RefreshCheckpoint) or RefreshCheckpoint()
    edges, edges_from = await _edge_records(deployment)
    nodes = {}
    for suffix in (NODE_EMBEDDINGS, LINK_SCORES):
        latest = await latest_values(settings, *own[suffix].all)
        nodes[suffix] = {key: json_value(settings, value) for key, value in latest.items()}
    late = _frame(settings, await all_records(settings, own[LATE_EVENTS].all), LATE)
    dead = await all_records(settings, own[DEAD_LETTERS].all)
    letters = [msgspec.json.decode(value, type=DeadLetter) for value in dead["value"]]
    events, _ = await read_inputs(settings, sources, await input_bounds(settings, sources))
    places = [(f"{letter.topic}/{letter.partition}", letter.offset) for letter in letters]
    events = events.join(
        pl.DataFrame(places, events.select("input", "offset").schema, orient="row"), ["input", "offset"], "anti"
    )
    times = pl.Series([board.shards[shard].time if shard in board.shards else 0 for shard in range(settings.shards)])
    reached = times.gather(partition_of(events["src"], settings.shards))
    ends = pl.col("input").replace_strict({input_name(tp): held.stop for tp, held in before.items()}, default=0)
    events = events.select(*EVENT, settled=(pl.col("offset") < ends) & (pl.col("ts") <= reached))
    load = await deployment.saved(STAMPS, LOAD, Load)
    edges_from = max(edges_from, load.until + 1 if load and not load.is_published else 0)
    is_whole = not load and not any(held.start for held in before.values())
    return Published(events, min(times), is_whole, edges, edges_from, nodes, refresh.whole, late)


async def _edge_records(deployment: Deployment) -> tuple[pl.DataFrame, int]:
    """The records, and the time from which retention has deleted none."""
    frames, since = [EDGE_RECORD.to_frame()], 0
    for partition, held in (await bounds(deployment.settings, deployment.topics.own[EDGE_PROBABILITIES].all)).items():
        batches = read_range(deployment.settings, partition, held)
        parts = [_frame(deployment.settings, batch.records, EDGE_RECORD) async for batch in batches]
        frames.append(records := pl.concat([frames[0], *parts]))
        if held.start:
            since = max(since, records.filter(~pl.col("late"))["ts"].to_numpy().min(initial=2**62) + 1)
    return pl.concat(frames), since


def _frame(settings: Settings, records: pl.DataFrame, schema: pl.Schema) -> pl.DataFrame:
    lines = b"\n".join(json_value(settings, value) for value in records["value"])
    return pl.read_ndjson(io.BytesIO(lines), schema=schema) if len(records) else schema.to_frame()
