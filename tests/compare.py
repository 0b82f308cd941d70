"""Checks published records against a backfill, with none of the product's own comparison code."""

import json
from collections import Counter, defaultdict

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from linkstream.offline.replay import Replay
from linkstream.schemas.events import in_order
from linkstream.schemas.records import EDGE_RECORD

TOLERANCE = 1e-4


def assert_same_edges(published, expected):
    """`published` is a frame, or a list of decoded records."""
    order = ["ts", "relation", "id", "src", "dst", "count"]
    found = published if isinstance(published, pl.DataFrame) else pl.DataFrame(published, EDGE_RECORD)
    expected = expected.select(EDGE_RECORD.names()).cast(EDGE_RECORD)
    assert_frame_equal(found.sort(order), expected.sort(order), abs_tol=TOLERANCE, rel_tol=1e-9)


def assert_same_node(found, expected):
    assert [found[name] for name in ("node", "type", "model")] == [expected[name] for name in ("node", "type", "model")]
    if "embedding" in expected:
        np.testing.assert_allclose(found["embedding"], expected["embedding"], atol=TOLERANCE)
        assert found.get("score", -1) == pytest.approx(expected.get("score", -1), abs=TOLERANCE)
        assert found["counters"] == pytest.approx(expected["counters"], rel=TOLERANCE, abs=TOLERANCE)
        return
    for known in (True, False):
        ours, theirs = (
            {
                (link["relation"], link["type"], link["node"]): link["probability"]
                for link in links
                if link["known"] == known
            }
            for links in (found["links"], expected["links"])
        )
        assert sorted(ours.values()) == pytest.approx(sorted(theirs.values()), abs=TOLERANCE)
        for link, probability in ours.items():  # near-ties at the cut may swap
            assert probability == pytest.approx(theirs.get(link, min(theirs.values())), abs=TOLERANCE)


def node_records(refresh):
    live = np.flatnonzero(refresh.snapshot.live)
    return [
        row
        for records in (refresh.embeddings(live), refresh.links(live))
        for row in records.sort("type", "node").to_dicts()
    ]


def assert_same_nodes(found, expected):
    for ours, theirs in zip(node_records(found), node_records(expected), strict=True):
        assert_same_node(ours, theirs)


def assert_edges_equal_backfill(cluster, events):
    expected = pl.concat(Replay(cluster.model, in_order(events)).records())
    assert_same_edges(cluster.values("edge-probabilities", len(expected)), expected)


def assert_equals_backfill(cluster, events):
    """Every record on the three feature topics, each node record at its own `as_of`. Returns how many were checked."""
    replay, edges, by_time = Replay(cluster.model, events), [], defaultdict(list)
    topics = {suffix: cluster.read(suffix) for suffix in ("node-embeddings", "link-scores")}
    for suffix, records in topics.items():
        values = [(record.key, json.loads(record.value)) for record in records if record.value]
        assert max(Counter((key, value["as_of"]) for key, value in values).values()) == 1, "a record was repeated"
        for key, value in values:
            by_time[value["as_of"]].append((suffix, key, value))
    for as_of, published in sorted(by_time.items()):
        edges += replay.records(as_of)
        refresh = replay.as_of(as_of)
        for suffix in topics:
            own = [(key, value) for topic, key, value in published if topic == suffix]
            expected = refresh.records(suffix, replay.tracks.nodes.locate([key for key, _ in own]))
            for (_, value), row in zip(own, expected.iter_rows(named=True), strict=True):
                assert_same_node(value, row)
    nodes = np.flatnonzero(refresh.snapshot.live)
    live = dict(zip(replay.tracks.nodes.keys(nodes), refresh.snapshot.node_last[nodes], strict=True))
    for records in topics.values():
        latest = {record.key: record.value for record in records}
        assert {key for key, value in latest.items() if value} == set(live)
        for key, last_event in live.items():
            assert json.loads(latest[key])["as_of"] > max(last_event, as_of - cluster.settings.refresh.max_age)
    expected = pl.concat([*edges, *replay.records()])
    assert_same_edges(cluster.values("edge-probabilities", len(expected)), expected)
    return len(expected) + sum(map(len, by_time.values()))
