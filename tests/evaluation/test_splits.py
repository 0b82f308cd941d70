from dataclasses import replace
from itertools import combinations, product

import numpy as np
import polars as pl
import pytest

from linkstream.evaluation import splits
from linkstream.evaluation.per_event import EventQuestion
from linkstream.evaluation.splits import Sizes
from linkstream.evaluation.views import View
from linkstream.schemas.settings import Settings
from linkstream.schemas.times import DAY, parse_time

CUTOFF, HORIZON, SIZES = parse_time("2025-12-01"), 20 * DAY, Sizes(rivals=9, unlinked=20_000)


def linked(view, relation, since=0, until=2**62):
    rows = view.events.filter(pl.col("relation") == relation, pl.col("ts").is_between(since, until, "left"))
    return {frozenset(pair) for pair in rows.select("a", "b").rows() if pair[0] != pair[1]}


def asked(fold, question, relation):
    rows = fold.pairs.filter(question=question, relation=relation)
    return [(frozenset((a, b)), label) for a, b, label in rows.select("a", "b", "label").rows()]


@pytest.mark.parametrize("relation", ["transfer", "card"])
def test_out_of_time_asks_about_the_horizon_and_shows_only_the_past(whole, relation):
    test = splits.out_of_time(whole, CUTOFF, HORIZON, SIZES, 0).test
    past, coming = linked(whole, relation, until=CUTOFF), linked(whole, relation, CUTOFF, CUTOFF + HORIZON)
    assert test.view.events.equals(whole.events.filter(pl.col("ts") < CUTOFF))
    assert dict(asked(test, "known", relation)) == {pair: pair in coming for pair in past}
    new = asked(test, "new", relation)
    assert [label for _, label in new] == ([True] + [False] * 9) * (len(new) // 10) != []
    assert all(len(pair) == 2 and pair not in past and label == (pair in coming) for pair, label in new)


def test_training_folds_do_not_change_with_the_events_after_the_cutoff(whole):
    emptied = replace(whole, events=whole.events.filter(pl.col("ts") < CUTOFF))
    one, other = (splits.out_of_time(view, CUTOFF, HORIZON, SIZES, 0).training for view in (whole, emptied))
    assert len(one) == len(other) == 8
    assert all(x.pairs.equals(y.pairs) and x.view.at + HORIZON <= CUTOFF for x, y in zip(one, other, strict=True))


def test_an_edge_silent_for_a_window_is_no_longer_known(whole):
    test = splits.out_of_time(replace(whole, window=30 * DAY), CUTOFF, HORIZON, SIZES, 0).test
    assert set(dict(asked(test, "known", "card"))) == linked(whole, "card", CUTOFF - 30 * DAY + 1, CUTOFF)


def test_edge_sampling_hides_a_tenth_of_the_edges_from_every_fold(whole):
    split, edges = splits.edge_sampling(whole, whole.relations, SIZES, 0), linked(whole, "transfer")
    rows = asked(split.test, "hidden", "transfer")
    hidden, others = ([pair for pair, label in rows if label == wanted] for wanted in (True, False))
    assert len(hidden) == len(others) == round(len(edges) / 10)
    assert linked(split.test.view, "transfer") == edges - set(hidden)
    assert not edges & set(others)
    for fold in split.training:
        taught = {pair for pair, label in asked(fold, "hidden", "transfer") if label}
        assert taught | linked(fold.view, "transfer") == edges - set(hidden)


@pytest.mark.parametrize("relation", ["transfer", "card"])
def test_weighted_unlinked_pairs_stand_for_them_all(whole, relation):
    view = whole.until(CUTOFF)
    rows = splits.at_base_rate(whole, view, HORIZON, SIZES, 0).pairs.filter(relation=relation)
    payers, partners = view.graphs[relation].sides
    every = product(payers, partners) if relation == "card" else combinations(payers, 2)
    unlinked = set(map(frozenset, every)) - linked(view, relation)
    assert rows["weight"].sum() == pytest.approx(len(unlinked), rel=0.02)
    assert rows.filter("label")["weight"].sum() == len(unlinked & linked(whole, relation, CUTOFF, CUTOFF + HORIZON))


def test_an_event_is_labelled_by_a_strictly_later_one_in_either_direction():
    rows = [(1, "a", "b"), (20, "a", "b"), (20, "c", "d"), (20, "c", "d"), (21, "e", "e"), (21, "e", "f")]
    rows += [(22, "g", "h"), (29, "b", "a"), (31, "e", "f"), (40, "g", "h")]
    events = pl.DataFrame(rows, ["ts", "src", "dst"], orient="row").with_columns(relation=pl.lit("transfer"))
    question = EventQuestion(View.of(events, Settings()), cutoff=20, horizon=9, most=100, seed=0)
    assert question.pairs.select("row", "label").rows() == [(1, True), (2, False), (3, False), (5, False), (6, False)]
    assert np.argsort(-question.recency(), kind="stable").tolist()[:2] == [2, 0]
