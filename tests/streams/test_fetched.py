import struct

import pytest
from aiokafka import TopicPartition
from aiokafka.errors import CorruptRecordException
from aiokafka.record.default_records import DefaultRecordBatch, DefaultRecordBatchBuilder
from aiokafka.record.legacy_records import LegacyRecordBatchBuilder
from hypothesis import given
from hypothesis import strategies as st

from linkstream.schemas.errors import LinkstreamError
from linkstream.streams import fetched
from linkstream.streams.batches import Batch, records_of
from linkstream.streams.fetched import RecordBatch, as_records, split

# Lengths on both sides of where Arrow stops holding the bytes in the view, and of where a varint grows.
fields = st.none() | st.binary(max_size=16) | st.sampled_from([63, 64, 8192]).map(b"x".__mul__)
headers = st.lists(st.tuples(st.text(max_size=3), fields), max_size=2)
records = st.lists(
    st.tuples(st.integers(1, 99), st.integers(1, 2**42), fields, fields, headers), min_size=1, max_size=9
)


def built(records, codec=0, base=0, is_append_time=False):
    """Offsets leave gaps, as compaction does."""
    builder, offset = DefaultRecordBatchBuilder(2, codec, False, -1, -1, -1, 1 << 30), 0
    for gap, time, key, value, headers in records:
        builder.append(offset := offset + gap, time, key, value, headers)
    data = builder.build()
    data[:8], data[22] = struct.pack(">q", base), data[22] | 8 * is_append_time
    return bytes(data)


def read(data):
    return as_records([RecordBatch(each) for each in split(data)]).rows()


@given(
    st.lists(st.tuples(records, st.integers(0, 4), st.integers(0, 2**40), st.booleans()), max_size=4),
    st.integers(0, 60),
    st.sampled_from([100, 1 << 30]),
)
def test_records_are_those_that_aiokafka_reads(batches, cut_off, buffer_bytes):
    whole = [built(*batch) for batch in batches]
    expected = [
        (each.offset, each.timestamp, each.key, each.value) for data in whole for each in DefaultRecordBatch(data)
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fetched, "BUFFER_BYTES", buffer_bytes)
        assert read(b"".join(whole) + built([(1, 1, b"key", b"value", [])])[:cut_off]) == expected


@given(records, st.integers(0), st.integers(1, 255))
def test_a_changed_byte_fails_the_checksum_and_is_never_read_out_of_bounds(records, place, change):
    data = bytearray(whole := built(records))
    data[61 + place % (len(data) - 61)] ^= change
    assert [RecordBatch(each).validate_crc() for each in split(whole + data)] == [True, False]
    try:
        found = read(bytes(data))
    except CorruptRecordException:
        return
    assert all(field in data for _, _, *both in found for field in both if field)


def test_a_record_that_is_longer_than_its_batch_is_refused():
    data = bytearray(built([(1, 1, b"key", b"value", [])]))
    data[61] += 2
    with pytest.raises(CorruptRecordException):
        read(bytes(data))


def test_the_message_format_of_old_brokers_is_refused_by_name():
    builder = LegacyRecordBatchBuilder(1, 0, 1000)
    builder.append(0, 1, b"key", b"value")
    with pytest.raises(LinkstreamError, match=r"got 1, which is from before Kafka 0\.11"):
        read(bytes(builder.build()))


def test_batches_keep_only_the_records_asked_for_each_with_the_time_of_its_fetch():
    def fetch(base, start, position, at):
        data = built([(1, 1, None, b"value", [])] * 4, base=base)  # at the offsets base + 1 to base + 4
        return Batch(
            TopicPartition("topic", 0), list(map(RecordBatch, split(data))), start, position, 99, 99, [(position, at)]
        )

    twice = fetch(0, 3, 5, at=100).followed_by(fetch(4, 5, 7, at=200))
    records, spans = records_of([twice, fetch(20, 30, 31, at=300), fetch(0, 0, 5, at=400)])

    assert [records[span]["offset"].to_list() for span in spans] == [[3, 4, 5, 6], [], [1, 2, 3, 4]]
    assert twice.read_times(records[spans[0]]["offset"].to_numpy()).tolist() == [100, 100, 200, 200]
