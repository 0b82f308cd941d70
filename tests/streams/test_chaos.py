"""Promise 1: no record lost, repeated or changed, as an independent reader sees it."""

import os

import pytest

from linkstream.schemas.events import in_order
from linkstream.schemas.times import DAY
from tests.compare import assert_equals_backfill
from tests.histories import simulated
from tests.models import random_model
from tests.streams.chaos import Chaos

SHORT_FORM = [
    "kill -9 in update before committing",
    "kill_in_a_backlog",
    "kill -9 in route after committing",
    "kill -9 in refresh before committing",
    "scale",
    "restart_broker",
    "scale",
    "pause",
    "corrupt_disk",
]


def survive(chaos, events, faults):
    for name in faults:
        chaos.inflict(name)
    while chaos.feed():
        pass
    chaos.cluster.wait_for_refresh(chaos.refresher, events)
    checked = assert_equals_backfill(chaos.cluster, in_order(events))
    assert chaos.cluster.read("dead-letters") == []
    assert [worker.log for worker in chaos.cluster.workers if "ERROR linkstream:" in worker.log.read_text()] == []
    print(f"{len(faults)} faults, {len(events):,} events, {checked:,} records equal to the backfill")


@pytest.mark.usefixtures("broker")
def test_a_few_faults_change_no_record(tmp_path):
    events = simulated(40_000, 300, 100)
    with Chaos(tmp_path, random_model(window=30 * DAY), events, len(SHORT_FORM), seed=0) as chaos:
        survive(chaos, events, SHORT_FORM)


@pytest.mark.slow
@pytest.mark.usefixtures("broker")
def test_fifty_random_faults_over_a_million_events_change_no_record(tmp_path):
    seed = int(os.environ.get("CHAOS_SEED", 0))
    events = simulated(1_000_000, 4000, 400, seed)
    with Chaos(tmp_path, random_model(window=120 * DAY), events, 50, seed) as chaos:
        faults = [*chaos.faults(), *chaos.random.choices([*chaos.faults(), *["scale", "restart_broker"] * 2], k=50)][
            :50
        ]
        chaos.random.shuffle(faults)
        survive(chaos, events, faults)
