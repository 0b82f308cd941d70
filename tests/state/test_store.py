from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from linkstream.schemas.columns import Entries
from linkstream.state.seen import Seen
from linkstream.state.store import DamagedStoreError, Store


@given(times=st.lists(st.integers(1, 12), min_size=1, max_size=30), data=st.data())
def test_every_applied_identity_is_found_and_no_other(tmp_path_factory, times, data):
    everything = np.stack([sorted(times), data.draw(st.permutations(range(len(times))))], axis=1, dtype=">i8")
    is_applied, is_asked = (np.array([data.draw(st.booleans()) for _ in times]) for _ in range(2))
    is_asked[0], store = True, Store(tmp_path_factory.mktemp("seen"))
    cuts = sorted(data.draw(st.sets(st.integers(0, len(times)))) | {0, len(times)})
    for start, end in pairwise(cuts):
        for key, value in Seen.on_time(everything[start:end][is_applied[start:end]]):
            store.write(Entries([key], [value]))

    assert Seen(store).contains(everything[is_asked]).tolist() == is_applied[is_asked].tolist()
    store.close()


def test_reading_through_a_damaged_file_raises_instead_of_stopping_short(tmp_path):
    store = Store(tmp_path)
    store.write(Entries([b"key %05d" % number for number in range(5000)], [bytes(200)] * 5000))
    store.close()
    (path,) = tmp_path.glob("*.sst")
    with path.open("r+b") as file:
        file.seek(path.stat().st_size // 2)
        file.write(b"x" * 50)

    with pytest.raises(DamagedStoreError):
        list(Store(tmp_path).items(b""))
