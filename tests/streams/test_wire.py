import pytest
from aiokafka.record.default_records import DefaultRecordBatchBuilder
from hypothesis import given
from hypothesis import strategies as st

from linkstream.schemas.columns import column
from linkstream.state.spans import Spans
from linkstream.streams import wire

# Lengths on both sides of where a varint grows.
fields = st.none() | st.binary(max_size=70) | st.sampled_from([56, 63, 64, 8185, 8191, 8192]).map(b"x".__mul__)


def in_pieces(items):
    """A column as a commit has it: of several chunks, and sliced."""
    return column([b"before", None, *items[:3]]).append(column([*items[3:], b"after"])).slice(2, len(items))


@pytest.mark.parametrize("shaped", [in_pieces, list])
@given(st.lists(st.tuples(fields, fields), min_size=1, max_size=20), st.integers(1, 9), st.booleans())
def test_batches_are_byte_for_byte_those_of_aiokafka(shaped, records, times, is_transactional):
    records, done = records * times, 0
    runs = list(wire.record_runs(*(Spans.of(shaped(each)) for each in zip(*records, strict=True)), 12_000))

    for count, encoded in runs:
        expected = DefaultRecordBatchBuilder(2, 0, is_transactional, 7, 3, 11, 1 << 30)
        for offset, (key, value) in enumerate(records[done : done + count]):
            expected.append(offset, 1234, key, value, [])
        flags, done = wire.TRANSACTIONAL * is_transactional, done + count
        assert wire.batch_header(count, encoded, 1234, flags, (7, 3, 11)) + encoded.tobytes() == expected.build()
        assert count == 1 or len(encoded) <= 12_000
    assert done == len(records)
