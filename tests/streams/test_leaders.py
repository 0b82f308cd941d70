"""Three brokers, as in production: partitions have different leaders, and those change."""

import re
from contextlib import ExitStack, closing, suppress

import pytest
from kafka.errors import KafkaError

from linkstream.streams import broker as kafka
from tests.cluster import Cluster, eventually
from tests.compare import assert_equals_backfill
from tests.histories import simulated
from tests.models import random_model


def three_brokers(stack, folder):
    """The port of the first, which is the controller too, and the processes of the others."""
    first, controller = kafka.free_port(), f"127.0.0.1:{kafka.free_port()}"
    shared = {f"{topic}.replication.factor": 3 for topic in ("offsets.topic", "transaction.state.log")}
    shared |= {"controller.quorum.voters": f"1@{controller}"}
    listeners = f"PLAINTEXT://127.0.0.1:{first},CONTROLLER://{controller}"
    stack.enter_context(kafka.running(first, folder / "1", shared | {"listeners": listeners}))
    (cluster_id,) = re.findall(r"cluster\.id=.*", (folder / "1/data/meta.properties").read_text())
    others = []
    for node in (2, 3):
        port, home = kafka.free_port(), folder / str(node)
        (home / "data").mkdir(parents=True)
        (home / "data/meta.properties").write_text(f"version=1\nnode.id={node}\n{cluster_id}\n")
        own = {"node.id": node, "process.roles": "broker", "listeners": f"PLAINTEXT://127.0.0.1:{port}"}
        others.append(stack.enter_context(kafka.running(port, home, shared | own)))
    return first, others


def leaders(cluster):
    with suppress(KafkaError), closing(cluster.admin()) as admin:  # it may ask the broker that has gone
        return {partition["leader_id"] for partition in admin.describe_topics(["three.shuffle"])[0]["partitions"]}
    return None


@pytest.mark.slow
@pytest.mark.usefixtures("broker")
@pytest.mark.parametrize("ending", ["terminate", "kill"])
def test_workers_follow_their_partitions_when_a_broker_goes(tmp_path, ending):
    events = simulated(20_000, 300, 100)
    with ExitStack() as stack:
        port, others = three_brokers(stack, tmp_path)
        cluster = stack.enter_context(Cluster(f"127.0.0.1:{port}", tmp_path, "three", random_model()))
        with closing(cluster.admin()) as admin:
            eventually(lambda: sum(not each["is_fenced"] for each in admin.describe_cluster()["brokers"]) == 3)
        worker = cluster.start().ready()
        cluster.publish(events[:10_000])
        cluster.values("edge-probabilities", 10_000)
        assert leaders(cluster) == {1, 2, 3}

        getattr(others[0], ending)()
        eventually(lambda: leaders(cluster) == {1, 3})
        cluster.publish(events[10_000:])
        cluster.wait_for_refresh(worker, events)
        assert_equals_backfill(cluster, events)
