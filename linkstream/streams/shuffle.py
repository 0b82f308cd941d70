"""The shuffle topic's two kinds of record: events as Arrow columns, and reports of progress as JSON."""

from collections.abc import Iterator

import msgspec
import numpy as np
import polars as pl

from linkstream.engine.ordering import Report
from linkstream.engine.routing import by_shard
from linkstream.streams.topics import Topic
from linkstream.streams.writer import Parcel, cuts

EVENTS, REPORT = b"events", b"report"
RECORD_BYTES = 400_000  # with one more event, still under 512 KB
FIXED_BYTES = 100  # per event, besides its text
TEXT_BYTES = pl.sum_horizontal(pl.col(pl.String).str.len_bytes(), pl.col("raw").bin.size()) + FIXED_BYTES
_REPORTS = msgspec.json.Decoder(Report)


def event_parcels(shuffle: Topic, events: pl.DataFrame) -> Iterator[Parcel]:
    for shard, share in by_shard(events, shuffle.partitions):
        is_small = share.estimated_size() + FIXED_BYTES * len(share) < RECORD_BYTES // 2
        ranges = [(0, len(share))] if is_small else cuts(share.select(TEXT_BYTES).to_series().to_numpy(), RECORD_BYTES)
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


def _encode(events: pl.DataFrame) -> bytes:
    return events.write_ipc_stream(None, compat_level=pl.CompatLevel.oldest()).getvalue()
