"""The shuffle topic's two kinds of record: events, and reports of progress as JSON.

A record of events has their number, the start of each one's HEAD, and their text.
"""

from itertools import pairwise

import msgspec
import numpy as np

from linkstream.engine.ordering import Report
from linkstream.engine.packed_events import HEAD, NO_EVENTS, PackedEvents
from linkstream.engine.routing import by_shard
from linkstream.schemas.errors import LinkstreamError
from linkstream.streams.topics import Topic
from linkstream.streams.writer import Parcel

EVENTS, REPORT = b"events", b"report"
RECORD_BYTES = 400_000  # with one more event, still under 512 KB
COUNT_BYTES, HEAD_BYTES = 4, 64  # the reader fills in the rest of a HEAD
_REPORTS = msgspec.json.Decoder(Report)


def parcels(shuffle: Topic, report: Report, events: PackedEvents = NO_EVENTS) -> list[Parcel]:
    """For every shard, its share of `events` and then the report."""
    shares = by_shard(events, shuffle.partitions) if len(events) else ()
    records, last = {shard: _encode(share) for shard, share in shares}, msgspec.json.encode(report)
    values = [records.get(shard, []) for shard in range(shuffle.partitions)]
    return [Parcel(shuffle(shard), [EVENTS] * len(own) + [REPORT], [*own, last]) for shard, own in enumerate(values)]


def decode(offset: int, key: bytes, value: bytes) -> PackedEvents | Report:
    if key == REPORT:
        return _REPORTS.decode(value)
    count, body = int.from_bytes(value[:COUNT_BYTES]), np.frombuffer(value, np.uint8)[COUNT_BYTES:]
    if count * HEAD_BYTES <= len(body):
        events = PackedEvents(np.empty(count, HEAD), body[count * HEAD_BYTES :])
        _octets(events.heads)[:] = body[: count * HEAD_BYTES].reshape(count, HEAD_BYTES)
        events["position"][:], events["start"][:] = offset, np.cumsum(events.sizes) - events.sizes
        if events.sizes.sum() == len(events.text):
            return events
    raise LinkstreamError(f"linkstream did not write the shuffle's record {offset}. Rebuild under a new `name`")


def cuts(sizes: np.ndarray, limit: int) -> list[tuple[int, int]]:
    """Ranges of rows whose sizes add up to at most `limit`, or to one row more. A row over `limit` stands alone."""
    group = (np.cumsum(sizes) - sizes) // limit
    starts = np.flatnonzero((np.diff(group, prepend=-1) > 0) | (sizes > limit // 8))
    return list(pairwise([*starts.tolist(), len(sizes)]))


def _encode(events: PackedEvents) -> list[bytes]:
    """Their text must be in order, with no gaps."""
    heads, bounds = np.ascontiguousarray(_octets(events.heads)), np.append(events["start"], len(events.text))
    return [
        b"".join(
            [(end - start).to_bytes(COUNT_BYTES), heads[start:end].data, events.text[bounds[start] : bounds[end]].data]
        )
        for start, end in cuts(np.diff(bounds) + HEAD_BYTES, RECORD_BYTES)
    ]


def _octets(heads: np.ndarray) -> np.ndarray:
    return heads.view(np.uint8).reshape(-1, HEAD.itemsize)[:, :HEAD_BYTES]
