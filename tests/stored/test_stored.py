"""What a released version stored must open whole, and go on to the same records."""

import shutil
from pathlib import Path

import msgspec
import numpy as np
import polars as pl
import pytest

from linkstream.encoders.model import Model
from linkstream.engine.follower import Follower
from linkstream.engine.ordering import Ordering
from linkstream.engine.packed_events import PackedEvents
from linkstream.engine.predictor import Predictor
from linkstream.engine.refresh import Graph
from linkstream.engine.shard import Shard
from linkstream.engine.update import edge_records
from linkstream.schemas.columns import Entries
from linkstream.schemas.events import ORDER, in_order
from linkstream.schemas.times import DAY, HOUR, SECOND
from linkstream.state.cache import Cache
from linkstream.state.store import Store
from linkstream.state.tracks import Tracks
from linkstream.streams import shuffle
from linkstream.streams.checkpoints import REFRESH, STAMP, RefreshCheckpoint, RouteCheckpoint, Stamp
from linkstream.streams.commits import CHECKPOINT, Checkpoint
from tests.compare import assert_same_edges, assert_same_node
from tests.engine.harness import SCHEDULE, held


@pytest.fixture(params=["format-1"])
def stored(request):
    return Path(__file__).with_name(request.param)


def topic(stored, suffix):
    return pl.read_parquet(stored / "topics.parquet").filter(topic=suffix)


@pytest.mark.parametrize("source", ["rocksdb", "changelog"])
def test_a_shard_goes_on_from_its_stored_state(stored, source, tmp_path):
    if source == "rocksdb":
        shutil.copytree(stored / "rocksdb", tmp_path / "shard")
    store = Store(tmp_path / "shard")
    if source == "changelog":
        store.write(Entries(*topic(stored, "changelog")["key", "value"]))
    saved = msgspec.json.decode(store.get([CHECKPOINT])[0], type=Checkpoint)
    ordering, events = Ordering(saved.cursor, SECOND, SCHEDULE, set()), pl.read_parquet(stored / "later-events.parquet")
    ordering.held.add(held(events, position=saved.read_to))
    model = Model.load(stored / "model")
    shard = Shard(predictor := Predictor(model), Cache(model.spec, store, 1 << 20), saved.totals, SCHEDULE, 7 * DAY)

    step = shard.step(ordering.release(events["ts"][-1]))
    predictor.answer()

    assert_same_edges(edge_records(model, step.applied), pl.read_parquet(stored / "later-records.parquet"))
    assert (shard.totals.events, shard.totals.duplicates) == (300, 3)


def test_refresh_goes_on_from_a_stored_changelog_and_checkpoint(stored):
    model, changelog = Model.load(stored / "model"), topic(stored, "changelog")
    checkpoints = dict(topic(stored, "checkpoints").select("key", "value").rows())
    boundary = msgspec.json.decode(checkpoints.pop(REFRESH), type=RefreshCheckpoint).whole
    follower = Follower(Tracks(model.spec), 1, HOUR, boundary)
    follower.add(0, changelog["key"], changelog["value"], np.zeros(len(changelog)))

    refresh = Graph(model, follower.tracks, "cpu").as_of(follower.advance(0).boundary)

    found = refresh.embeddings(np.flatnonzero(refresh.snapshot.live)).sort("type", "node").to_dicts()
    for ours, theirs in zip(
        found, pl.read_parquet(stored / "embeddings.parquet").sort("type", "node").to_dicts(), strict=True
    ):
        assert_same_node(ours | {"counters": {name: ours["counters"][name] for name in theirs["counters"]}}, theirs)
    assert msgspec.json.decode(checkpoints.pop(STAMP), type=Stamp).model == model.fingerprint
    assert sum(msgspec.json.decode(value, type=RouteCheckpoint).offset for value in checkpoints.values()) >= 250


def test_a_stored_shuffle_still_decodes(stored):
    decoded = [shuffle.decode(*record) for record in topic(stored, "shuffle")["offset", "key", "value"].rows()]
    events = PackedEvents.joined([each for each in decoded if isinstance(each, PackedEvents)]).frame(*ORDER, "raw")

    assert (len(events), len(decoded[-1].inputs)) == (250, 3)
    assert all(msgspec.json.decode(event["raw"])["dst"] == event["dst"] for event in events.to_dicts())
    assert in_order(events.drop("raw")).tail(3).equals(pl.read_parquet(stored / "later-events.parquet").head(3))
