from xml.etree import ElementTree

import polars as pl
import pytest
from typer.testing import CliRunner

import linkstream
from linkstream import LinkstreamError
from linkstream.cli.main import app
from linkstream.offline.replay import Replay
from linkstream.schemas.times import HOUR
from tests.histories import START, event, frame
from tests.models import random_model
from tests.nodes import COLUMNS, SETTINGS, node_model

ODD = '=<script>alert("x")</script>&\x1b[2J'
TRANSFERS = [("a", "hub"), ("b", "hub"), ("c", "hub"), ("a", ODD), ("b", ODD), ("a", "own"), ("a", "own"), ("y", "z")]
EVENTS = {"transfer": frame(*(event(place * HOUR, *pair) for place, pair in enumerate(TRANSFERS)))}


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random_model().save(tmp_path / "model")
    EVENTS["transfer"].write_parquet("events.parquet")
    return lambda name, *words: (
        CliRunner().invoke(app, [name, "-m", "model", *words, "transfer=events.parquet"], catch_exceptions=False).output
    )


def test_an_owners_other_accounts_are_among_the_ten_most_similar():
    bank = linkstream.simulate(events=60_000, accounts=1_000, days=120, seed=7)
    owned = bank.truth["owners"].filter(pl.col("node").is_in(bank.events["card"]["src"].implode()))
    pairs = owned.join(owned.rename({"node": "other"}), "owner").filter(pl.col("node") != pl.col("other"))
    found = linkstream.similar(random_model(), bank.events, owned["node"])
    assert len(pairs) > 50 and len(found) == 10 * len(owned)
    assert len(pairs.join(found, ["node", "other"])) > 0.8 * len(pairs)


def test_accounts_that_never_met_are_ranked_by_the_counterparties_they_share():
    found = linkstream.similar(random_model(), EVENTS, "b", top=2, at="2023-11-15T05:00")
    assert found.select("node", "rank", "other", "shared").rows() == [("b", 1, "a", 2), ("b", 2, "c", 1)]
    assert found["overlap"][1] == pytest.approx((1 / 3) ** 0.5 / (1 / 3 + 1 / 2) ** 0.5)


def test_every_node_is_compared_with_all_others_when_there_are_few():
    found = linkstream.similar(random_model(), EVENTS)
    assert len(found.unique(["node", "other"]).filter(pl.col("node") != pl.col("other"))) == len(found) == 8 * 7


def test_a_node_is_explained_by_its_neighbours_and_hidden_links():
    table = linkstream.explain(random_model(), EVENTS, "a").table
    known = table.filter(kind="neighbour")
    assert dict(known.select("node", "count_out").rows()) == {"hub": 1, ODD: 1, "own": 2}
    assert known["attention"].sum() == pytest.approx(1)
    assert known["influence"].is_sorted(descending=True) and known["influence"].min() > 1e-3
    assert {"b", "c"} <= set(table.filter(kind="hidden")["node"])


def test_a_scored_node_is_explained_by_how_its_score_changes():
    inputs = EVENTS | {"attributes": pl.DataFrame(schema=COLUMNS)}
    found = linkstream.explain(node_model(), inputs, "y", settings=SETTINGS)
    refresh = Replay(node_model(), EVENTS["transfer"]).as_of(EVENTS["transfer"]["ts"][-1] + 1)
    node = refresh.snapshot.nodes.locate([b"account:y"])
    refresh.snapshot.other[:] = -1
    whole = float(found.summary.split(", ")[1].partition("%")[0]) / 100

    (influence,) = found.table.filter(kind="neighbour")["influence"]
    assert abs(influence) > 2e-3
    assert whole - influence == pytest.approx(refresh.scores.of(node)[0], abs=1e-3)


def test_a_pair_is_explained_by_what_it_shares_and_has_the_probability_of_score():
    found = linkstream.explain(random_model(), EVENTS, "a", "account:b")
    pair = pl.DataFrame({"relation": ["transfer"], "src": ["a"], "dst": ["b"]})
    at = pl.from_epoch(pl.Series([START + 7 * HOUR + 1]), "ms")[0]
    assert found.probability == pytest.approx(linkstream.score(random_model(), EVENTS, pair, at=at)["probability"][0])
    assert sorted(found.table.filter(kind="shared")["node"]) == [ODD, ODD, "hub", "hub"]
    assert found.table.filter(kind="neighbour").select("of", "node").rows() == [("account:a", "own")]
    assert (found.table["influence"] != 0).all()


def test_nodes_with_no_other_neighbour_are_explained_too():
    assert linkstream.explain(random_model(), EVENTS, "y", "z").table.is_empty()
    alone = linkstream.explain(random_model(), {"transfer": frame(event(0, "a", "a"))}, "a")
    assert alone.table.is_empty() and "Neighbours (0)" in alone.svg


def test_ids_stay_text_in_the_picture_the_terminal_and_a_spreadsheet(command, tmp_path):
    shown = command("explain", "--picture", "a.svg", ODD) + command("similar", "hub")
    assert "\x1b" not in shown and shown.count(r'=<script>alert("x")</script>&\x1b[2J') == 2
    elements = list(ElementTree.parse("a.svg").iter())
    assert {each.tag.split("}")[1] for each in elements} == {"svg", "g", "rect", "path", "circle", "text", "title"}
    assert r'account:=<script>alert("x")</script>&\x1b[2J' in [each.text for each in elements]
    command("explain", "-o", "a.csv", "a")
    assert "\"'=<script>" in (tmp_path / "a.csv").read_text()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["explain", "nobody", "--picture", "a.svg"], "'account:nobody' has no event in the 365d before 2023-11-15T07"),
        (["explain", "z", "--at", "2023-11-15T03:00"], "'account:z' has no event"),
        (["explain", "a", "a"], "two different nodes"),
        (["explain", "a", "b", "c"], "one or two nodes"),
        (["explain", "a", "b", "--relation", "card"], "the model has transfer"),
        (["explain", "a", "--picture", "a.png"], r"ends in \.svg"),
        (["similar"], "-o FILE to compare every node"),
        (["similar", "a", "--top", "0"], "top between 1 and"),
        (["similar", "a", "--type", "shop"], "got 'shop'"),
        (["similar", "--type", "merchant", "-o", "a.csv"], "some nodes of the type 'merchant'"),
    ],
)
def test_bad_questions_are_refused_and_write_nothing(command, tmp_path, words, message):
    with pytest.raises(LinkstreamError, match=message):
        command(*words, *([] if "-o" in words or words == ["similar"] else ["-o", "a.csv"]))
    assert not list(tmp_path.glob("a.*"))
