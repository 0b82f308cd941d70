import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from linkstream.schemas.columns import column
from linkstream.state import index
from linkstream.state.index import Index
from linkstream.state.table import Table

# Keys are compared eight bytes at a time, so some differ in a single byte on either side of those steps.
alike = st.builds(lambda before, after: bytes(before) + b"x" + bytes(after), st.integers(0, 17), st.integers(0, 9))
keys = st.lists(st.binary(max_size=3) | alike | st.just(b"long" * 2000), max_size=300)


@given(st.lists(st.tuples(keys, st.integers(1, 3)), max_size=5), st.booleans())
def test_an_index_numbers_keys_as_a_dictionary_does_even_when_hashes_collide(rounds, collide):
    found, expected = Index(), {}
    with pytest.MonkeyPatch.context() as patch:
        if collide:
            patch.setattr(index, "_hash", lambda data, bounds, hashes: hashes.fill(1))
        for some, every in rounds:
            assert found.slots(some, add=False).tolist() == [expected.get(key, -1) for key in some]
            assert found.slots(some, add=True).tolist() == [expected.setdefault(key, len(expected)) for key in some]
            found.keep(np.arange(len(found))[::-every])
            expected = {key: slot for slot, key in enumerate(list(expected)[::-every])}
            assert column(found.keys(np.arange(len(found)))).fill_null(b"").to_list() == list(expected)


def test_rows_are_stored_without_closing_zeros_and_read_back_whole():
    table, copy, names = Table(4), Table(4), [b"full", b"short", b"negative zero", b"blank"]
    slots = table.locate(names)
    table.rows[slots] = [[1, 2, 3, 4], [0, 2, 0, 0], [1, 2, -0.0, 0], [5, 0, 0, 7]]
    copy.assign(names, [np.full(4, 9.0).tobytes()] * 4)

    copy.assign(*(entries := table.entries(slots)))

    assert [value and len(value) for value in column(entries.values)] == [32, 16, 24, None]
    assert copy.rows[:4].tobytes() == table.rows[:3].tobytes() + bytes(32)
