"""Puts the state of a history into a new deployment, so that `run` goes on from there."""

import tempfile
from collections.abc import Callable, Iterable, Sequence
from contextlib import AsyncExitStack
from pathlib import Path

import msgspec
import polars as pl

from linkstream.encoders.model import Model
from linkstream.engine.packed_events import PackedEvents
from linkstream.engine.routing import by_shard
from linkstream.schemas.errors import LinkstreamError
from linkstream.schemas.events import EVENT, bears_on, digest, merged
from linkstream.schemas.settings import Settings
from linkstream.schemas.times import clock
from linkstream.streams.board import Board
from linkstream.streams.checkpoints import LOAD, ROUTE_CHECKPOINTS, STAMPS, Load, RouteCheckpoint
from linkstream.streams.deployment import Deployment, join
from linkstream.streams.engine_thread import EngineThread
from linkstream.streams.inputs import decoders, input_bounds, input_name, read_inputs
from linkstream.streams.topics import CHECKPOINTS, FORGETS, PROGRESS, SHUFFLE
from linkstream.streams.update import UpdateTask
from linkstream.streams.writer import Parcel, Writer

EVENTS_PER_COMMIT = 200_000
Progress = Callable[[Sequence[int], str], Iterable[int]]


async def load(
    settings: Settings, model: Model, files: pl.DataFrame, times: range, publish: bool, progress: Progress
) -> Load:
    """Load the events of `files`, and those that the input topics already hold with a `ts` in `times`.

    Route later skips exactly those records, so files and topics may overlap or just meet. It is safe to run again.
    """
    deployment = await join(settings, model)
    sources = decoders(settings, deployment.topics.inputs, [deployment.topics.own[FORGETS]])
    held = await input_bounds(settings, sources)
    ends = {input_name(partition): offsets.stop for partition, offsets in held.items()}
    plan = await _begin(deployment, Load(digest(files), times.start, times[-1], ends, publish))
    if plan.is_finished:
        return plan
    read = {tp: range(offsets.start, plan.ends.get(input_name(tp), 0)) for tp, offsets in held.items()}
    is_taken, is_left = bears_on(plan.since, plan.until + 1), pl.col("ts") > plan.until
    found, _ = await read_inputs(settings, sources, read, is_taken | (is_left & is_left.is_first_distinct()))
    await _fill_shards(deployment, merged(files, found.filter(is_taken).select(*EVENT)), publish, progress)
    first_left = dict(found.filter(is_left).group_by("input").agg(pl.col("offset").min()).rows())
    checkpoints = {
        input_name(tp).encode(): RouteCheckpoint(
            topic.id, first_left.get(input_name(tp), read[tp].stop), plan.until, clock(), plan.until, read[tp].stop
        )
        for topic in sources
        for tp in topic.all
    }
    values = list(map(msgspec.json.encode, checkpoints.values()))
    routes = Parcel(deployment.topics.own[CHECKPOINTS](ROUTE_CHECKPOINTS), list(checkpoints), values)
    plan.is_finished = True
    async with deployment.writer("load") as writer:
        await writer.commit([routes, deployment.saving(STAMPS, LOAD, plan)])
    return plan


async def _begin(deployment: Deployment, plan: Load) -> Load:
    """`plan`, or the one that an interrupted load of the same files had."""
    settings, earlier = deployment.settings, await deployment.saved(STAMPS, LOAD, Load)
    if earlier and all(getattr(earlier, name) == getattr(plan, name) for name in ("files", "since", "is_published")):
        return earlier
    shuffle = await input_bounds(settings, [deployment.topics.own[SHUFFLE]])
    if earlier or any(offsets.stop for offsets in shuffle.values()):
        raise LinkstreamError(
            f"{settings.name!r} already has state from {'another load' if earlier else '`run`'}. "
            "A history can only be loaded under a new `name`"
        )
    async with Writer(settings, None) as writer:
        await writer.commit([deployment.saving(STAMPS, LOAD, plan)])
    return plan


async def _fill_shards(deployment: Deployment, events: pl.DataFrame, publish: bool, progress: Progress) -> None:
    shards, board = deployment.settings.shards, Board(deployment.topics.own[PROGRESS](0))
    async with AsyncExitStack() as resources:
        home = Path(resources.enter_context(tempfile.TemporaryDirectory(prefix="linkstream-load-")))
        task = UpdateTask(deployment, board, list(range(shards)), home, EngineThread())
        await task.open(resources)
        task.is_open = True
        cuts = sorted({*events["ts"].gather_every(EVENTS_PER_COMMIT, EVENTS_PER_COMMIT), events["ts"][-1]})
        for until in progress(cuts, "Loading state"):
            count = events["ts"].search_sorted(until, "right")
            for shard, share in by_shard(PackedEvents.of(events[:count], read=clock()), shards):
                task.shards[shard].ordering.add_again(share)  # an interrupted load has applied some already
            events = events[count:]
            await task.load(until, publish)
