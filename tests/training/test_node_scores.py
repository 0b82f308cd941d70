import json
from io import BytesIO

import fastavro
import numpy as np
import polars as pl
import pytest
from jsonschema import validate
from sklearn.metrics import roc_auc_score
from typer.testing import CliRunner

import linkstream
from linkstream.cli.main import app
from linkstream.encoders.model import Model
from linkstream.evaluation.node_scores import evaluate_labels
from linkstream.evaluation.report import render
from linkstream.offline.replay import Replay
from linkstream.schemas.errors import LinkstreamError
from linkstream.schemas.events import in_order
from linkstream.schemas.feast_rows import AVAILABLE, feast_rows
from linkstream.schemas.labels import Labels
from linkstream.schemas.output import RecordEncoder
from linkstream.schemas.records import NODE_EMBEDDINGS, as_json
from linkstream.schemas.settings import Settings
from linkstream.schemas.times import DAY, HOUR, format_time
from linkstream.training import score_samples
from linkstream.training.score_stage import node_folds, with_scores
from tests.histories import START, event, frame
from tests.models import random_model
from tests.tools import ROOT, schema_registry

PEOPLE, MODEL = 120, random_model(trained_until=START + DAY)


def town(day, seed):
    """New people, each with a friend. The label is 1 if the friend paid rent, which only the graph can tell."""
    rents = np.random.default_rng(seed).random(PEOPLE) < 0.3
    events, names = [], [f"{day}-{person}" for person in range(PEOPLE)]
    for name, rent in zip(names, rents, strict=True):
        events.append(event((day - 2) * DAY, name, f"friend of {name}"))
        events.append(
            event((day - 1) * DAY, f"friend of {name}", "shop", None, "card", 5.0, "rent" if rent else "food")
        )
    return frame(*events), pl.DataFrame({"node": names, "ts": START + day * DAY, "label": rents})


TOWNS = [town(day, seed) for seed, day in enumerate((10, 20, 30))]
EVENTS, TABLE = in_order(pl.concat(each for each, _ in TOWNS)), pl.concat(each for _, each in TOWNS)
LABELS = Labels.of(TABLE, "labels", 5 * DAY)
TABLES = {name: part for (name,), part in EVENTS.partition_by("relation", as_dict=True).items()}


@pytest.fixture(scope="module")
def scored():
    return with_scores(MODEL, EVENTS, LABELS.known_by(START + 25 * DAY), 0)


def test_unseen_nodes_get_a_calibrated_score_from_their_neighbours(scored):
    asked = TOWNS[2][1].with_columns(pl.col("ts") + HOUR)
    found = linkstream.features(scored, TABLES, asked, settings=Settings(refresh={"max_age": "1h"}))
    assert roc_auc_score(found["label"], found["score"]) > 0.99
    assert found["score"].mean() == pytest.approx(found["label"].mean(), abs=0.05)


def test_labels_add_a_score_and_change_nothing_else(scored, tmp_path):
    scored.save(tmp_path)
    assert Model.load(tmp_path).fingerprint == scored.fingerprint != MODEL.fingerprint
    plain, found = (linkstream.backfill(each, TABLES)[NODE_EMBEDDINGS] for each in (MODEL, tmp_path))
    assert found.drop("score", "model", "in_sample").equals(plain.drop("model", "in_sample"))
    assert found.filter(pl.col("score").is_null())["type"].unique().to_list() == ["merchant"]
    assert not {"scored", "numbers", "words"} & set(MODEL.spec.as_dict())


def test_the_weights_know_nothing_from_a_labels_time_on(scored):
    assert scored.spec.trained_until == START + 25 * DAY
    later = frame(*(event(20 * DAY, node, "x") for node in TOWNS[1][1]["node"]))
    flipped = Labels.of(TABLE.with_columns(pl.col("label") ^ (pl.col("ts") > START + 20 * DAY)), "labels", 5 * DAY)
    again = with_scores(MODEL, in_order(pl.concat([EVENTS, later])), flipped.known_by(START + 35 * DAY - 1), 0)
    assert again.fingerprint == scored.fingerprint


def test_labels_at_many_times_are_read_no_later_than_their_own(monkeypatch):
    monkeypatch.setattr(score_samples, "MOMENTS", 4)
    rows = LABELS.rows.with_columns(pl.col("ts") + pl.int_range(pl.len()))
    found = [(refresh.snapshot.at, part["ts"].min()) for refresh, _, part in score_samples.moments(MODEL, EVENTS, rows)]
    assert len(found) == 4
    assert all(at <= first for at, first in found)


def test_thinning_keeps_the_rare_labels_and_the_base_rate(monkeypatch):
    monkeypatch.setattr(score_samples, "LABELS", 2000)
    kept = score_samples.sampled(pl.DataFrame({"label": np.arange(100_000) < 500}), np.random.default_rng(0))
    assert kept["label"].sum() == 500
    assert len(kept) < 2000
    assert np.average(kept["label"], weights=kept["weight"]) == pytest.approx(0.005, rel=0.1)


def test_a_nodes_labels_share_a_fold():
    rows = pl.concat([LABELS.rows] * 2)
    first, second = node_folds(rows, 4, np.random.default_rng(0)).reshape(2, -1)
    assert first.tolist() == second.tolist()
    assert np.ptp(np.bincount(first, LABELS.rows["label"])) <= 1


def test_the_score_is_in_the_schemas_and_in_feast_rows(scored):
    refresh = Replay(scored, EVENTS).as_of(START + 10 * DAY)
    records, schemas = refresh.embeddings(np.flatnonzero(refresh.snapshot.live)), ROOT / "docs/schemas"
    for value in as_json(records.unique("type")):
        validate(json.loads(value), json.loads((schemas / "scored-node-embeddings.schema.json").read_text()))
    with schema_registry() as (url, _):
        encoder = RecordEncoder(Settings(output={"format": "avro"}, schema_registry={"url": url}), scored=True)
    shipped = json.loads((schemas / "scored-node-embeddings.avsc").read_text())
    decoded = (fastavro.schemaless_reader(BytesIO(v[5:]), shipped) for v in encoder.encode(NODE_EMBEDDINGS, records))
    assert [each["score"] for each in decoded] == records["score"].to_list()
    flat = records.with_columns(pl.col("embedding").list.to_array(32), pl.col("as_of").alias(AVAILABLE))
    assert feast_rows(NODE_EMBEDDINGS, flat.lazy(), "m").collect()["score"].to_list() == records["score"].to_list()


@pytest.mark.parametrize(("days", "protocol", "rows"), [(5, "out-of-time", PEOPLE), (25, "node-folds", 3 * PEOPLE)])
def test_evaluation_is_out_of_time_where_the_labels_allow_and_finds_the_graphs_gain(monkeypatch, days, protocol, rows):
    monkeypatch.setattr("linkstream.training.score_stage.ROUNDS", 5)
    found = evaluate_labels(EVENTS, TABLE, f"{days}d", Settings(), model=MODEL, resamples=20)
    result = found["types"]["account"]["labels"]
    auc = {name: method["metrics"]["roc_auc"] for name, method in result["methods"].items()}
    assert (found["protocol"], result["rows"], len(auc)) == (protocol, rows, 8)
    assert auc["linkstream"]["low"] > 0.95
    assert auc["Node GRU alone"]["lead"]["low"] > 0.3
    assert f"{result['positives']} positives" in render(found)


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (TABLE.drop("label"), {}, "expected the columns node, ts and label"),
        (TABLE.with_columns(label=2), {}, "data row 1: expected a label of 0, 1, true or false, got 2"),
        (TABLE.with_columns(node=None), {}, "data row 1: expected a node"),
        (TABLE.with_columns(label=0), {}, "at least 5 labels of each value, got 0 of 1"),
        (TABLE.clear(), {}, "at least 5 labels of each value"),
        (TABLE.with_columns(type=pl.lit("planet")), {}, "got 'planet'"),
        (pl.concat([TABLE, TABLE[:1].with_columns(~pl.col("label"))]), {}, "'10-0' has both labels"),
        (TABLE, {"until": format_time(START + 99 * DAY)}, "each 90d after its ts"),
        (TABLE, {"label_horizon": "0d"}, "above zero"),
        (None, {"label_horizon": "5d"}, "Add --labels"),
    ],
)
def test_bad_labels_are_refused_before_training(table, options, message):
    with pytest.raises(LinkstreamError, match=message):
        linkstream.train(TABLES, horizon="2d", labels=table, **options)


def test_labels_that_name_other_nodes_are_refused():
    with pytest.raises(LinkstreamError, match="by the same ids"):
        with_scores(MODEL, EVENTS, Labels(LABELS.rows.with_columns(pl.col("node") + "?"), DAY), 0)


def test_the_commands_learn_a_score_from_attributes_and_no_label_or_attribute_after_until(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "linkstream.toml").write_text('[attributes]\nnumbers = ["age"]\ncategories = ["segment"]')
    TABLES["transfer"].write_parquet("t.parquet")
    TABLE.write_csv("labels.csv")
    segment = pl.when("label").then(pl.lit("subprime")).otherwise(pl.lit("prime"))
    TABLE.select("node", pl.col("ts") - 3 * DAY, age=(pl.col("ts") - START) // DAY, segment=segment).write_csv("a.csv")
    inputs = "--labels labels.csv --label-horizon 5d transfer=t.parquet attributes=a.csv"
    for command in (f"train --horizon 5d --until {format_time(START + 25 * DAY)} -o m", "evaluate -m m -o report"):
        done = CliRunner().invoke(app, f"{command} {inputs}")
        assert done.exit_code == 0, done.exception
    model = Model.load(tmp_path / "m")
    assert (model.report["labels"]["used"], model.spec.trained_until) == (2 * PEOPLE, START + 25 * DAY)
    assert (model.spec.numbers, model.spec.words) == ({"age": (10, 20)}, {"segment": ("prime", "subprime")})
    methods = json.loads((tmp_path / "report/metrics.json").read_text())["types"]["account"]["labels"]["methods"]
    assert methods["linkstream"]["metrics"]["roc_auc"]["value"] > 0.99
