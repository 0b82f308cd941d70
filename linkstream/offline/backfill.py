"""Every record that a live run would publish, from a history of events."""

from collections.abc import Collection, Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import polars as pl

from linkstream.encoders.model import Model
from linkstream.engine.schedule import Schedule
from linkstream.offline.outputs import staged
from linkstream.offline.progress import with_progress
from linkstream.offline.replay import Replay
from linkstream.schemas.errors import LinkstreamError
from linkstream.schemas.records import EDGE_PROBABILITIES, FEATURE_TOPICS, LINK_SCORES, NODE_EMBEDDINGS, with_timestamps
from linkstream.schemas.settings import Settings
from linkstream.schemas.times import format_duration

NODES_PER_FILE = 16_384


def backfill(
    model: Model,
    events: pl.DataFrame,
    settings: Settings,
    topics: Collection[str] = FEATURE_TOPICS,
    every: int | None = None,
) -> Iterator[tuple[str, pl.DataFrame]]:
    """Chunks of records with their topic's suffix, from events that are `in_order`."""
    if unknown := set(topics) - set(FEATURE_TOPICS):
        raise LinkstreamError(f"expected topics among {', '.join(FEATURE_TOPICS)}, got {', '.join(unknown)}")
    if events.is_empty():
        raise LinkstreamError("the inputs hold no events")
    replay, predict = Replay(model, events, settings.refresh.device), EDGE_PROBABILITIES in topics
    node_topics = [topic for topic in (NODE_EMBEDDINGS, LINK_SCORES) if topic in topics]
    trained_until = model.spec.trained_until
    for boundary in [*(_boundaries(events, settings, every) if node_topics else []), None]:
        if predict:
            for records in replay.records(boundary):
                yield EDGE_PROBABILITIES, with_timestamps(records.with_columns(in_sample=pl.col("ts") < trained_until))
        if boundary is not None:
            refresh = replay.as_of(boundary)
            live = np.flatnonzero(refresh.snapshot.live)
            for start in with_progress(range(0, max(len(live), 1), NODES_PER_FILE), "Refreshing nodes"):
                for topic in node_topics:
                    records = refresh.records(topic, live[start : start + NODES_PER_FILE])
                    yield topic, with_timestamps(records.with_columns(in_sample=boundary < trained_until))


def write_backfill(chunks: Iterator[tuple[str, pl.DataFrame]], folder: Path) -> dict[str, int]:
    """Write `folder/<topic>/part-N.parquet` and return the rows per topic. Folders appear only once all is written."""
    rows: dict[str, int] = {}
    with ExitStack() as stack:
        drafts: dict[str, Path] = {}
        for part, (topic, records) in enumerate(chunks):
            if topic not in drafts:
                drafts[topic] = stack.enter_context(staged(folder / topic))
                drafts[topic].mkdir()
            records.write_parquet(drafts[topic] / f"part-{part:06}.parquet")
            rows[topic] = rows.get(topic, 0) + len(records)
    return rows


def _boundaries(events: pl.DataFrame, settings: Settings, every: int | None) -> list[int]:
    """The last refresh boundary that the events reach, after any earlier multiples of `every`."""
    first, last = events["ts"][0], Schedule(settings.refresh.every, settings.refresh.max_age).boundary(events["ts"][-1])
    if every is None:
        return [last]
    if every <= 0 or every % settings.refresh.every:
        raise LinkstreamError(
            f"expected --every to be a multiple of refresh.every, {format_duration(settings.refresh.every)}, "
            f"got {format_duration(every)}"
        )
    return [*range(first - first % every + every, last, every), last]
