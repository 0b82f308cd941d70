"""The shuffle topic's two kinds of record: events as Arrow columns, and reports of progress as JSON."""

from collections.abc import Iterator
from itertools import pairwise

import msgspec
import numpy as np
import polars as pl

from linkstream.engine.ordering import Report
from linkstream.engine.routing import by_shard
from linkstream.streams.topics import Topic
from linkstream.streams.writer import Parcel

EVENTS, REPORT = b"events", b"report"
RECORD_BYTES = 400_000  # with one more event, still under 512 KB
FIXED_BYTES = 100  # per event, besides its text
TEXT_BYTES = pl.sum_horizontal(pl.col(pl.String).str.len_bytes(), pl.col("raw").bin.size()) + FIXED_BYTES
_REPORTS = msgspec.json.Decoder(Report)


def parcels(shuffle: Topic, report: Report, events: pl.DataFrame | None = None) -> list[Parcel]:
    """For every shard, its share of `events` and then the report."""
    shares, last = dict(_shares(events, shuffle.partitions)) if events is not None else {}, msgspec.json.encode(report)
    values = [shares.get(shard, []) for shard in range(shuffle.partitions)]
    return [Parcel(shuffle(shard), [EVENTS] * len(own) + [REPORT], [*own, last]) for shard, own in enumerate(values)]


def decode(records: pl.DataFrame) -> tuple[list[pl.DataFrame], list[Report]]:
    """Each frame's `position` is its offset."""
    frames, reports = [], []
    for offset, _, key, value in records.iter_rows():
        if key == REPORT:
            reports.append(_REPORTS.decode(value))
        else:
            events = pl.read_ipc_stream(value)
            frames.append(events.hstack([pl.Series("position", np.full(len(events), offset))]))
    return frames, reports


def cuts(sizes: np.ndarray, limit: int) -> list[tuple[int, int]]:
    """Ranges of rows whose sizes add up to at most `limit`, or to one row more. A row over `limit` stands alone."""
    group = (np.cumsum(sizes) - sizes) // limit
    starts = np.flatnonzero((np.diff(group, prepend=-1) > 0) | (sizes > limit // 8))
    return list(pairwise([*starts.tolist(), len(sizes)]))


def _shares(events: pl.DataFrame, shards: int) -> Iterator[tuple[int, list[bytes]]]:
    sizes = events.select(TEXT_BYTES).to_series().alias("bytes")
    for shard, share in by_shard(events.hstack([sizes]), shards):
        ranges = cuts(share.drop_in_place("bytes").to_numpy().astype(np.int64), RECORD_BYTES)
        yield shard, [_encode(share[start:end]) for start, end in ranges]


def _encode(events: pl.DataFrame) -> bytes:
    return events.write_ipc_stream(None, compat_level=pl.CompatLevel.oldest()).getvalue()
