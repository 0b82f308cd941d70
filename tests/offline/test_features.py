import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from typer.testing import CliRunner

from linkstream import LinkstreamError, Settings
from linkstream.cli.main import app
from linkstream.engine.schedule import Schedule
from linkstream.offline.features import features
from linkstream.offline.replay import Replay
from linkstream.schemas.events import in_order
from linkstream.schemas.times import DAY, HOUR, MINUTE
from tests.histories import START, event, frame, simulated, write_files
from tests.models import random_model

SETTINGS = Settings()
EVENTS = in_order(
    frame(
        event(10 * MINUTE, "007", "b", amount=5),
        event(20 * MINUTE, "007", "b", relation="card", amount=2),
        event(30 * MINUTE, "c", "b"),
        event(2 * HOUR, "007", "b", amount=7),
        event(20 * DAY, "c", "d"),
    )
)


def of_nodes(*rows, model=None, **options):
    asked = pl.DataFrame([{"node": node, "ts": START + ts} for node, ts in rows])
    return features(model or random_model(), EVENTS, asked, SETTINGS, **options)


def test_a_row_sees_a_refresh_only_once_its_delay_has_passed():
    found = of_nodes(*(("007", hour * HOUR + 5 * MINUTE + early) for hour in (3, 1) for early in (0, -1)))
    assert found["amount_out"].to_list() == [14, 7, 7, None]
    assert (found["as_of"].dt.epoch("ms") - START).gather([0, 2]).to_list() == [3 * HOUR, HOUR]


def test_unknown_and_expired_nodes_are_null():
    expiry = 10 * DAY + 2 * HOUR + 5 * MINUTE
    found = of_nodes(("7", DAY), ("007", expiry - 1), ("007", expiry), model=random_model(window=10 * DAY))
    assert found["count_out"].to_list() == [None, 3, None]
    assert set(found.drop("node", "ts", "in_sample", "model").row(2)) == {None}


def test_rows_get_the_record_that_stepping_through_every_refresh_leaves():
    settings, model = Settings(refresh={"every": "1d", "max_age": "4d", "delay": "1h"}), random_model(window=8 * DAY)
    events, schedule = in_order(simulated(300, 100, 20)), Schedule(DAY, 4 * DAY)
    replay, topic, rows, expected = Replay(model, events), {}, [], []
    accounts = events["src"].unique().sort()
    for boundary in range(schedule.boundary(events["ts"][0]), events["ts"][-1] + 3 * DAY, DAY):
        refresh = replay.as_of(boundary)
        due = refresh.due(schedule, boundary - DAY)
        topic |= dict.fromkeys(refresh.names(due)["node"])
        topic |= {each["node"]: each for each in refresh.embeddings(due[refresh.snapshot.live[due]]).to_dicts()}
        rows += [{"node": node, "ts": boundary + 20 * HOUR} for node in accounts]
        expected += [topic.get(node) for node in accounts]
    found = features(model, events, pl.DataFrame(rows), settings)
    assert found["as_of"].dt.epoch("ms").to_list() == [record and record["as_of"] for record in expected]
    values = [[*record["counters"].values(), *record["embedding"]] for record in expected if record]
    np.testing.assert_allclose(found.drop_nulls().select(pl.col(pl.Float64)), values, atol=1e-4, rtol=1e-5)
    assert 500 < len(values) < len(rows)


def test_a_payment_row_knows_neither_its_own_payment_nor_any_later_one():
    events = in_order(simulated(600, 30, 10))
    rows = events[400:401].select("ts", "relation", "src", "dst")
    found = features(random_model(), events, rows, SETTINGS)
    assert_frame_equal(found, features(random_model(), events[:400], rows, SETTINGS))
    assert found["src_count_out"][0] > 0


def test_payment_rows_get_both_parties_their_link_and_their_similarity():
    pairs = [("transfer", "007", "b"), ("card", "007", "b"), ("transfer", "007", "c"), ("transfer", "007", "new")]
    rows = pl.DataFrame(pairs, ["relation", "src", "dst"], orient="row").with_columns(ts=START + HOUR + 5 * MINUTE)
    found = features(random_model(), EVENTS, rows, SETTINGS)
    assert found["src_amount_out"].to_list() == [7] * 4
    assert found["dst_amount_in"].to_list() == [6, 2, 0, None]
    assert found["link_known"].to_list() == [1, 1, 0, None]
    assert found["shared_links"].to_list() == [0, 0, 1, None]
    refresh = Replay(random_model(), EVENTS).as_of(START + HOUR)
    a, b = np.split(refresh.snapshot.nodes.locate([b"account:007", b"account:b"]), 2)
    x, y = refresh.inference.embed(np.r_[a, b])
    assert found["similarity"][0] == pytest.approx(x @ y / np.linalg.norm(x) / np.linalg.norm(y), abs=1e-5)
    assert found["link_probability"][0] == pytest.approx(
        refresh.inference.probability(a, np.array([1]), b)[0], abs=1e-5
    )


def test_rows_from_the_training_period_need_the_flag():
    model, rows = random_model(trained_until=START + DAY), [("b", DAY - 1), ("b", DAY)]
    with pytest.raises(LinkstreamError, match=r"1 of 2 rows are earlier than 2023-11-16T00:00:00Z.*--in-sample"):
        of_nodes(*rows, model=model)
    assert of_nodes(*rows, model=model, in_sample=True)["in_sample"].to_list() == [True, False]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"node": ["a"]}, "expected rows with node and ts"),
        ({"src": ["a"], "dst": ["b"], "ts": [START]}, "expected rows with node and ts"),
        ({"node": ["a", None], "ts": [START] * 2}, "row 2 of the rows has no node"),
        ({"node": ["a"], "ts": ["soon"]}, "row 1, field 'ts'"),
        ({"node": ["a"], "ts": [START], "type": ["shop"]}, "among account, merchant, got 'shop'"),
        ({"relation": ["login"], "src": ["a"], "dst": ["b"], "ts": [START]}, "got login"),
        ({"node": ["a"], "ts": [START], "count_out": [1]}, "already have a column 'count_out'"),
    ],
)
def test_bad_rows_are_refused_with_the_reason(columns, message):
    with pytest.raises(LinkstreamError, match=message):
        features(random_model(), EVENTS, pl.DataFrame(columns), SETTINGS)


def test_no_rows_give_the_same_columns():
    rows = pl.DataFrame({"node": ["b"], "ts": [START + DAY]})
    assert features(random_model(), EVENTS, rows[:0], SETTINGS).schema == of_nodes(("b", DAY)).schema


def test_the_command_keeps_the_rows_and_adds_no_number_that_is_not_a_feature(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random_model().save(tmp_path / "model")
    write_files(EVENTS, tmp_path)
    (tmp_path / "rows.csv").write_text(
        "node,type,ts,label\nb,merchant,2023-11-16,1\n007,,2023-11-16,0\nb,account,2023-11-16,0\n"
    )
    words = "features -m model --rows rows.csv -o out.parquet transfer=transfer.parquet card=card.parquet"
    assert CliRunner().invoke(app, words, catch_exceptions=False).exit_code == 0
    found = pl.read_parquet("out.parquet")
    assert found.select("node", "label", "amount_in").rows() == [("b", 1, 2), ("007", 0, 0), ("b", 0, 13)]
    assert found.select(~pl.selectors.numeric()).columns == ["node", "type", "ts", "as_of", "in_sample", "model"]
    assert set(found["model"]) == {random_model().fingerprint}
