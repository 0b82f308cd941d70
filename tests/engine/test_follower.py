import msgspec
import numpy as np
import pytest

from linkstream.engine.follower import Follower
from linkstream.engine.schedule import Schedule
from linkstream.engine.shard import BARRIER, Barrier
from linkstream.schemas.columns import column
from linkstream.state.tracks import Tracks
from tests.models import random_model


@pytest.fixture
def follower():
    return Follower(Tracks(random_model().spec), shards=2, every=10, target=10)


def write(follower, shard, node, after, boundary, written=100):
    values = [bytes(follower.tracks.nodes.row_bytes), msgspec.json.encode(Barrier(after, boundary, 0))]
    follower.add(shard, column([node, BARRIER]), column(values), np.full(2, written))


def test_no_shard_is_read_past_the_boundary_in_hand(follower):
    write(follower, 0, b"account:a", 5, 10)
    write(follower, 0, b"account:later", 15, 20)
    assert follower.advance(0) is None

    write(follower, 1, b"account:b", 5, 20)
    assert follower.advance(0).boundary == 10
    assert follower.tracks.nodes.keys().to_list() == [b"account:a", b"account:b"]


def test_a_boundary_that_one_shard_skipped_is_given_up(follower):
    write(follower, 0, b"account:a", 5, 10)
    write(follower, 0, b"account:b", 25, 30)
    write(follower, 1, b"account:c", 22, 30)

    assert follower.advance(0).boundary == 30


def test_a_barrier_that_compaction_may_have_reached_is_not_trusted(follower):
    write(follower, 0, b"account:a", 5, 10, written=49)
    write(follower, 1, b"account:b", 5, 10)

    assert follower.advance(trusted_from=50) is None


def test_shards_that_cut_a_backlog_differently_share_round_boundaries():
    schedule = Schedule(1, 1)
    one, other = ({b for t in range(0, 1000, size) for b in schedule.barriers(t, t + size)} for size in (37, 50))

    assert one & other >= set(range(64, 1000, 64))
