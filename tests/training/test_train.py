import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score
from typer.testing import CliRunner

from linkstream.cli.main import app
from linkstream.encoders.model import Model
from linkstream.offline.replay import Replay
from linkstream.offline.score import score
from linkstream.schemas.errors import LinkstreamError
from linkstream.schemas.settings import Settings
from linkstream.schemas.times import DAY
from linkstream.training.report import describe
from linkstream.training.train import train
from tests.training.banks import CUTOFF, HORIZON, START, bank_events, bank_history, bank_model, events_of

FEW = events_of(*((day, "transfer", f"a{day % 5}", f"a{day % 7}") for day in range(60)))


def scored_pairs():
    """Every pair of accounts that had a transfer before the cutoff, with whether it has one in the horizon."""
    transfers = bank_events().filter(pl.col("relation") == "transfer")
    past = transfers.filter(pl.col("ts") < CUTOFF)
    accounts = pl.concat([past["src"], past["dst"]]).unique().sort()
    pairs = accounts.to_frame("src").join(accounts.to_frame("dst"), how="cross").filter(pl.col("src") < pl.col("dst"))
    future = transfers.filter(pl.col("ts").is_between(CUTOFF, CUTOFF + HORIZON, "left"))
    met = {tuple(sorted(pair)) for pair in future.select("src", "dst").rows()}
    pairs = pairs.with_columns(relation=pl.lit("transfer"), met=pl.Series([pair in met for pair in pairs.rows()]))
    return score(bank_model(), bank_events(), pairs, CUTOFF, "cpu")


def test_known_links_are_ranked_and_calibrated_out_of_time():
    known = scored_pairs().filter("known")
    assert roc_auc_score(known["met"], known["probability"]) > 0.8
    assert known["probability"].mean() == pytest.approx(known["met"].mean(), abs=0.05)


def test_new_links_are_ranked_and_come_at_their_true_rate():
    new = scored_pairs().filter(~pl.col("known"))
    assert roc_auc_score(new["met"], new["probability"]) > 0.6
    assert 0.5 < new["probability"].sum() / new["met"].sum() < 2


def test_events_are_ranked_and_calibrated_out_of_time():
    history, probability = bank_history(), pl.concat(Replay(bank_model(), bank_events()).records())["probability"]
    judged = (history.at >= CUTOFF) & (history.at + HORIZON < history.end)
    again = history.wait(history.src, history.relation, history.dst, history.at + 1) < HORIZON
    assert roc_auc_score(again[judged], probability.filter(judged)) > 0.72
    assert probability.filter(judged).mean() == pytest.approx(again[judged].mean(), abs=0.05)


def test_a_pair_with_an_unseen_node_gets_the_base_rate_of_new_links():
    pairs = pl.DataFrame({"relation": "transfer", "src": [bank_events()["src"][0], "nobody"], "dst": "stranger"})
    found = score(bank_model(), bank_events(), pairs, CUTOFF, "cpu")["probability"]
    assert found[0] == found[1]
    assert 1e-4 < found[0] < 1e-2


def test_a_seed_repeats_its_model_whatever_follows_until():
    until = START + 50 * DAY
    model = train(FEW, Settings(), 10 * DAY, until, seed=3)
    assert model.spec.trained_until == START + 49 * DAY + 1
    assert train(FEW[:50], Settings(), 10 * DAY, seed=3).fingerprint == model.fingerprint
    assert train(FEW[:50], Settings(), 10 * DAY, seed=4).fingerprint != model.fingerprint


def test_too_little_history_is_refused_with_the_numbers():
    with pytest.raises(LinkstreamError, match=r"90d needs 112\.5 days of history, and the events span 59,"):
        train(FEW, Settings(), 90 * DAY)
    with pytest.raises(LinkstreamError, match="no events before 2025-01-01"):
        train(FEW, Settings(), DAY, until=START)


@pytest.mark.parametrize(
    "events",
    [
        events_of((0, "transfer", "a", "b"), (40, "transfer", "c", "d")),
        events_of(*((day, "transfer", "a", "a") for day in range(40))),
        pl.concat([FEW, events_of((59.5, "card", "a1", "shop"))]),
    ],
    ids=["two events", "only self-transfers", "a relation that starts at the very end"],
)
def test_odd_histories_give_usable_probabilities(events):
    model = train(events, Settings(), 10 * DAY)
    pairs = score(model, events, events.select("relation", "src", "dst"), events["ts"][-1] + 1, "cpu")
    found = np.r_[pairs["probability"], pl.concat(Replay(model, events).records())["probability"]]
    assert ((found > 0) & (found < 1)).all()


def test_a_relation_whose_pairs_never_return_gets_low_probabilities():
    events = events_of(*((day / 4, "card", f"a{day}", f"m{day}") for day in range(240)))
    records = pl.concat(Replay(train(events, Settings(), 10 * DAY), events).records())
    assert records["probability"].max() < 0.02


def test_the_report_exposes_relations_that_share_no_accounts():
    events = pl.concat([FEW, events_of((60, "card", "7", "shop"), (60, "card", "8", "shop"))])
    model = train(events, Settings(), 10 * DAY)
    assert list(model.spec.relations) == ["card", "transfer"]
    card, _, shared = describe(model.report)
    assert card == "card: 2 events, 2 pairs, 2 account nodes and 1 merchant nodes, 2025-03-02 to 2025-03-02"
    assert shared.startswith("card and transfer share 0 account nodes. That is few")


def test_the_command_replaces_a_model_but_no_other_folder(tmp_path):
    FEW.select("ts", "src", "dst").write_parquet(tmp_path / "few.parquet")

    def run(seed):
        words = f"train --horizon 10d --seed {seed} -o".split()
        return CliRunner().invoke(app, [*words, str(tmp_path / "model"), f"transfer={tmp_path / 'few.parquet'}"])

    assert "transfer: 60 events" in run(0).output
    assert run(1).exit_code == 0
    (tmp_path / "model" / "notes.txt").write_text("mine")
    assert "holds something else" in str(run(2).exception)
    assert Model.load(tmp_path / "model").report["seed"] == 1
