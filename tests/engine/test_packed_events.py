import numpy as np
import polars as pl
import pytest
from hypothesis import given

from linkstream.engine.ordering import Report
from linkstream.engine.packed_events import PackedEvents
from linkstream.engine.places import is_resent, place, place_order
from linkstream.schemas.errors import LinkstreamError
from linkstream.schemas.events import ORDER, in_order
from linkstream.state.keys import partition_of
from linkstream.state.spans import Spans
from linkstream.streams import shuffle
from linkstream.streams.topics import Topic
from tests.histories import event, frame, histories

SHUFFLE, REPORT = Topic("shuffle", 3, "id"), Report({}, {})


@given(histories)
def test_packed_events_sort_and_repeat_as_frames_do(events):
    tied = pl.concat([events, events.with_columns(ts=pl.col("ts").min()), events.with_columns(amount=2.0)])
    packed = (packed := PackedEvents.of(tied)).take(place_order(packed))

    assert packed.frame(*ORDER).equals(tied.sort(ORDER))
    assert packed.filter(~is_resent(packed)).frame(*ORDER).equals(in_order(tied))
    assert (places := [place(packed, row) for row in range(len(packed))]) == sorted(places)


@given(histories)
def test_the_shuffle_brings_each_end_its_events_and_the_sender_the_input_record(events):
    raw = pl.Series("raw", [b"\xff" * (1 + 7 * row) for row in range(len(events))])
    src, dst = (partition_of(events[end], SHUFFLE.partitions) for end in ("src", "dst"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(shuffle, "RECORD_BYTES", 2000)
        parcels = shuffle.parcels(SHUFFLE, REPORT, PackedEvents.of(events, Spans.of(raw), offset=np.arange(len(raw))))

    for shard, (_, keys, values) in enumerate(parcels):
        *parts, report = map(shuffle.decode, range(len(keys)), keys, values, strict=True)
        marked = events.with_row_index("offset").with_columns(raw, sends=src == shard, receives=dst == shard)
        expected = marked.filter(pl.col("sends") | pl.col("receives")).with_columns(raw=pl.when("sends").then("raw"))
        assert PackedEvents.joined(parts).frame(*expected.columns).rows() == expected.rows()
        assert report == REPORT


@pytest.mark.parametrize("damage", [lambda value: value[:-1], lambda value: value + b"x", lambda _: b"{}"])
def test_a_foreign_shuffle_record_is_refused(damage):
    (parcel,) = shuffle.parcels(SHUFFLE._replace(partitions=1), REPORT, PackedEvents.of(frame(event(0))))

    with pytest.raises(LinkstreamError, match="did not write the shuffle's record 7"):
        shuffle.decode(7, parcel.keys[0], damage(parcel.values[0]))
