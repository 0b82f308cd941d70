from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from linkstream.engine.cores import Cores
from linkstream.offline import backfill, timeline
from linkstream.offline.replay import Replay
from linkstream.offline.timeline import Timeline
from linkstream.schemas import files
from linkstream.schemas.errors import LinkstreamError
from linkstream.schemas.events import in_order
from linkstream.schemas.records import EDGE_RECORD, FEATURE_TOPICS
from linkstream.schemas.settings import Settings
from linkstream.schemas.times import DAY, HOUR
from tests import oracle
from tests.compare import assert_same_edges, assert_same_node, assert_same_nodes, node_records
from tests.engine.harness import MODEL, SCHEDULE
from tests.histories import START, event, frame, histories


@given(events=histories, piece=st.integers(1, 40), stretch=st.integers(1, 40), lanes=st.integers(1, 3))
@settings(max_examples=25)
def test_any_pieces_stretches_and_cores_give_the_oracles_records(tmp_path_factory, events, piece, stretch, lanes):
    scratch = tmp_path_factory.mktemp("scratch")
    with pytest.MonkeyPatch.context() as patch, ThreadPoolExecutor(lanes) as pool:
        patch.setattr(timeline, "SAMPLED", 2)
        patch.setattr(backfill, "EVENTS_PER_CHUNK", stretch)
        patch.setattr(backfill, "all_cores", lambda: nullcontext(Cores(lanes, pool.map)))
        parts = list(backfill.backfill(MODEL, Timeline(events.iter_slices(piece), scratch), Settings()))
    edges, _, links = (pl.concat(part for name, part in parts if name == topic) for topic in FEATURE_TOPICS)

    assert_same_edges(
        edges.with_columns(pl.col("ts").dt.epoch("ms")).select(*EDGE_RECORD), oracle.edge_records(MODEL, events)
    )
    refresh = Replay(MODEL, in_order(events)).as_of(SCHEDULE.boundary(events["ts"].max()))
    for found, expected in zip(links.sort("type", "node").to_dicts(), node_records(refresh)[len(links) :], strict=True):
        assert_same_node(found, expected)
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
