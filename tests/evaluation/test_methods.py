import numpy as np
import polars as pl
import pytest

from linkstream.evaluation.counters import event_counters
from linkstream.evaluation.graphs import ends
from linkstream.evaluation.heuristics import STRUCTURAL, recency
from linkstream.evaluation.served import Parts, served, served_events
from linkstream.evaluation.views import View
from linkstream.offline.backfill import backfill
from linkstream.offline.score import score
from linkstream.offline.timeline import Timeline
from linkstream.schemas.settings import Settings
from linkstream.schemas.times import parse_time
from tests.models import random_model

CUTOFF = parse_time("2025-12-01")


def test_heuristics_give_their_textbook_values():
    edges = ["ab", "ba", "ac", "ad", "eb", "ec", "cf"]
    events = pl.DataFrame({"src": [e[0] for e in edges], "dst": [e[1] for e in edges]})
    view = View.of(events.with_columns(ts=np.arange(1, 8), relation=pl.lit("transfer")), Settings())
    graph, a, b = view.graphs["transfer"], np.array([0, 0]), np.array([4, 1])  # a with e, and a with b
    assert {name: heuristic(graph, a, b).tolist() for name, heuristic in STRUCTURAL.items()} == {
        "Common neighbours": [2, 0],
        "Jaccard": [2 / 3, 0],
        "Adamic-Adar": [pytest.approx(1 / np.log(2) + 1 / np.log(3)), 0],
        "Preferential attachment": [6, 6],
    }
    assert recency(graph, a, b).tolist() == [4, 2]


@pytest.mark.parametrize("steps", [2, 3])
def test_walks_equal_matrix_products(whole, steps):
    graph, rng = whole.graphs["transfer"], np.random.default_rng(0)
    (a, b), weight = rng.choice(graph.sides[0], (2, 500)), rng.random(graph.size)
    dense = graph.adjacency.toarray()
    expected = np.linalg.matrix_power(dense * weight, steps - 1) @ dense
    np.testing.assert_allclose(graph.walks(a, b, weight, steps), expected[a, b])


def test_event_counters_ignore_later_events(whole):
    rows = np.arange(1_000, 2_000)
    np.testing.assert_array_equal(event_counters(whole.events, rows), event_counters(whole.events[:2_000], rows))


def test_the_models_rows_are_what_score_and_backfill_give(events, whole):
    model, view = random_model(), whole.until(CUTOFF)
    later = whole.events.filter(pl.col("ts") >= CUTOFF)
    scored = score(model, events, later.select("relation", "src", "dst"), CUTOFF)
    np.testing.assert_allclose(served(model)(None)(view, later), scored["probability"], rtol=1e-5)
    records = pl.concat(chunk for _, chunk in backfill(model, Timeline([events]), Settings(), ["edge-probabilities"]))
    found = served_events(model, whole.events, CUTOFF)
    np.testing.assert_allclose(found[-len(later) :], records["probability"][-len(later) :], atol=1e-4)


def test_the_edge_gru_answers_for_known_pairs_only(whole):
    view = whole.until(CUTOFF)
    later = whole.meetings("card", CUTOFF)
    found = Parts(random_model()).edge_probability(view, later)
    known = view.graphs["card"].adjacency[ends(later)] > 0
    assert 0 < known.sum() < len(known)
    np.testing.assert_array_equal((found > 0) & (found < 1), known)
