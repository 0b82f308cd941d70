import json
import re
from functools import partial

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

import linkstream
from linkstream.cli.main import app
from linkstream.evaluation import evaluate as evaluating
from linkstream.evaluation.report import render
from linkstream.evaluation.splits import Sizes
from linkstream.schemas.errors import LinkstreamError
from linkstream.schemas.settings import Settings
from linkstream.schemas.times import DAY, parse_time
from tests.models import RELATIONS, random_model

QUICK = Sizes(links=100, rivals=19, unlinked=2_000, resamples=3)
HEURISTICS = ["Common neighbours", "Jaccard", "Adamic-Adar", "Preferential attachment"]


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    for name in ("evaluate", "evaluate_static"):
        monkeypatch.setattr(evaluating, name, partial(getattr(evaluating, name), sizes=QUICK))


@pytest.fixture
def trained_on(monkeypatch):
    """Swaps training for random weights, and lists the events that it was given."""
    given = []

    def train(events, settings, horizon, seed):
        given.append(events)
        return random_model(horizon=horizon)

    monkeypatch.setattr(evaluating, "train", train)
    return given


def run(*words):
    return CliRunner().invoke(app, ["evaluate", *map(str, words)], catch_exceptions=False).output


def value(result, method, metric="roc_auc"):
    return result["methods"][method]["metrics"][metric]["value"]


def test_the_command_writes_metrics_and_a_self_contained_report(bank, tmp_path):
    bank["transfer"].write_parquet(tmp_path / "transfer.parquet")
    (tmp_path / "notes.txt").write_text("mine")
    printed = run("--horizon", "20d", "-o", tmp_path, f"transfer={tmp_path / 'transfer.parquet'}")
    found = json.loads((tmp_path / "metrics.json").read_text())
    questions = found["relations"]["transfer"]
    assert (found["cutoff"], list(questions)) == ("2025-12-05T00:00:00Z", ["known", "new", "new_at_base_rate", "event"])
    learnt = ["linkstream", "LightGBM on counters", "Edge GRU alone", "Node GRUs alone"]
    assert list(questions["known"]["methods"]) == [*learnt, *HEURISTICS, "Recency"]
    assert min(value(questions["known"], method) for method in learnt) > 0.6
    assert f"transfer, known: ROC AUC {value(questions['known'], 'linkstream'):.3f}, against" in printed
    page = (tmp_path / "report.html").read_text()
    assert page.count('alt="Calibration') == 3
    assert re.findall(r'(?:src|href)="(\w+):', page) == ["data"] * 11
    assert (tmp_path / "notes.txt").read_text() == "mine"

    hostile = render(found | {"relations": {"<script>x</script>": {"event": questions["event"]}}})
    assert "<script>" not in hostile
    assert "&lt;script&gt;x" in hostile


def test_models_are_trained_before_the_cutoff_and_one_without_the_named_relation(bank, events, trained_on):
    found = linkstream.evaluate(bank, horizon="20d", cutoff="2025-12-01", without="card")
    past = events.filter(pl.col("ts") < parse_time("2025-12-01"))
    assert trained_on[0].equals(past)
    assert trained_on[1].equals(past.filter(relation="transfer"))
    assert set(found["relations"]) == set(RELATIONS)
    assert all("linkstream without card" in result["methods"] for result in found["relations"]["transfer"].values())


def test_edge_sampling_trains_without_the_hidden_edges_and_a_seed_repeats_it(events, trained_on):
    cards = events.filter(relation="card")
    one, other = (evaluating.evaluate(cards, Settings(), "edge-sampling", 20 * DAY) for _ in range(2))
    hidden = one["relations"]["card"]["hidden"]
    assert one == other
    assert hidden["base_rate"] == 0.5
    assert trained_on[0].n_unique(["src", "dst"]) == cards.n_unique(["src", "dst"]) - hidden["links"]
    assert "log_loss" not in hidden["methods"]["linkstream"]["metrics"]


def test_a_relation_that_starts_after_the_cutoff_leaves_the_other_measured(events, trained_on):
    cutoff = parse_time("2025-12-01")
    late_cards = events.filter((pl.col("relation") == "transfer") | (pl.col("ts") >= cutoff))
    found = evaluating.evaluate(late_cards, Settings(), horizon=20 * DAY, cutoff=cutoff)
    assert list(found["relations"]["card"]) == ["event"]
    assert value(found["relations"]["transfer"]["known"], "LightGBM on counters") > 0.6


def test_attributes_reveal_the_hidden_edges_of_a_static_graph(tmp_path):
    club, rng = np.arange(600) // 20, np.random.default_rng(0)
    src = rng.integers(600, size=900)
    pl.DataFrame({"src": src, "dst": club[src] * 20 + rng.integers(20, size=900)}).write_csv(tmp_path / "edges.csv")
    pl.DataFrame({"node": range(600), "club": club}).write_csv(tmp_path / "nodes.csv")
    run("--nodes", tmp_path / "nodes.csv", "-o", tmp_path, f"transfer={tmp_path / 'edges.csv'}")
    found = json.loads((tmp_path / "metrics.json").read_text())
    hidden = found["relations"]["transfer"]["hidden"]
    assert list(hidden["methods"]) == ["linkstream", "LightGBM on counters", *HEURISTICS]
    assert value(hidden, "Jaccard") < 0.7 < 0.85 < value(hidden, "linkstream")
    assert "invented times" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "expected more than a horizon of 90d on each side of the cutoff"),
        (["--horizon", "20d", "--cutoff", "2025-12-25"], "the events span 119"),
        (["--horizon", "0d"], "there is nothing to find"),
        (["--protocol", "random"], "expected the protocol out-of-time or edge-sampling"),
        (["--protocol", "edge-sampling", "--cutoff", "2025-12-01"], "edge sampling has no cutoff"),
        (["--without", "transfer"], "one of several relations"),
        (["--static", "--horizon", "9d"], "a static graph has no times"),
    ],
)
def test_a_bad_request_is_refused_and_writes_nothing(bank, tmp_path, words, message):
    bank["transfer"].write_parquet(tmp_path / "transfer.parquet")
    with pytest.raises(LinkstreamError, match=message):
        run(*words, "-o", tmp_path / "out", f"transfer={tmp_path / 'transfer.parquet'}")
    assert not (tmp_path / "out").exists()


def test_a_model_that_has_seen_past_the_cutoff_is_refused(bank):
    model = random_model(horizon=20 * DAY, trained_until=parse_time("2025-12-02"))
    with pytest.raises(LinkstreamError, match="trained until 2025-12-02T00:00:00Z, so it has seen"):
        linkstream.evaluate(bank, model=model, cutoff="2025-12-01")
