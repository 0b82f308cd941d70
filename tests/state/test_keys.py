from hypothesis import given
from hypothesis import strategies as st
from kafka.partitioner import murmur2

from linkstream.state.keys import fingerprints, partition_of


@given(st.lists(st.binary(max_size=20)), st.integers(1, 50))
def test_keys_land_where_kafkas_own_partitioner_puts_them(keys, partitions):
    assert partition_of(keys, partitions).tolist() == [(murmur2(key) & 0x7FFFFFFF) % partitions for key in keys]


def test_fingerprints_never_change():
    published_fnv1a = {b"": 0xCBF29CE484222325, b"a": 0xAF63DC4C8601EC8C, b"foobar": 0x85944171F73967E8}

    assert fingerprints(list(published_fnv1a)).tolist() == [(h ^ h >> 32) >> 1 for h in published_fnv1a.values()]
