import base64
import json

import polars as pl
import pytest

from linkstream.schemas.events import in_order
from linkstream.schemas.times import DAY, clock
from tests.compare import assert_equals_backfill, assert_same_edges, assert_same_node
from tests.histories import START, simulated
from tests.models import random_model


def test_a_live_run_equals_its_backfill_through_expiry_and_eviction(cluster):
    events = simulated(30_000, 600, 150)
    cluster.use(random_model(window=20 * DAY))
    cluster.configure(cache_mb=1)
    worker = cluster.start().ready()
    for part in events.iter_slices(10_000):
        cluster.publish(part)
        cluster.wait_for_refresh(worker, part)

    assert_equals_backfill(cluster, in_order(events))
    assert any(record.value is None for record in cluster.read("node-embeddings"))
    assert worker.metric("events_total", outcome="on_time") == len(events)
    assert worker.get("/healthz") == (200, "stream: ok\nrefresh: ok\n")
    printed = cluster.command("tail", "link-scores", "--from-start", "-n", 2).stdout.splitlines()
    assert [json.loads(line)["model"] for line in printed] == [cluster.model.fingerprint] * 2
    assert worker.stop() == 0


@pytest.mark.parametrize(
    ("name", "relation", "horizon"), [("erc20-adex", "transfer", "30d"), ("birmingham-cards", "card", "90d")]
)
@pytest.mark.slow
def test_real_transactions_come_out_as_backfill_writes_them(cluster, shared_data, name, relation, horizon):
    source = f"{relation}={shared_data / name / relation}.parquet"
    cluster.configure(shards=8)
    cluster.command("train", "--horizon", horizon, "-o", "model", source)
    cluster.command("publish", source)
    cluster.command("backfill", "-m", "model", "-o", "out", source)
    edges = pl.read_parquet(cluster.folder / "out/edge-probabilities").with_columns(pl.col("ts").dt.epoch("ms"))

    boundary = cluster.wait_for_refresh(cluster.start(), edges)

    assert len(edges) == len(pl.read_parquet(source.partition("=")[2]))
    assert_same_edges(cluster.values("edge-probabilities", len(edges)), edges)
    for suffix in ("node-embeddings", "link-scores"):
        snapshot = {
            (row["type"], row["node"]): row for row in pl.read_parquet(cluster.folder / "out" / suffix).to_dicts()
        }
        latest = [record for record in cluster.values(suffix) if record["as_of"] == boundary]
        print(name, suffix, len(latest), "of", len(snapshot), "as of the last boundary;", len(edges), "edge records")
        assert latest
        for record in latest:
            assert_same_node(record, snapshot[record["type"], record["node"]])


def test_each_bad_record_becomes_one_dead_letter_and_its_batch_goes_through(cluster):
    good = {"id": "ok", "ts": START, "src": "a", "dst": "b"}
    bad = {
        b"{not json": "malformed",
        None: "null_value",
        json.dumps({"ts": START, "src": "a"}).encode(): "missing_field",
        json.dumps(good | {"amount": "NaN"}).encode(): "bad_amount",
        json.dumps(good | {"ts": START // 1000}).encode(): "bad_time",
        json.dumps(good | {"src": "x" * 257}).encode(): "bad_id",
        json.dumps(good | {"note": "x" * 900_000}).encode(): "too_large",
    }
    cluster.create("transfer", 1)
    offsets = cluster.send("transfer", [good, *bad, good | {"id": "ok too"}], compression_type="gzip")
    worker = cluster.start("stream")

    assert [record["count"] for record in cluster.values("edge-probabilities", 2)] == [1, 2]
    letters = cluster.values("dead-letters", len(bad))
    assert [(letter["value"] and base64.b64decode(letter["value"]), letter["reason"]) for letter in letters] == list(
        bad.items()
    )
    places = [(letter["topic"], letter["partition"], letter["offset"]) for letter in letters]
    assert places == [(f"{cluster.name}.transfer", 0, offset) for offset in offsets[1:-1]]
    assert worker.metric("dead_letters_total", reason="bad_id") == 1


def test_a_too_late_event_keeps_its_bytes_and_a_recent_ones_stay_out_of_the_shuffle(cluster):
    now = clock()
    recent, old = ({"ts": now - age, "src": "a", "dst": "b", "memo": f"m{age}"} for age in (0, 7 * DAY + 1))
    cluster.create("transfer", 1)
    cluster.send("transfer", [recent])
    cluster.start("stream")
    cluster.values("edge-probabilities", 1)
    assert not any(b"memo" in record.value for record in cluster.read("shuffle"))

    cluster.send("transfer", [old])
    (letter,) = cluster.values("dead-letters", 1)
    assert (letter["reason"], base64.b64decode(letter["value"])) == ("too_late", json.dumps(old).encode())
