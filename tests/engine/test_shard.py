import numpy as np
import polars as pl
import pytest

from linkstream.engine import shard
from linkstream.offline.replay import Replay
from linkstream.schemas.events import in_order
from linkstream.schemas.forgets import Forget, as_events
from linkstream.schemas.times import DAY, HOUR
from tests.compare import assert_same_edges, assert_same_nodes, node_records
from tests.engine.harness import MODEL, SCHEDULE, Pipeline, backfilled
from tests.histories import START, event, frame


@pytest.fixture
def pipeline(tmp_path):
    with Pipeline(MODEL, 3, tmp_path, cache_bytes=1) as pipeline:
        yield pipeline


def test_a_late_event_is_applied_once_at_the_shards_time(pipeline):
    late = frame(event(HOUR, id="late"))
    for events in (frame(event(0, id="1"), event(DAY, id="2")), late, late):
        pipeline.send(events, then_silence=True)
        pipeline.restart()

    assert pipeline.records.select("id", "ts", "late", "count", "seconds_since_last").rows() == [
        ("1", START, False, 1, None),
        ("2", START + DAY, False, 2, 86_400),
        ("late", START + HOUR, True, 3, 0),
    ]


def test_resent_events_are_dropped_unless_they_have_no_id(pipeline):
    events = frame(event(0, id="1"), event(1), event(2, id="2"), event(2, dst="c", id="2"))
    pipeline.send(events, then_silence=True)
    pipeline.send(events.with_columns(amount=99.0), then_silence=True)

    assert sorted(pipeline.records["id"].fill_null("none")) == ["1", "2", "2", "none", "none"]
    assert sum(each.totals.duplicates for each in pipeline.shards) == 3


def test_an_event_beyond_the_dedupe_window_is_handed_back_once(pipeline):
    pipeline.send(frame(event(8 * DAY, id="new")), then_silence=True)
    pipeline.send(frame(event(DAY - 1, id="too old"), event(DAY, id="just in time")), then_silence=True)

    assert [event["id"] for event in pipeline.too_late] == ["too old"]
    assert pipeline.records["id"].to_list() == ["new", "just in time"]


def test_stored_state_levels_off_after_one_window(pipeline):
    sizes = []
    for day in range(45):
        pipeline.send(frame(*(event(day * DAY, f"{day}-{i}", "hub", id=f"{day}-{i}") for i in range(10))), True)
        sizes.append(len(pipeline.stored_keys()))

    assert max(sizes[30:]) <= max(sizes[10:20]) < 1.4 * sizes[9]


def test_a_forgotten_node_leaves_no_key_and_no_link(pipeline):
    before = frame(*(event(i, "a", other) for i, other in enumerate(["b", "c", "gone"])), event(5, "gone", "c"))
    events = pl.concat([before, as_events([Forget(START + HOUR, "account", "gone")]), frame(event(2 * HOUR, "b", "c"))])
    pipeline.send(before, then_silence=True)
    pipeline.send(events[len(before) :], then_silence=True)
    refresh = pipeline.last_refresh()

    assert [key for key in pipeline.stored_keys() if b"gone" in key] == [b"account:gone"]  # blank, until its tombstone
    assert "gone" not in str(node_records(refresh))
    assert {link["node"] for link in node_records(refresh)[3]["links"] if link["known"]} == {"b", "c"}
    replay = Replay(MODEL, in_order(events))
    replay.as_of(START + HOUR)
    assert_same_nodes(refresh, replay.as_of(START + 2 * HOUR))
    assert_same_edges(pipeline.records, backfilled(events))


def test_an_idle_node_is_due_once_per_max_age_and_once_more_on_expiry():
    replay, due = Replay(MODEL, frame(event(0))), []
    for hour in range(1, 12 * 24):
        refresh = replay.as_of(START + hour * HOUR)
        if 0 in refresh.due(SCHEDULE, START + (hour - 1) * HOUR):
            due.append((hour, bool(refresh.snapshot.live[0])))

    hours = [hour for hour, live in due if live]
    assert (hours[0], due[-1]) == (1, (240, False))
    assert len(hours) in (2, 3)
    assert np.diff([*hours, 240]).max() <= 7 * 24


def test_a_sweep_spares_a_row_whose_stored_copy_alone_has_expired(tmp_path, monkeypatch):
    monkeypatch.setattr(shard, "SWEPT_PER_STEP", 0)  # a round then lasts many steps, and reaches z last
    first = frame(*(event(0, f"n{i}", f"n{i}") for i in range(8)), event(0, "z", "zz"))
    later = [frame(event(10 * DAY + hour * HOUR, *(("z", "zz") if hour == 2 else "ab"))) for hour in range(40)]
    with Pipeline(MODEL, 1, tmp_path) as pipeline:
        for events in (first, *later):
            pipeline.send(events, then_silence=True)

        assert not [key for key in pipeline.stored_keys() if key.startswith(b"account:n")]
        replay = Replay(MODEL, pl.concat([first, *later]))
        assert_same_nodes(pipeline.last_refresh(), replay.as_of(later[-1]["ts"][0]))
