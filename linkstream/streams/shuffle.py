"""The shuffle topic's two kinds of record: events as Arrow columns, and reports of progress as JSON."""

from collections.abc import Iterator
from typing import Any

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
        yield Parcel(shuffle(shard), [EVENTS] * len(values), values, RECORD_BYTES)


def report_parcels(shuffle: Topic, report: Report) -> list[Parcel]:
    value = msgspec.json.encode(report)
    return [Parcel(partition, [REPORT], [value]) for partition in shuffle.all]


def decode_events(records: list[Any]) -> pl.DataFrame:
    frames = [pl.read_ipc_stream(record.value) for record in records]
    positions = np.repeat([record.offset for record in records], [len(frame) for frame in frames])
    return pl.concat(frames).hstack([pl.Series("position", positions)])


def decode_report(record: Any) -> Report:
    return _REPORTS.decode(record.value)


def _encode(events: pl.DataFrame) -> bytes:
    return events.write_ipc_stream(None, compat_level=pl.CompatLevel.oldest()).getvalue()
