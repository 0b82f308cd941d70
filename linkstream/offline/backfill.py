"""Every record that a live run would publish, from a history of events."""

import hashlib
import shutil
from collections.abc import Callable, Collection, Iterator
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl

from linkstream.encoders.model import Model
from linkstream.engine.cores import Cores, all_cores
from linkstream.engine.schedule import Schedule
from linkstream.offline.outputs import staged
from linkstream.offline.progress import with_progress
from linkstream.offline.replay import EVENTS_PER_CHUNK, Replay
from linkstream.offline.timeline import Timeline
from linkstream.schemas.errors import LinkstreamError
from linkstream.schemas.events import EVENT
from linkstream.schemas.records import (
    EDGE_PROBABILITIES,
    FEATURE_TOPICS,
    LINK_SCORES,
    NO_RECORDS,
    NODE_EMBEDDINGS,
    with_timestamps,
)
from linkstream.schemas.settings import Settings
from linkstream.schemas.times import format_duration

NODES_PER_PART = 16_384
UNFINISHED = ".unfinished"
Part = tuple[str, Callable[[], pl.DataFrame]]


def backfill(
    model: Model,
    events: Timeline,
    settings: Settings,
    topics: Collection[str] = FEATURE_TOPICS,
    every: int | None = None,
) -> Iterator[tuple[str, pl.DataFrame]]:
    """Chunks of records with their topic's suffix."""
    return ((topic, compute()) for topic, compute in _parts(model, events, settings, topics, every))


def write_backfill(
    model: Model, events: Timeline, settings: Settings, topics: Collection[str], every: int | None, folder: Path
) -> dict[str, tuple[int, int]]:
    """Write `folder/<topic>/part-N.parquet`. Returns each topic's number of rows, and of those that are in sample.

    The topics' folders appear only once all is written. Until then the same job goes on from its last whole part.
    """
    job = (model.fingerprint, events.digests, settings.refresh.every, sorted(topics), every)
    draft = folder / UNFINISHED / hashlib.sha256(repr(job).encode()).hexdigest()[:16]
    rows: dict[str, tuple[int, int]] = {}
    for number, (topic, compute) in enumerate(_parts(model, events, settings, topics, every)):
        path = draft / topic / f"part-{number:06}.parquet"
        if not path.exists():
            records = compute()
            with staged(path) as file:
                records.write_parquet(file, compression="snappy")
        marks = pl.read_parquet(path, columns=["in_sample"], glob=False).to_series()
        count, in_sample = rows.get(topic, (0, 0))
        rows[topic] = count + len(marks), in_sample + int(marks.sum())
    for topic in rows:
        with staged(folder / topic) as finished:
            finished.mkdir()
            for path in (draft / topic).glob("*.parquet"):
                path.rename(finished / path.name)
    shutil.rmtree(folder / UNFINISHED)
    return rows


def _parts(
    model: Model, events: Timeline, settings: Settings, topics: Collection[str], every: int | None
) -> Iterator[Part]:
    """Each part must be computed before the next is asked for, or not at all."""
    if unknown := set(topics) - set(FEATURE_TOPICS):
        raise LinkstreamError(f"expected topics among {', '.join(FEATURE_TOPICS)}, got {', '.join(unknown)}")
    node_topics = [topic for topic in (NODE_EMBEDDINGS, LINK_SCORES) if topic in topics]
    boundaries = _boundaries(events.first_event, events.end - 1, settings, every) if node_topics else []
    cuts = sorted({*events.cuts(EVENTS_PER_CHUNK), *boundaries})
    with all_cores() as cores:
        replay = Replay(model, EVENT.to_frame(), settings.refresh.device, cores, len(events))
        for start, end in with_progress(list(pairwise(cuts)), "Replaying events"):
            replay.extend(events.between(start, end))
            replay.advance(start)
            if start > events.first_event + model.spec.window:
                replay.tracks.prune(start)
            if start in boundaries:
                yield from _node_parts(replay, start, node_topics, cores)
            if EDGE_PROBABILITIES in topics and end > events.first_event:
                yield EDGE_PROBABILITIES, partial(_edge_records, replay)


def _edge_records(replay: Replay) -> pl.DataFrame:
    records = pl.concat([NO_RECORDS, *replay.records()])
    return with_timestamps(records.with_columns(in_sample=pl.col("ts") < replay.model.spec.trained_until))


def _node_parts(replay: Replay, boundary: int, topics: list[str], cores: Cores) -> Iterator[Part]:
    refresh = replay.as_of(boundary)
    live = np.flatnonzero(refresh.snapshot.live)
    live = live[np.argsort(refresh.snapshot.adjacency.node_hash[live])]  # slots depend on what was skipped
    refresh.inference.prepare(live)  # after which finding links changes nothing, and threads can share the work

    def records(topic: str, start: int) -> pl.DataFrame:
        nodes = live[start : start + NODES_PER_PART]
        if topic == LINK_SCORES:
            found = pl.concat(cores.map(refresh.links, np.array_split(nodes, cores.lanes)))
        else:
            found = refresh.embeddings(nodes)
        return with_timestamps(found.with_columns(in_sample=boundary < replay.model.spec.trained_until))

    for start in with_progress(range(0, max(len(live), 1), NODES_PER_PART), "Refreshing nodes"):
        yield from ((topic, partial(records, topic, start)) for topic in topics)


def _boundaries(first: int, last: int, settings: Settings, every: int | None) -> list[int]:
    """The last refresh boundary that the events reach, after any earlier multiples of `every`."""
    last = Schedule.of(settings).boundary(last)
    if every is None:
        return [last]
    if every <= 0 or every % settings.refresh.every:
        raise LinkstreamError(
            f"expected --every to be a multiple of refresh.every, {format_duration(settings.refresh.every)}, "
            f"got {format_duration(every)}"
        )
    return [*range(first - first % every + every, last, every), last]
