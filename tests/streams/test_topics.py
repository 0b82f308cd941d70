from contextlib import closing
from unittest.mock import Mock

import pytest
from kafka.admin import ConfigResource

from linkstream.schemas.errors import LinkstreamError
from linkstream.streams import topics
from linkstream.streams.topics import ensure_topics

COMPACT = {"cleanup.policy": "compact"}


@pytest.mark.parametrize(
    ("suffix", "partitions", "configs", "message"),
    [
        ("edge-probabilities", 3, COMPACT, "needs cleanup.policy=delete"),
        ("node-embeddings", 3, {"cleanup.policy": "compact,delete"}, "needs cleanup.policy=compact"),
        ("link-scores", 3, COMPACT | {"unclean.leader.election.enable": "true"}, "election.enable=false"),
        ("shuffle", 3, {}, "retention.ms=-1.*message.timestamp.type=LogAppendTime"),
        ("changelog", 3, COMPACT, r"min.compaction.lag.ms=\d+ or more"),
        ("dead-letters", 1, {}, r"max.message.bytes=\d+ or more"),
        ("changelog", 2, {}, "has 2 partitions, and these settings need 3"),
    ],
)
def test_an_existing_topic_with_harmful_settings_is_refused(cluster, suffix, partitions, configs, message):
    cluster.create(suffix, partitions, **configs)
    with pytest.raises(LinkstreamError, match=f"{cluster.name}.{suffix} .*{message}"):
        ensure_topics(cluster.settings, ["transfer"])


def test_a_harmless_difference_is_kept_and_created_topics_pass_the_check(cluster):
    cluster.create("edge-probabilities", 5, **{"retention.ms": "60000"})
    first = ensure_topics(cluster.settings, ["transfer"])
    assert ensure_topics(cluster.settings, ["transfer"]) == first
    assert first.own["edge-probabilities"].partitions == 5
    with closing(cluster.admin()) as admin:
        configs = admin.describe_configs([ConfigResource("topic", name := f"{cluster.name}.edge-probabilities")])
    assert configs["topic"][name]["retention.ms"]["value"] == "60000"


@pytest.mark.parametrize(("brokers", "copies", "in_sync"), [(1, 1, "1"), (2, 2, "1"), (3, 3, "2"), (9, 3, "2")])
def test_replication_follows_the_size_of_the_cluster(brokers, copies, in_sync):
    answers = {"list_topics": [], "describe_topics": [], "create_topics": {"topics": []}}
    answers["describe_cluster"] = {"brokers": [{}] * brokers}
    admin = Mock(**{f"{method}.return_value": answer for method, answer in answers.items()})

    topics._ensure(admin, {"new": topics.Plan(1)}, patience=1000)

    request = admin.create_topics.call_args.args[0]["new"]
    assert (request["replication_factor"], request["configs"]["min.insync.replicas"]) == (copies, in_sync)
