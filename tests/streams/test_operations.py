import json

import polars as pl

from linkstream.offline.replay import Replay
from linkstream.schemas.events import in_order
from linkstream.schemas.forgets import Forget, as_events
from linkstream.schemas.times import DAY, HOUR, format_time
from tests.cluster import Cluster, eventually
from tests.compare import assert_equals_backfill, assert_same_edges
from tests.histories import START, event, frame, simulated
from tests.models import random_model


def audited(cluster, *inputs):
    """The exit status, and per topic the counts of missing, extra, differing and explained records."""
    done = cluster.command("audit", "-m", "model", *inputs, check=False)
    rows = [line.split() for line in done.stdout.splitlines()[1:4]]
    assert len(rows) == 3, done.stderr
    return done.returncode, {row[0]: [int(cell) for cell in row[3:]] for row in rows}


def test_history_in_files_and_topics_continues_live_with_no_gap_or_overlap(cluster):
    events = simulated(6000, 200, 60).with_columns(pl.when(pl.col("relation") == "card").then("id"))
    cluster.publish(events[2000:5000])
    files = cluster.files(events[:3000])
    cluster.command("backfill", "-m", "model", "--load", *files)
    assert f"as of {format_time(events['ts'][4999] + 1)}" in cluster.command("forget", "nobody").stdout
    worker = cluster.start()
    cluster.publish(events[5000:])
    cluster.wait_for_refresh(worker, events)

    expected = pl.concat(Replay(cluster.model, in_order(events)).records())[3000:]
    assert_same_edges(cluster.values("edge-probabilities", 3000), expected)
    assert audited(cluster, *cluster.files(events[:3000]))[0] == 0
    refused = cluster.command("backfill", "-m", "model", "--load", *cluster.files(events[:10]), check=False)
    assert "only be loaded under a new `name`" in refused.stderr


def test_a_forgotten_node_stays_gone_through_a_side_by_side_upgrade_and_back(cluster):
    events = simulated(3000, 100, 40)
    past, gone = events[:2000], events["src"][1999]
    future = events[2000:].filter(pl.col("src") != gone, pl.col("dst") != gone)
    cluster.publish(past)
    old = cluster.start()
    cluster.wait_for_refresh(old, past)
    cluster.command("forget", gone)
    cluster.publish(future[:500])
    cluster.wait_for_refresh(old, future[:500])
    old.signal_all()

    (cluster.folder / "next").mkdir()
    with Cluster(cluster.brokers, cluster.folder / "next", f"{cluster.name}.next", random_model(seed=1)) as upgrade:
        topics = {f"relations__{name}__topic": relation.topic for name, relation in cluster.settings.relations.items()}
        upgrade.configure(shards=2, **topics)
        upgrade.command("backfill", "-m", "model", "--from-topics", "--publish")
        cluster.publish(future[500:])
        history = in_order(pl.concat([past, as_events([Forget(past["ts"][-1] + 1, "account", gone)]), future]))
        for deployment in (upgrade, cluster):
            deployment.wait_for_refresh(deployment.start(), future)
            assert_equals_backfill(deployment, history)
            latest = {record.key: record.value for record in deployment.read("link-scores")}
            assert latest.get(f"account:{gone}".encode()) is None
            assert not any(f'"{gone}"'.encode() in value for value in latest.values() if value)
    rows = {record.key: record.value for record in cluster.read("changelog")}
    assert [key for key, value in rows.items() if value and gone.encode() in key] == [f"account:{gone}".encode()]


def test_status_and_audit_tell_late_events_from_faults(cluster):
    events = frame(*(event(hour * HOUR, "a", "bcd"[hour % 3], id=str(hour)) for hour in range(0, 240, 5)))
    cluster.publish(events)
    worker = cluster.start()
    cluster.wait_for_refresh(worker, events)
    stragglers = [event(9 * DAY, "b", "a", id="late"), events.row(-2, named=True), event(1, id="too late")]
    cluster.send("transfer", stragglers)
    (letter,) = cluster.values("dead-letters", 1)
    cluster.send("transfer", [event(10 * DAY, id="after")])
    cluster.values("edge-probabilities", len(events) + 2)
    cluster.wait_for_refresh(worker, frame(event(10 * DAY)))

    assert letter["reason"] == "too_late"
    status = json.loads(cluster.command("status", "--json").stdout)
    assert [sum(shard[name] for shard in status["shards"]) for name in ("events", "late", "duplicates")] == [50, 1, 1]
    assert status["dead_letters"][0]["reason"] == "too_late"
    eventually(
        lambda: not any(each["lag"] for each in json.loads(cluster.command("status", "--json").stdout)["shards"])
    )
    assert {shard["watermark"] for shard in status["shards"]} == {"2023-11-25T00:00:00Z"}
    assert "2023-11-25T00:00:00Z" in cluster.command("status").stdout.splitlines()[-2]
    code, counts = audited(cluster)
    assert (code, counts["edge-probabilities"][:3]) == (0, [0, 0, 0])
    assert counts["edge-probabilities"][3] > 0


def test_audit_fails_on_a_missing_an_extra_and_a_differing_record(cluster):
    events = frame(*(event(hour * HOUR, "a", "bcd"[hour % 3], id=str(hour)) for hour in range(9)))
    cluster.publish(events)
    worker = cluster.start()
    cluster.wait_for_refresh(worker, events)
    worker.stop()
    cluster.send("edge-probabilities", cluster.values("edge-probabilities")[:1])
    cluster.send("transfer", [event(7 * HOUR + 1, "x", "y"), event(DAY, "x", "y")])
    embedding = next(record for record in reversed(cluster.read("node-embeddings")) if record.key == b"account:a")
    changed = json.loads(embedding.value) | {"embedding": [0.0] * 32}
    cluster.send("node-embeddings", [changed], embedding.partition, embedding.key)

    code, counts = audited(cluster)
    assert (code, counts["edge-probabilities"]) == (1, [1, 1, 0, 0])
    assert counts["node-embeddings"] == [2, 0, 1, 0]


def test_state_is_refused_to_another_model_other_shards_or_after_a_lost_topic(cluster):
    def refusal():
        worker = cluster.start("stream")
        assert worker.wait(120) == 1
        return worker.log.read_text()

    cluster.publish(frame(event(0)))
    first = cluster.start("stream")
    eventually(lambda: cluster.read("edge-probabilities"))
    first.signal_all()

    cluster.use(random_model(seed=1))
    assert f"built with model {random_model().fingerprint}, not {cluster.model.fingerprint}" in refusal()
    cluster.use(random_model())
    cluster.configure(shards=4)
    assert "`shards` is fixed" in refusal()
    cluster.configure()
    cluster.delete("changelog")
    assert "changelog was deleted" in refusal()
    assert [record["ts"] for record in cluster.values("edge-probabilities")] == [START]


def test_an_input_that_is_renamed_or_made_again_holds_up_nothing(cluster):
    cluster.configure(relations__card__topic=f"{cluster.name}.typo")
    cluster.publish(frame(event(0)))
    worker = cluster.start("stream")
    cluster.values("edge-probabilities", 1)
    worker.stop()
    cluster.configure()
    cluster.delete("transfer")
    eventually(lambda: not cluster.read("transfer"))
    cluster.create("transfer", 1)
    cluster.publish(frame(event(1), event(2, relation="card")))
    cluster.start("stream")

    assert sorted(record["count"] for record in cluster.values("edge-probabilities", 3)) == [1, 1, 2]
