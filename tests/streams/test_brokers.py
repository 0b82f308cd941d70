"""A cluster of three, as in production: partitions have different leaders, and those change."""

from contextlib import ExitStack, closing

import pytest

from linkstream.streams import broker as kafka
from tests.cluster import Cluster, eventually
from tests.compare import assert_edges_equal_backfill
from tests.histories import simulated
from tests.models import random_model

COPIED = ("offsets.topic.replication.factor", "transaction.state.log.replication.factor")


@pytest.mark.slow
@pytest.mark.usefixtures("broker")
def test_a_worker_follows_its_partitions_to_new_leaders(tmp_path):
    pass
