import asyncio
import shutil
from math import inf

import polars as pl
import pytest

from linkstream.schemas.times import DAY
from linkstream.streams import metrics
from linkstream.streams.publish import publish
from tests.cluster import eventually
from tests.histories import START, event, frame
from tests.models import random_model


def value(name, **labels):
    return metrics.REGISTRY.get_sample_value(f"linkstream_{name}", labels)


def test_counters_exist_before_anything_is_counted():
    metrics.begin("stream", "f00d", DAY)
    assert value("dead_letters_total", reason="unknown_schema") == 0
    assert value("task_restarts_total", stage="route") == 0


def test_a_shards_delays_are_shown_until_it_moves_away():
    metrics.shard_times(7, now=START + 9000, time=START + 5000, refreshed=START, heard_from_refresh=START + 8000)
    names = ("watermark_delay_seconds", "refresh_age_seconds", "refresh_silence_seconds")
    assert [value(name, shard="7") for name in names] == [4, 5, 1]
    metrics.shard_times(7, now=START, time=START, refreshed=0, heard_from_refresh=START)
    assert value("refresh_age_seconds", shard="7") == inf
    metrics.forget_tasks()
    assert [value(name, shard="7") for name in names] == [None] * 3


@pytest.mark.slow
def test_predictions_made_before_a_lost_disk_are_checked_after_it(cluster):
    cluster.use(random_model(horizon=10 * DAY))
    first = frame(*(event(n * DAY // 10, f"a{n}", f"b{n}") for n in range(20)))
    answers = [event(5 * DAY + n * DAY // 10, f"b{n}", f"a{n}") for n in range(5)]
    later = frame(*answers, *(event(13 * DAY, f"c{n}") for n in range(20)))
    asyncio.run(publish(cluster.settings, ["transfer"], [first]))
    worker = cluster.start("stream")
    predicted = pl.DataFrame(cluster.values("edge-probabilities", len(first)))["probability"].sum()
    worker.signal_all()
    shutil.rmtree(cluster.folder / cluster.settings.state_dir)

    asyncio.run(publish(cluster.settings, ["transfer"], [later]))
    worker = cluster.start("stream")

    eventually(lambda: worker.metric("matured_events_total") == len(first))
    assert worker.metric("realised_repeats_total") == len(answers)
    assert worker.metric("predicted_repeats_total") == pytest.approx(predicted)
