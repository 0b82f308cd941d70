import subprocess
import sys
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import pandas as pd
import polars as pl
import pytest
from kafka import KafkaProducer
from typer.testing import CliRunner

from linkstream import LinkstreamError, Settings
from linkstream.cli.main import app
from linkstream.offline.backfill import write_backfill
from linkstream.offline.feast import write_repository
from linkstream.offline.timeline import Timeline
from linkstream.schemas.events import in_order
from linkstream.schemas.records import FEATURE_TOPICS, as_json
from linkstream.schemas.times import DAY, HOUR
from linkstream.streams.topics import ensure_topics
from tests.histories import START, event, frame
from tests.models import random_model

MODEL = random_model(window=3 * DAY)
PAIR = {"relation": "transfer", "src": "007", "dst": "b"}
EVENTS = in_order(
    frame(
        event(HOUR, "007", "b", amount=5),
        event(HOUR, "007", "b", amount=6),
        event(HOUR, "gone", "b", relation="card", amount=2),
        event(2 * DAY + HOUR, "007", "b", amount=7),
        event(4 * DAY + HOUR, "b", "c"),
    )
)


def define(folder, settings, model=MODEL, in_sample=False):
    write_backfill(model, Timeline([EVENTS]), settings, FEATURE_TOPICS, DAY, folder / "out")
    return write_repository(folder / "out", folder / "repo", settings, in_sample)


def backfilled(folder, topic):
    return pl.read_parquet(folder / "out" / topic)


def test_records_from_the_training_period_are_left_out_unless_asked_for(tmp_path):
    model = random_model(trained_until=START + 3 * DAY)
    assert define(tmp_path, Settings(), model)["linkstream_edges"] == 1
    (tmp_path / "repo" / "feature_store.yaml").write_text("project: ours")
    assert define(tmp_path, Settings(), model, in_sample=True)["linkstream_edges"] == 4
    assert (tmp_path / "repo" / "feature_store.yaml").read_text() == "project: ours"


def test_a_backfill_that_cannot_be_used_is_refused_and_nothing_is_written(tmp_path):
    with pytest.raises(LinkstreamError, match="expected a folder written by `linkstream backfill`"):
        CliRunner().invoke(
            app, ["feast", "define", str(tmp_path), "-o", str(tmp_path / "repo")], catch_exceptions=False
        )
    with pytest.raises(LinkstreamError, match="no record from after the model's training"):
        define(tmp_path, Settings(), random_model(trained_until=START + 9 * DAY))
    assert not [path for path in (tmp_path / "repo").rglob("*") if path.is_file()]


def assert_gives_the_past(store, folder, nodes, links, edges):
    third_day = pd.Timestamp(START + 3 * DAY, unit="ms", tz="UTC") + timedelta(minutes=5)
    times = [third_day - timedelta(seconds=1), third_day, third_day + timedelta(days=1)]
    asked = pd.DataFrame([{"type": "account", "node": n, "event_timestamp": t} for n in ("007", "gone") for t in times])
    past = store.get_historical_features(asked, [f"{nodes}:amount_out", f"{nodes}:embedding_3", f"{links}:link_node"])
    past = past.to_df().sort_values(["node", "event_timestamp"])
    assert past["amount_out"].fillna(-1).tolist() == [11, 18, 18, 2, 2, -1]
    ours = backfilled(folder, "node-embeddings").filter(node="007")["embedding"].list.get(3)
    assert past["embedding_3"].tolist()[:3] == ours[1:4].to_list()
    assert "b" in past["link_node"].iloc[0]
    asked = pd.DataFrame([PAIR | {"event_timestamp": third_day - timedelta(days=2)}])
    assert store.get_historical_features(asked, [f"{edges}:amount_sum"]).to_df()["amount_sum"].tolist() == [11]


@pytest.mark.filterwarnings("ignore")  # Feast's own deprecations
def test_feast_returns_our_values_for_the_past_and_online(request):
    import feast

    from linkstream.streams.feast import push

    cluster = request.getfixturevalue("cluster")
    folder, settings, repo = cluster.folder, cluster.settings, cluster.folder / "repo"
    define(folder, settings)
    with pytest.raises(LinkstreamError, match="Run `feast apply`"):
        list(push(settings, repo, once=True))
    subprocess.run([Path(sys.executable).with_name("feast"), "apply"], cwd=repo, check=True)
    store, (nodes, links, edges) = (
        feast.FeatureStore(str(repo)),
        (f"{cluster.name}_{v}" for v in ("nodes", "links", "edges")),
    )

    assert_gives_the_past(store, folder, nodes, links, edges)

    topics = ensure_topics(settings, []).own
    with closing(KafkaProducer(bootstrap_servers=cluster.brokers)) as producer:
        for suffix in FEATURE_TOPICS:
            records = backfilled(folder, suffix).drop("in_sample").cast({pl.Datetime: pl.Int64})
            keys = records["src"] if "src" in records else records["type"] + ":" + records["node"]
            for key, value in zip(keys, as_json(records), strict=True):
                producer.send(topics[suffix].name, value, key.encode()).get(30)
        assert {view for view, _ in push(settings, repo, once=True)} == {nodes, links, edges}
        for suffix in ("node-embeddings", "link-scores"):
            producer.send(topics[suffix].name, None, b"account:gone").get(30)
        assert dict(push(settings, repo, once=True)) == {nodes: 1, links: 1}
        producer.send(topics["link-scores"].name, b'{"model": "other"}', b"account:007").get(30)
        with pytest.raises(LinkstreamError, match="has records of other"):
            list(push(settings, repo, once=True))

    wanted = [f"{nodes}:amount_out", f"{nodes}:embedding_3", f"{links}:link_probability", f"{links}:link_known"]
    online = store.get_online_features(wanted, [{"type": "account", "node": n} for n in ("007", "gone")]).to_dict()
    latest = backfilled(folder, "link-scores").filter(node="007")["links"][-1].struct.unnest()
    ours = backfilled(folder, "node-embeddings").filter(node="007")["embedding"].list.get(3)
    assert (online["amount_out"], online["embedding_3"]) == ([18, None], [ours[-1], None])
    assert online["link_probability"][0] == latest["probability"].to_list()
    assert online["link_known"][0] == latest["known"].to_list() and not online["link_known"][1]
    assert store.get_online_features([f"{edges}:count"], [PAIR]).to_dict()["count"] == [3]
