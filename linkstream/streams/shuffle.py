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


def event_parcels(shuffle: Topic, events: pl.DataFrame) -> Iterator[Parcel]:
    sizes = events.select(TEXT_BYTES).to_series().alias("bytes")
    for shard, share in by_shard(events.hstack([sizes]), shuffle.partitions):
        ranges = cuts(share.drop_in_place("bytes").to_numpy().astype(np.int64), RECORD_BYTES)
        values = [_encode(share[start:end]) for start, end in ranges]
        yield Parcel(shuffle(shard), [EVENTS] * len(values), values)


def report_parcels(shuffle: Topic, report: Report) -> list[Parcel]:
    value = msgspec.json.encode(report)
    return [Parcel(partition, [REPORT], [value]) for partition in shuffle.all]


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


def _encode(events: pl.DataFrame) -> bytes:
    return events.write_ipc_stream(None, compat_level=pl.CompatLevel.oldest()).getvalue()
