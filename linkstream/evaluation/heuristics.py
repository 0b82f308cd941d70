"""Link scores that need no training. Between two node types, walks of three steps stand in for common neighbours."""

from collections.abc import Callable

import numpy as np
import polars as pl

from linkstream.evaluation.graphs import Graph, ends, pair_key
from linkstream.evaluation.splits import Method
from linkstream.evaluation.views import View, by_part

Heuristic = Callable[[Graph, np.ndarray, np.ndarray], np.ndarray]


def common_neighbours(graph: Graph, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return graph.walks(a, b, np.ones(graph.size), graph.steps)


def jaccard(graph: Graph, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The common neighbours' share of all neighbours, or the three-step walks' share of those that could exist."""
    common = common_neighbours(graph, a, b)
    possible = preferential_attachment(graph, a, b) if graph.two_sided else graph.degree[a] + graph.degree[b] - common
    return common / np.maximum(possible, 1)


def adamic_adar(graph: Graph, a: np.ndarray, b: np.ndarray, steps: int | None = None) -> np.ndarray:
    return graph.walks(a, b, 1 / np.log(np.maximum(graph.degree, 2)), steps or graph.steps)


def preferential_attachment(graph: Graph, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return graph.degree[a] * graph.degree[b]


def recency(graph: Graph, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The time of the pair's last event. Without an edge, that of whichever end has been silent longer."""
    last = np.zeros(graph.size)
    for end in ends(graph.edges):
        np.maximum.at(last, end, graph.edges["ts"].to_numpy())
    own = pl.DataFrame({"pair": pair_key(a, b)}).join(graph.edges, "pair", "left", maintain_order="left")["ts"]
    return np.where(own.is_null(), np.minimum(last[a], last[b]), own.to_numpy())


STRUCTURAL: dict[str, Heuristic] = {
    "Common neighbours": common_neighbours,
    "Jaccard": jaccard,
    "Adamic-Adar": adamic_adar,
    "Preferential attachment": preferential_attachment,
}


def untrained(heuristic: Heuristic) -> Method:
    def scorer(view: View, pairs: pl.DataFrame) -> np.ndarray:
        return by_part(pairs, ["relation"], lambda part, relation: heuristic(view.graphs[relation], *ends(part)))

    return lambda _: scorer
