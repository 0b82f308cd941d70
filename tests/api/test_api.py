import runpy
import subprocess
import sys
from pathlib import Path

import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import linkstream
from tests.models import random_model

BANK = linkstream.simulate(events=1500, accounts=60, days=60, seed=1)
IN_PANDAS = {relation: frame.to_pandas() for relation, frame in BANK.events.items()}


def test_importing_the_package_or_its_reader_loads_no_torch_and_leaves_other_consumers_alone():
    code = "import linkstream, sys; assert 'polars' not in sys.modules\n"
    code += "linkstream.Reader; assert 'torch' not in sys.modules"
    code += "\nfrom aiokafka.consumer import fetcher; assert fetcher.MemoryRecords.__module__.startswith('aiokafka')"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_pandas_rows_come_back_with_their_index_and_types():
    events = {
        "transfer": pd.DataFrame({"ts": ["2025-01-01T10:00:00Z"] * 2, "src": [7, 8], "dst": [8, 9], "amount": [3, 4]})
    }
    rows = pd.DataFrame({"node": [8, 5], "ts": pd.Timestamp("2025-01-02", tz="UTC"), "note": [{}, 1]}, index=["x", "x"])
    found = linkstream.features(random_model(), events, rows)
    pd.testing.assert_frame_equal(found[list(rows.columns)], rows)
    assert found["amount_in"].fillna(-1).tolist() == [3, -1]


def test_frames_of_either_kind_and_files_give_one_answer(tmp_path):
    BANK.write(tmp_path)
    random_model().save(tmp_path / "model")
    files = {relation: tmp_path / f"{relation}.parquet" for relation in BANK.events}
    expected, from_pandas = (linkstream.backfill(random_model(), events) for events in (BANK.events, IN_PANDAS))
    from_files = linkstream.backfill(str(tmp_path / "model"), files, only="edge-probabilities")
    assert list(from_files) == ["edge-probabilities"] and len(from_files["edge-probabilities"]) == 1500
    assert_frame_equal(from_files["edge-probabilities"], expected["edge-probabilities"])
    assert len(expected) == 3
    for topic, records in expected.items():
        assert_frame_equal(pl.from_pandas(from_pandas[topic]), records, check_dtypes=False)


def test_every_function_answers_pandas_with_pandas():
    model, pairs = random_model(), IN_PANDAS["card"].head(3).assign(relation="card")
    scored = linkstream.score(model, IN_PANDAS, pairs, at="2026-01-01")
    assert scored["known"].tolist() == [True] * 3 and scored["id"].equals(pairs["id"])
    node = pairs["src"][0]
    tables = (
        linkstream.groups(IN_PANDAS),
        linkstream.similar(model, IN_PANDAS, node),
        linkstream.explain(model, IN_PANDAS, node).table,
    )
    assert [type(table) for table in tables] == [pd.DataFrame] * 3


@pytest.mark.parametrize(
    ("events", "rows", "message"),
    [
        (BANK.events["card"], BANK.truth["defaults"], "expected events by relation"),
        ({"card": [1]}, BANK.truth["defaults"], "Polars or pandas DataFrame, got list"),
        (BANK.events, BANK.truth["defaults"].lazy(), "got LazyFrame"),
        (BANK.events, pd.DataFrame({"node": ["a", 1], "ts": "2026-01-01"}), "one type"),
        (BANK.events, pd.DataFrame({"client": ["a"]}), "expected columns among node"),
        (BANK.events, pd.DataFrame({"node": ["a"], "ts": "2026-01-01T00:00Z", "model": "x"}), "a column 'model'"),
    ],
)
def test_mistaken_arguments_are_explained(events, rows, message):
    with pytest.raises(linkstream.LinkstreamError, match=message):
        linkstream.features(random_model(), events, rows)


def test_a_relation_added_in_the_settings_reaches_every_output(tmp_path):
    settings = tmp_path / "linkstream.toml"
    settings.write_text('[relations.login]\ntopic = "logins"\nsrc = "account"\ndst = "device"\n')
    events = BANK.events | {"login": BANK.logins}
    model = linkstream.train(events, horizon="7d", until="2025-12-15", settings=settings)
    found = linkstream.backfill(model, events, settings=settings)
    logins = found["edge-probabilities"].filter(relation="login")
    assert len(logins) == len(BANK.logins) and logins["probability"].n_unique() > 50
    devices = found["node-embeddings"].filter(type="device").unnest("counters")
    before = BANK.logins.filter(pl.col("ts") < devices["as_of"][0])
    expected = before.group_by("dst").agg(pl.col("src").n_unique())
    assert dict(devices.select("node", "login_fan_in").rows()) == dict(expected.rows())
    links = found["link-scores"].filter(type="device")["links"].explode().struct.unnest()
    assert set(links.select("relation", "type").rows()) == {("login", "account")}


def test_the_tutorial_ends_with_a_better_model(capsys):
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "tutorial.py"), run_name="__main__")
    without, with_features = (float(line.split()[-1]) for line in capsys.readouterr().out.splitlines())
    assert with_features > without + 0.03
