"""Promise 2: the same features whatever the batches, shards, cache size or restarts. Promise 3: no look-ahead."""

from itertools import pairwise

import numpy as np
import polars as pl
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from linkstream.offline.replay import Replay
from linkstream.schemas.events import in_order
from linkstream.schemas.times import DAY, HOUR
from tests import oracle
from tests.compare import assert_same_edges, assert_same_nodes, node_records
from tests.engine.harness import MODEL, SCHEDULE, Pipeline, backfilled
from tests.histories import START, event, frame, histories, simulated
from tests.models import random_model


@given(histories)
@settings(max_examples=40)
def test_backfill_matches_the_oracle(events):
    assert_same_edges(backfilled(events), oracle.edge_records(MODEL, events))


@given(events=histories, shards=st.integers(1, 4), cache=st.sampled_from([1, 3000, 1 << 30]), data=st.data())
@settings(max_examples=40)
def test_shards_match_the_oracle_for_any_batches_and_restarts(tmp_path_factory, events, shards, cache, data):
    events = events.sort("ts", maintain_order=True)
    cuts = sorted(data.draw(st.sets(st.integers(0, len(events) - 1), max_size=6)) | {0, len(events)})
    with Pipeline(MODEL, shards, tmp_path_factory.mktemp("state"), cache) as pipeline:
        for start, end in pairwise(cuts):
            pipeline.send(events[start:end], then_silence=end == len(events))
            if data.draw(st.booleans()):
                pipeline.restart()

        assert_same_edges(pipeline.records, oracle.edge_records(MODEL, events))
        assert sum(shard.totals.duplicates for shard in pipeline.shards) == len(events) - len(pipeline.records)
        boundary = SCHEDULE.boundary(events["ts"].max())
        assert_same_nodes(pipeline.last_refresh(), Replay(MODEL, in_order(events)).as_of(boundary))


def test_a_category_that_was_blanked_in_a_frame_counts_as_none():
    events = frame(*(event(hour * HOUR) for hour in range(4))).with_columns(category=pl.Series(["rent", "food"] * 2))
    blanked = events.with_columns(category=pl.when(pl.col("category") == "food").then("category"))
    plain = events.with_columns(category=pl.Series([None, "food"] * 2))
    assert_same_edges(*(pl.concat(Replay(MODEL, each).records()) for each in (blanked, plain)))


@given(histories, histories)
@settings(max_examples=15)
def test_later_events_change_no_earlier_record(past, future):
    cut = START + 9 * DAY
    past = pl.concat([frame(event(0)), past.filter(pl.col("ts") < cut)])
    both = pl.concat([past, future.filter(pl.col("ts") >= cut)])

    assert_same_edges(backfilled(both).filter(pl.col("ts") < cut), backfilled(past))
    assert_same_nodes(Replay(MODEL, in_order(both)).as_of(cut), Replay(MODEL, in_order(past)).as_of(cut))


def test_lists_kept_up_day_by_day_equal_lists_built_at_once():
    events = in_order(simulated(4000, 60, 30))
    daily, end = Replay(MODEL, events), events["ts"][-1]
    for at in range(events["ts"][0], end, DAY):
        daily.as_of(at)

    assert_same_nodes(daily.as_of(end), Replay(MODEL, events).as_of(end))


def test_changing_a_neighbours_neighbour_changes_an_embedding():
    def embedding_of_a(amount):
        events = frame(event(0, "a", "b"), event(1, "b", "c"), event(2, "c", "shop", relation="card", amount=amount))
        replay = Replay(MODEL, events)
        return replay.as_of(START + HOUR).inference.embed(replay.tracks.nodes.locate([b"account:a"]))

    assert np.abs(embedding_of_a(1.0) - embedding_of_a(1e6)).max() > 1e-4


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
def test_cuda_agrees_with_the_cpu():
    events = in_order(simulated(20_000, 500, 60))
    on_cuda, on_cpu = (Replay(random_model(), events, device).as_of(events["ts"][-1]) for device in ("cuda", "cpu"))

    assert on_cuda.snapshot.device.type == "cuda"
    assert_same_nodes(on_cuda, on_cpu)


def test_a_million_events_on_one_pair_give_the_exact_count():
    events = frame(event(0, amount=0.25)).select(pl.all().repeat_by(1_000_000).explode())

    assert backfilled(events).select("count", "amount_sum").row(-1) == (1_000_000, 250_000.0)


def test_one_huge_amount_spoils_no_other_edge():
    records = backfilled(
        frame(event(0, "a", "b", amount=1e77), event(1, "a", "c", amount=0.1), event(2, "a", "c", amount=0.2))
    )

    assert records["amount_sum"].to_list() == [1e77, 0.1, 0.1 + 0.2]
    assert records["probability"].is_between(0, 1).all()


def test_a_self_transfer_gets_a_record_and_makes_no_link():
    replay = Replay(MODEL, frame(event(0, "a", "a"), event(1, "a", "a")))

    assert pl.concat(replay.records())["count"].to_list() == [1, 2]
    embedding, links = node_records(replay.as_of(START + HOUR))
    assert (embedding["counters"]["count_out"], links["links"]) == (2, [])
