import subprocess
import sys
from contextlib import nullcontext

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from linkstream.cli.main import main
from linkstream.engine.cores import ONE_CORE
from linkstream.engine.refresh import Refresh
from linkstream.offline import backfill
from linkstream.schemas.times import DAY
from tests.histories import START, simulated, write_files
from tests.models import random_model

EVENTS = simulated(3000, 100, 70)
INPUTS = ["transfer=transfer.parquet", "card=card.parquet"]


@pytest.fixture
def linkstream(tmp_path, monkeypatch):
    """Runs a command in a folder that has a model and events, and returns its error message, if any."""

    def run(*words):
        monkeypatch.setattr(sys, "argv", ["linkstream", *words])
        with pytest.raises(SystemExit) as exit:
            main()
        return exit.value.code or None

    monkeypatch.chdir(tmp_path)
    random_model(trained_until=EVENTS["ts"][1000]).save(tmp_path / "model")
    write_files(EVENTS.sample(fraction=1, shuffle=True, seed=0), tmp_path)
    return run


def test_help_imports_nothing_heavy():
    script = "import sys, linkstream.cli.main; print({'torch', 'polars', 'numpy', 'faust'} & set(sys.modules))"

    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_backfill_writes_every_event_and_each_snapshot_with_in_sample_marked(linkstream, capsys):
    assert linkstream("backfill", "-m", "model", "--every", "30d", "-o", "out", *INPUTS) is None

    edges, nodes = pl.read_parquet("out/edge-probabilities"), pl.read_parquet("out/node-embeddings")
    assert edges["id"].to_list() == EVENTS["id"].to_list()
    assert edges["in_sample"].to_list() == (EVENTS["ts"] < EVENTS["ts"][1000]).to_list()
    assert "edge-probabilities: 3,000 records, 1,000 of them in_sample" in capsys.readouterr().out
    assert edges.schema["ts"] == pl.Datetime("ms", "UTC")
    *earlier, last = nodes["as_of"].unique().sort().dt.epoch("ms")
    assert earlier == [t for t in range(0, last, 30 * DAY) if t > EVENTS["ts"][0]]
    assert last == EVENTS["ts"][-1] // 3_600_000 * 3_600_000
    assert len(pl.read_parquet("out/link-scores")) == len(nodes)


def test_an_interrupted_backfill_looks_unfinished_and_goes_on_to_the_same_result(linkstream, monkeypatch, tmp_path):
    monkeypatch.setattr(backfill, "NODES_PER_PART", 40)
    monkeypatch.setattr(backfill, "all_cores", lambda: nullcontext(ONE_CORE))
    linkstream("backfill", "-m", "model", "-o", "whole", *INPUTS)
    links, calls = Refresh.links, []

    def interrupted_once(refresh, nodes):
        calls.append(len(nodes))
        if len(calls) == 2:
            raise KeyboardInterrupt
        return links(refresh, nodes)

    monkeypatch.setattr(Refresh, "links", interrupted_once)
    assert linkstream("backfill", "-m", "model", "-o", "out", *INPUTS)
    assert [path.name for path in (tmp_path / "out").iterdir()] == [".unfinished"]
    linkstream("backfill", "-m", "model", "-o", "out", *INPUTS)

    assert sum(calls) == len(pl.read_parquet("out/link-scores")) + calls[1]
    for topic in ("edge-probabilities", "node-embeddings"):
        assert_frame_equal(pl.read_parquet(f"out/{topic}"), pl.read_parquet(f"whole/{topic}"), abs_tol=1e-4)


def test_a_bad_row_is_named_and_leaves_no_output(linkstream, tmp_path):
    (tmp_path / "bad.csv").write_text(f"ts,src,dst,amount\n{START},a,b,1\n{START},a,b,NaN\n")

    error = linkstream("backfill", "-m", "model", "-o", "out", "transfer=bad.csv")
    assert all(part in error for part in ("bad.csv", "row 3", "amount"))
    assert not (tmp_path / "out").exists()


def test_score_is_symmetric_keeps_ids_as_text_and_writes_no_formula(linkstream, tmp_path):
    src, dst = EVENTS.filter(relation="transfer").select("src", "dst").row(-100)
    (tmp_path / "pairs.csv").write_text(
        f"relation,src,dst\ntransfer,{src},{dst}\ntransfer,{dst},{src}\ncard,007,=1+1\n"
    )

    linkstream("score", "-m", "model", "--at", "2026-01-01", "--pairs", "pairs.csv", "-o", "scores.csv", *INPUTS)

    scores = pl.read_csv("scores.csv")
    assert scores["known"].to_list() == [True, True, False]
    assert scores["probability"][0] == pytest.approx(scores["probability"][1], abs=1e-6)
    assert scores.select("src", "dst").row(2) == ("007", "'=1+1")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["-m", "nowhere", "-o", "out", *INPUTS], "expected a folder written by `linkstream train` at nowhere"),
        (["-m", "model", "-o", "out", "--only", "edges", *INPUTS], "expected topics among edge-probabilities"),
        (["-m", "model", "-o", "out", "--every", "90m", *INPUTS], "a multiple of refresh.every, 1h"),
        (["-m", "model", "-o", "out", "--until", "2001-01-01", *INPUTS], "none in that range"),
        (["-m", "model", "-o", "out", "-c", "missing.toml", *INPUTS], "cannot read the settings in missing.toml"),
        (["-m", "model", *INPUTS], "expected -o DIR"),
    ],
)
def test_a_mistake_gets_a_message(linkstream, words, message):
    assert message in linkstream("backfill", *words)


def test_an_unknown_setting_is_an_error(linkstream, tmp_path):
    (tmp_path / "linkstream.toml").write_text("[kafka]\nbroker = 'x'\n")

    assert "kafka.broker: unknown setting" in linkstream("status")
