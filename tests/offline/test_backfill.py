import polars as pl
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from linkstream.offline import backfill, timeline
from linkstream.offline.replay import Replay
from linkstream.offline.timeline import Timeline
from linkstream.schemas import files
from linkstream.schemas.errors import LinkstreamError
from linkstream.schemas.events import in_order
from linkstream.schemas.records import EDGE_RECORD
from linkstream.schemas.settings import Settings
from linkstream.schemas.times import DAY, HOUR
from tests import oracle
from tests.compare import assert_same_edges
from tests.engine.test_one_answer import MODEL, assert_same_nodes
from tests.histories import START, event, frame, histories


@given(events=histories, piece=st.integers(1, 40), stretch=st.integers(1, 40), lanes=st.integers(1, 3))
@settings(max_examples=25)
def test_any_pieces_stretches_and_cores_give_the_oracles_records(tmp_path_factory, events, piece, stretch, lanes):
    scratch = tmp_path_factory.mktemp("scratch")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(timeline, "SAMPLED", 2)
        patch.setattr(backfill, "EVENTS_PER_CHUNK", stretch)
        patch.setattr(torch, "get_num_threads", lambda: lanes)
        parts = backfill.backfill(
            MODEL, Timeline(events.iter_slices(piece), scratch), Settings(), ["edge-probabilities"]
        )
        found = pl.concat(records for _, records in parts).with_columns(pl.col("ts").dt.epoch("ms"))

    assert_same_edges(found.select(*EDGE_RECORD), oracle.edge_records(MODEL, events))
    assert list(scratch.iterdir()) == []


def test_pruning_frees_expired_rows_and_changes_no_record():
    events = in_order(frame(*(event(day * DAY + i, f"{day}-{i}", "hub") for day in range(40) for i in range(3))))
    pruned, at = Replay(MODEL, events), START + 39 * DAY + HOUR
    for day in range(1, 40):
        pruned.as_of(START + day * DAY)
        pruned.tracks.prune(START + day * DAY)

    assert_same_nodes(pruned.as_of(at), Replay(MODEL, events).as_of(at))
    assert len(pruned.tracks.edges) <= 2 * 3 * 15


def test_a_parquet_file_read_in_pieces_is_settled_as_a_whole_and_names_its_bad_row(tmp_path, monkeypatch):
    rows = pl.DataFrame({"ts": ["03/04/2024", "03/04/2024", "25/04/2024"], "src": "a", "dst": ["b", "c", "d"]})
    rows.write_parquet(tmp_path / "good.parquet")
    rows.with_columns(pl.col("dst").replace("d", "")).write_parquet(tmp_path / "bad.parquet")
    whole = files.read_events([f"transfer={tmp_path}/good.parquet"], Settings())
    monkeypatch.setattr(files, "ROWS_PER_PIECE", 2)

    assert_frame_equal(files.read_events([f"transfer={tmp_path}/good.parquet"], Settings()), whole)
    with pytest.raises(LinkstreamError, match="row 3, field 'dst'"):
        files.read_events([f"transfer={tmp_path}/bad.parquet"], Settings())
