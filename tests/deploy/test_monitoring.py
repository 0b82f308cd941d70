import asyncio
import json
import re
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from math import isfinite
from types import SimpleNamespace

import polars as pl
import pytest

from linkstream.schemas.events import in_order
from linkstream.schemas.times import DAY
from linkstream.streams.publish import publish
from linkstream.training.train import train
from tests.cluster import eventually
from tests.deploy.prometheus import Prometheus
from tests.histories import simulated
from tests.tools import ROOT, require

EVENTS_PER_DAY, HISTORY_DAYS, DAYS_PER_SECOND = 300, 100, 2
RELATIONS = ["card", "transfer"]
# What each fault must fire, and what else may follow from it.
FAULTS = {
    "garbage": ("DeadLetters", set()),
    "no refresher": ("RefresherDown", {"RefreshBehind"}),
    "amounts in cents": ("Drift amount", {"Drift probability", "Miscalibrated"}),
}


def feed(events, run):
    """A day of events at a time, under the faults that `run` has by then."""
    for day in events.iter_slices(EVENTS_PER_DAY):
        time.sleep(1 / DAYS_PER_SECOND)
        if run.is_over:
            return
        if "garbage" in run.faults:
            day = day.with_columns(src=pl.when(pl.int_range(pl.len()) % 10 > 0).then("src").otherwise(pl.lit("")))
        yield day.with_columns(pl.col("amount") * 100) if "amounts in cents" in run.faults else day


def assert_every_panel_has_data(prometheus):
    panels = json.loads((ROOT / "deploy/grafana/dashboard.json").read_text())["panels"]
    for query in (target["expr"] for panel in panels for target in panel.get("targets", ())):
        series = prometheus.history(query.replace("$job", "linkstream").replace("$__rate_interval", "10s"))
        has_data = any(isfinite(float(value)) for each in series for _, value in each["values"])
        assert has_data != ("device_memory" in query), query


def assert_metrics_are_well_named_and_documented(worker):
    page = worker.get("/metrics")[1]
    check = subprocess.run([require("promtool"), "check", "metrics"], input=page, capture_output=True, text=True)
    assert (check.returncode, check.stderr) == (0, "")
    manual = (ROOT / "docs/monitoring.md").read_text()
    assert [name for name in re.findall(r"# TYPE linkstream_(\w+)", page) if f"`{name}`" not in manual] == []


@pytest.mark.parametrize(
    ("seconds", "stages"),
    [
        pytest.param(12, [list(FAULTS)], id="together"),
        pytest.param(30, [[fault] for fault in FAULTS], id="one by one", marks=pytest.mark.slow),
    ],
)
def test_steady_traffic_fires_no_alert_and_each_fault_fires_its_own(cluster, seconds, stages):
    require("prometheus")
    days = HISTORY_DAYS + 15 * seconds * DAYS_PER_SECOND
    events = in_order(simulated(days * EVENTS_PER_DAY, 400, days))
    history, live = events[: HISTORY_DAYS * EVENTS_PER_DAY], events[HISTORY_DAYS * EVENTS_PER_DAY :]
    cluster.configure(shards=2, refresh__every="10d", refresh__device="cpu")
    cluster.use(train(history, cluster.settings, horizon=7 * DAY))
    asyncio.run(publish(cluster.settings, RELATIONS, [history]))
    stream, refresher = cluster.start("stream"), cluster.start("refresh")
    cluster.wait_for_refresh(refresher, history)
    run, allowed = SimpleNamespace(faults=set(), is_over=False), set()

    with Prometheus(cluster.folder, [stream, refresher], seconds) as prometheus, ThreadPoolExecutor() as threads:
        feeding = threads.submit(asyncio.run, publish(cluster.settings, RELATIONS, feed(live, run)))
        try:
            prometheus.wait_for(f"count_over_time(feature:linkstream_drift:psi[1h]) > {seconds}")
            prometheus.wait_for("increase(linkstream_refresh_seconds_count[1h]) > 0")
            assert prometheus.fired() == set()
            assert_every_panel_has_data(prometheus)
            for worker in (stream, refresher):
                assert_metrics_are_well_named_and_documented(worker)
            for faults in stages:
                run.faults.update(faults)
                if "no refresher" in faults:
                    refresher.send_signal(signal.SIGTERM)
                expected = {FAULTS[fault][0] for fault in faults}
                allowed = allowed.union(expected, *(FAULTS[fault][1] for fault in faults))
                eventually(lambda expected=expected: expected <= prometheus.fired(), pause=1)
                assert prometheus.fired() <= allowed
        finally:
            run.is_over = True
            feeding.result()
