from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from linkstream.engine.ordering import Cursor, Ordering, Progress, Report
from linkstream.schemas.columns import column
from linkstream.schemas.forgets import Forget, as_events
from linkstream.schemas.times import HOUR, MINUTE, SECOND
from tests.engine.harness import NOW, SCHEDULE, held
from tests.histories import START, event, frame


@pytest.fixture
def ordering():
    return Ordering(Cursor(), SECOND, SCHEDULE, {"in"})


def released(ordering, *progress):
    """The ids of the late and of the due events, after one report per input."""
    ordering.hear(Report({"in": len(progress)}, {f"in/{i}": each for i, each in enumerate(progress) if each}))
    release = ordering.release()
    return tuple(column(each["id"]).cast(str).to_list() for each in release[:2]) if release else ([], [])


def test_events_wait_until_every_input_has_passed_them(ordering):
    ordering.held.add(held(frame(event(5000, id="b"), event(0, id="a"))))
    far = Progress(START + HOUR, NOW)

    assert released(ordering, far, Progress(START + 1000, NOW)) == ([], [])
    assert released(ordering, far, Progress(START + 1001, NOW)) == ([], ["a"])
    assert released(ordering, far, far) == ([], ["b"])


def test_an_input_that_has_never_reported_holds_the_shard(ordering):
    ordering.held.add(held(frame(event(0, id="a"))))

    assert released(ordering, Progress(START + HOUR, NOW, NOW + HOUR), None) == ([], [])


def test_a_silent_input_lets_an_event_go_lateness_after_its_read(ordering):
    ordering.held.add(held(frame(event(0, id="a"))))
    far = Progress(START + MINUTE, NOW)

    assert released(ordering, far, Progress(drained=NOW + 999)) == ([], [])
    assert released(ordering, far, Progress(drained=NOW + 1000)) == ([], ["a"])


def test_an_event_from_the_future_makes_no_other_late(ordering):
    ordering.held.add(held(frame(event(4 * MINUTE, id="ahead"), event(0, id="b")), read=START))
    assert released(ordering, Progress(START + 4 * MINUTE, START, START + 500)) == ([], [])

    ordering.held.add(held(frame(event(-1, id="a")), read=START + 600))
    assert released(ordering, Progress(START + 4 * MINUTE, START, START + 2000)) == ([], ["a", "b"])


def test_only_an_event_whose_place_has_passed_is_late(ordering):
    quiet = Progress(START, NOW, NOW + HOUR)
    ordering.held.add(held(frame(event(0, id="m"))))
    released(ordering, quiet)

    ordering.held.add(held(frame(event(0, id="z"), event(0, id="a"), event(-1, id="y")), position=1))
    assert released(ordering, quiet) == (["y", "a"], ["z"])


def test_a_steady_flow_of_ties_does_not_hold_back_the_first(ordering):
    ordering.held.add(held(frame(event(0, id="m"))))
    ordering.held.add(held(frame(event(0, id="a"), event(0, id="z")), read=NOW + 900, position=1))

    assert released(ordering, Progress(START, NOW, NOW + 1000)) == ([], ["a", "m"])


def test_a_shard_with_no_events_still_reaches_the_boundary(ordering):
    released(ordering, Progress(START + 90 * MINUTE, NOW, NOW + 1000))

    assert ordering.cursor.time == START + HOUR


def test_a_topic_that_is_no_longer_an_input_holds_nothing():
    cursor = Cursor(inputs={"renamed/0": Progress()})
    ordering = Ordering(cursor, SECOND, SCHEDULE, {"in"})
    ordering.held.add(held(frame(event(0, id="a"))))
    ordering.hear(Report({"renamed": 1}, {"renamed/0": Progress()}))

    assert released(ordering, Progress(START, NOW, NOW + HOUR)) == ([], ["a"])


def test_a_forget_from_further_on_waits_for_the_events(ordering):
    ordering.held.add(held(as_events([Forget(START + HOUR, "account", "a")])))
    released(ordering, Progress(START, NOW, NOW + HOUR))

    assert (ordering.cursor.time, len(ordering.held)) == (START, 1)


def test_a_large_tie_is_released_in_parts_and_none_of_it_is_late(ordering, monkeypatch):
    monkeypatch.setattr("linkstream.engine.ordering.LARGEST_RELEASE", 2)
    ordering.held.add(held(frame(*[event(0)] * 3, *(event(0, id=name) for name in "abc"))))
    parts = [released(ordering, Progress(START, NOW, NOW + HOUR)) for _ in range(3)]

    assert parts == [([], [None] * 3), ([], ["a", "b"]), ([], ["c"])]


@given(times=st.lists(st.integers(0, 5), min_size=1, max_size=20), largest=st.integers(1, 4))
def test_releases_in_parts_give_each_event_once_and_in_order(times, largest):
    ordering, parts = Ordering(Cursor(), SECOND, SCHEDULE, {"in"}), []
    ordering.held.add(held(frame(*map(event, times))))
    with patch("linkstream.engine.ordering.LARGEST_RELEASE", largest):
        while release := ordering.release(complete_until=START + 5):
            assert not release.late
            parts.extend(release.due["ts"])

    assert parts == sorted(START + ts for ts in times)
