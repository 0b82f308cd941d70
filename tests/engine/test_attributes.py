import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import linkstream
from linkstream.engine.attributes import attribute_inputs
from linkstream.offline.replay import Replay
from linkstream.schemas.attributes import frame_attributes
from linkstream.schemas.errors import LinkstreamError
from linkstream.schemas.events import ORDER, in_order
from linkstream.schemas.forgets import Forget, as_events
from linkstream.schemas.settings import Settings
from linkstream.schemas.times import DAY, HOUR
from linkstream.state.keys import ATTRIBUTE
from linkstream.training.pairs import snapshots
from linkstream.training.train import read_history
from tests.compare import assert_same_edges, assert_same_node
from tests.engine.harness import Pipeline
from tests.histories import START, event, frame, histories
from tests.models import random_model
from tests.nodes import SETTINGS, attributes, node_model

MODEL = node_model(window=10 * DAY)
record = st.fixed_dictionaries(
    {
        "ts": st.builds(
            lambda day, hour: day * DAY + hour * HOUR, st.sampled_from([-400, 0, 2, 25]), st.integers(0, 2)
        ),
        "node": st.sampled_from(["7", "007", "a", "é:x", "stranger"]),
        "type": st.sampled_from([None, "merchant"]),
        "age": st.sampled_from([None, 20.0, 1e77]),
        "segment": st.sampled_from([None, "retail", "unheard of"]),
    }
)


def records(refresh):
    found = refresh.embeddings(np.flatnonzero(refresh.snapshot.live))
    return {(each["type"], each["node"]): each for each in found.to_dicts()}


def inputs(tracks, node):
    return attribute_inputs(tracks, tracks.nodes.locate([f"account:{node}".encode()]))[0].tolist()


def stored(pipeline):
    return [key for key in pipeline.stored_keys() if key.startswith(ATTRIBUTE)]


@settings(max_examples=15)
@given(histories, st.lists(record, min_size=1, max_size=12), st.integers(1, 3), st.integers(5, 40), st.booleans())
def test_shards_restarts_and_eviction_give_the_records_of_a_backfill(
    tmp_path_factory, events, given, shards, size, forget
):
    forgets = as_events([Forget(START + 2 * DAY + HOUR, "account", "7")] * forget)
    events = pl.concat([events, attributes(*given), forgets, frame(event(26 * DAY, "a", "7"), event(27 * DAY))])
    with Pipeline(MODEL, shards, tmp_path_factory.mktemp("state"), cache_bytes=1) as pipeline:
        parts = list(events.sort(ORDER).iter_slices(size))
        for part in parts:
            pipeline.send(part, then_silence=part is parts[-1])
            pipeline.restart()
        live = records(pipeline.last_refresh())
    replay = Replay(MODEL, in_order(events))
    edges = pl.concat(replay.records(START + 27 * DAY))
    expected = records(replay.as_of(START + 27 * DAY))
    assert live.keys() == expected.keys()
    for key, each in expected.items():
        assert_same_node(live[key], each)
    assert_same_edges(pipeline.records, pl.concat([edges, *replay.records()]))


def test_a_record_holds_from_its_own_time_and_replaces_the_last_one():
    given = attributes(
        {"ts": -900 * DAY, "node": "a", "age": 29, "segment": "private", "products": ["loan", "x", "y", "card"]},
        {"ts": DAY, "node": "a", "segment": "unheard of"},
    )
    replay = Replay(MODEL, in_order(pl.concat([frame(event(0)), given])))
    replay.advance(START + DAY)
    assert inputs(replay.tracks, "a") == [-1, 1, 0, 2, 0, 1, 1, 1]
    assert inputs(replay.tracks, "b") == [0] * 8
    replay.advance(START + DAY + 1)
    assert inputs(replay.tracks, "a") == [0, 0, 0, 0, 2, 0, 0, 0]


def test_attributes_reach_the_node_and_its_neighbours_and_make_no_node_or_edge_record():
    events, given = frame(event(0), event(1, "c", "d")), [{"ts": 0, "node": name, "age": 80} for name in ("a", "idle")]
    plain, replay = Replay(MODEL, events), Replay(MODEL, in_order(pl.concat([events, attributes(*given)])))
    assert pl.concat(replay.records()).equals(pl.concat(plain.records()))
    before, after = (records(each.as_of(START + HOUR)) for each in (plain, replay))
    for field in ("embedding", "score"):
        assert {key[1] for key in after if after[key][field] != before[key][field]} == {"a", "b"}


def test_training_reads_the_attributes_that_serving_would():
    given = attributes(*({"ts": day * DAY, "node": "a", "age": age} for day, age in enumerate((18, 40, 90, 50))))
    events = in_order(pl.concat([frame(event(0), event(2 * DAY)), given]))
    history, cutoffs = read_history(events, SETTINGS, DAY, None), [START + 1, START + DAY, START + DAY + 1]
    assert history.spec.numbers == {"age": (18, 40, 90)}
    model, node = random_model.__wrapped__(numbers=history.spec.numbers, words=history.spec.words), np.array([0])
    history.spec, replay = model.spec, Replay(model, events)
    for snapshot, age in zip(snapshots(history, model, cutoffs), (-2, -2, 0), strict=True):
        assert inputs(snapshot.adjacency.tracks, "a")[0] == age
        assert snapshot.node_inputs(node)[1].equal(replay.as_of(snapshot.at).snapshot.node_inputs(node)[1])


def test_a_late_record_is_applied_however_old_unless_a_newer_one_is_stored(tmp_path):
    with Pipeline(MODEL, 2, tmp_path) as pipeline:
        pipeline.send(pl.concat([attributes({"ts": 0, "node": "a", "age": 90}), frame(event(30 * DAY))]), True)
        pipeline.restart()
        pipeline.send(attributes(*({"ts": -DAY, "node": node, "age": 18} for node in "ab")), True)
        pipeline.send(frame(event(31 * DAY)), True)
        tracks = pipeline.last_refresh().snapshot.adjacency.tracks
    assert [inputs(tracks, node)[0] for node in "ab"] == [2, -2]
    assert (pipeline.too_late, len(pipeline.records)) == ([], 2)


def test_each_record_is_stored_in_one_shard_until_its_node_is_forgotten(tmp_path):
    with Pipeline(MODEL, 3, tmp_path) as pipeline:
        pipeline.send(attributes(*({"ts": 0, "node": node, "age": 90} for node in "ab")), True)
        for day in (20, 40, 60):  # past several sweeps
            pipeline.send(frame(event(day * DAY)), True)
        assert sorted(stored(pipeline)) == [b"\x03account:a", b"\x03account:b"]
        pipeline.send(pl.concat([as_events([Forget(START + 61 * DAY, "account", "a")]), frame(event(62 * DAY))]), True)
        assert stored(pipeline) == [b"\x03account:b"]
        assert inputs(pipeline.last_refresh().snapshot.adjacency.tracks, "a") == [0] * 8


def test_a_model_and_inputs_that_disagree_about_attributes_are_refused():
    with pytest.raises(LinkstreamError, match="got attributes"):
        Replay(random_model(), attributes({"ts": 0, "node": "a"}))
    fewer = frame_attributes(
        pl.DataFrame({"ts": START, "node": "a", "age": 3}), Settings(attributes={"numbers": ["age"]})
    )
    with pytest.raises(LinkstreamError, match="the model reads the attribute 'products'"):
        Replay(MODEL, fewer)
    events, declared = frame(event(0)), Settings(attributes={"numbers": ["age"]})
    with pytest.raises(LinkstreamError, match="Add attributes=PATH"):
        linkstream.score(MODEL, {"transfer": events}, events, at="2024-01-01")
    given = {"transfer": events, "attributes": pl.DataFrame(schema=dict.fromkeys(["ts", "node", "age"], pl.String))}
    assert linkstream.score(MODEL, given, events, at="2024-01-01", settings=declared)["probability"][0] > 0
