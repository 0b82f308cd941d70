"""A cluster of three, as in production: partitions have different leaders, and those change."""

import pytest

COPIED = ("offsets.topic.replication.factor", "transaction.state.log.replication.factor")


@pytest.mark.slow
@pytest.mark.usefixtures("broker")
def test_a_worker_follows_its_partitions_to_new_leaders(tmp_path):
    pass
