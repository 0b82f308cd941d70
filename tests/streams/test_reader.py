import json
from contextlib import closing

import polars as pl
import pytest
from kafka import KafkaProducer

from linkstream import LinkstreamError, Reader
from linkstream.offline.features import features
from linkstream.schemas.events import in_order
from linkstream.schemas.times import DAY
from linkstream.streams.topics import ensure_topics
from tests.cluster import eventually
from tests.histories import simulated
from tests.models import random_model


def assert_soon_answers(ask, questions, expected):
    """The reader follows in a thread, so it may be a moment behind."""
    rows = [
        {
            name: pytest.approx(value, rel=1e-4, abs=1e-4) if type(value) is float else value
            for name, value in row.items()
        }
        for row in expected.to_dicts()
    ]
    eventually(lambda: [ask(*question) for question in questions.rows()] == rows, seconds=60)
    assert list(ask(*questions.row(0))) == expected.columns


def send(cluster, events):
    with closing(KafkaProducer(bootstrap_servers=cluster.brokers)) as producer:
        for event in events.to_dicts():
            producer.send(f"{cluster.name}.{event.pop('relation')}", json.dumps(event).encode(), partition=0)
        producer.flush()


def assert_is_record(row, value):
    record = json.loads(value) if value else {"as_of": None}
    assert (row["as_of"] and row["as_of"].timestamp() * 1000) == record["as_of"]
    if value:
        assert {name: row[name] for name in record["counters"]} == pytest.approx(record["counters"], rel=1e-4)
        assert [row[f"embedding_{n}"] for n in range(32)] == pytest.approx(record["embedding"], abs=1e-4)


def test_features_and_the_reader_agree_with_what_run_had_published(cluster):
    model, events = random_model(window=6 * DAY), in_order(simulated(400, 60, 16))
    cluster.use(model)
    cluster.configure(refresh__every="2d", refresh__max_age="4d")
    nodes = pl.DataFrame({"node": [*events["src"].unique().sort(), "nobody"]})
    payments = events.select("relation", "src", "dst").sample(60, seed=0)
    worker, reader, ever_known = cluster.start().ready(), None, set()
    days = events.with_columns(day=pl.col("ts") // (2 * DAY)).partition_by("day", include_key=False)
    for number, step in enumerate(days):
        send(cluster, step)
        if not number:
            continue
        boundary = cluster.wait_for_refresh(worker, step)
        ts = pl.lit(boundary + cluster.settings.refresh.delay).alias("ts")
        of_nodes, of_payments = (
            features(model, events, rows.with_columns(ts), cluster.settings).drop(*rows.columns, "ts")
            for rows in (nodes, payments)
        )
        topic = {record.key: record.value for record in cluster.read("node-embeddings")}
        for node, row in zip(nodes["node"], of_nodes.to_dicts(), strict=True):
            assert_is_record(row, topic.get(f"account:{node}".encode()))
        ever_known |= set(nodes["node"].filter(of_nodes["as_of"].is_not_null()))
        reader = reader or Reader(cluster.settings, model=model.fingerprint)
        assert_soon_answers(reader.node, nodes, of_nodes)
        assert_soon_answers(reader.payment, payments, of_payments)
    assert ever_known & set(nodes.filter(of_nodes["as_of"].is_null())["node"]), "no node expired"
    assert set(of_payments["link_known"]) >= {1, None}
    reader.close()
    with pytest.raises(LinkstreamError, match="it was closed"):
        reader.node("nobody")


def record(count, model="m1"):
    return json.dumps({"as_of": 0, "embedding": [1, 0], "counters": {"count_out": count}, "model": model}).encode()


def test_the_reader_ignores_aborted_records_and_refuses_another_model(cluster):
    topic = ensure_topics(cluster.settings, []).own["node-embeddings"].name
    with pytest.raises(LinkstreamError, match="holds no record yet"):
        Reader(cluster.settings)
    with closing(KafkaProducer(bootstrap_servers=cluster.brokers, transactional_id=cluster.name)) as producer:

        def write(value, end):
            producer.begin_transaction()
            producer.send(topic, value, b"account:7").get(30)
            end()

        producer.init_transactions()
        write(record(1), producer.commit_transaction)
        write(record(2), producer.abort_transaction)
        eventually(lambda: cluster.read("node-embeddings"))
        with pytest.raises(LinkstreamError, match=r"the model m0, .* has those of m1"):
            Reader(cluster.settings, model="m0")
        with Reader(cluster.folder / "linkstream.toml") as reader:
            assert [reader.node(node)["count_out"] for node in (7, "7", "007")] == [1, 1, None]
            with pytest.raises(LinkstreamError, match="got 'shop'"):
                reader.node("7", "shop")
            with pytest.raises(LinkstreamError, match="got None"):
                reader.payment("card", "7", None)
            write(record(3, "m2"), producer.commit_transaction)
            with pytest.raises(LinkstreamError, match=r"stopped following.*those of m2"):
                eventually(lambda: reader.node("7")["count_out"] != 1, seconds=60)
