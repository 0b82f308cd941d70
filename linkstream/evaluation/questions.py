"""Draws the labelled pairs of one relation.

Each function gives rows of `a`, `b`, `label`, `weight` and `unit`. The bootstrap resamples whole units.
"""

from collections.abc import Callable

import numpy as np
import polars as pl

from linkstream.evaluation.graphs import Graph, ends, pair_key

KNOWN, NEW, UNLINKED, HIDDEN, EVENT = "known", "new", "new_at_base_rate", "hidden", "event"
PER_RECEIVER = 10  # ranked links, so that no hub decides the result
REDRAWS = 500
WALKED = 0.3  # the share of unlinked pairs that are drawn by a short walk


def labelled(
    a: np.ndarray, b: np.ndarray, label: np.ndarray, weight: np.ndarray | float = 1.0, unit: np.ndarray | None = None
) -> pl.DataFrame:
    unit = np.arange(len(a)) if unit is None else unit
    columns = {"a": a, "b": b, "label": label, "weight": np.full(len(a), weight), "unit": unit}
    return pl.DataFrame(columns).cast({"a": pl.Int64, "b": pl.Int64, "label": pl.Boolean, "unit": pl.Int64})


def some(rows: pl.DataFrame, most: int, rng: np.random.Generator) -> pl.DataFrame:
    return rows[rng.permutation(len(rows))[:most]]


def known_pairs(graph: Graph, coming: pl.DataFrame, most: int, rng: np.random.Generator) -> pl.DataFrame:
    """Live edges, labelled by whether they are among the `coming` events."""
    edges = some(graph.edges, most, rng)
    return labelled(*ends(edges), np.isin(edges["pair"], coming["pair"]))


def new_links(graph: Graph, coming: pl.DataFrame) -> pl.DataFrame:
    """The first coming event of each pair that has no edge, and whose ends both have others."""
    first = coming.unique("pair", keep="first", maintain_order=True).join(
        graph.edges, "pair", "anti", maintain_order="left"
    )
    a, b = ends(first)
    return first.filter((graph.degree[a] > 0) & (graph.degree[b] > 0))


def ranked_links(graph: Graph, coming: pl.DataFrame, most: int, rivals: int, rng: np.random.Generator) -> pl.DataFrame:
    """Units of one new link, followed by `rivals` pairs of its payer with nodes that it does not meet."""
    links = new_links(graph, coming)
    links = some(links, len(links), rng).filter(pl.int_range(pl.len()).over("b") < PER_RECEIVER)[:most]
    payer, partner = ends(links)
    payers = np.repeat(payer, rivals)
    _, others, apart = _strangers(
        graph, coming, len(payers), lambda places: (payers[places], rng.choice(graph.sides[1], len(places)))
    )
    filled = apart.reshape(-1, rivals).all(axis=1)  # a payer who meets everyone has no rivals
    b = np.c_[partner, others.reshape(-1, rivals)][filled].ravel()
    unit, place = np.divmod(np.arange(len(b)), 1 + rivals)
    return labelled(payer[filled][unit], b, place == 0, unit=unit)


def hidden_links(graph: Graph, hidden: pl.DataFrame, most: int, rng: np.random.Generator) -> pl.DataFrame:
    """Hidden edges and as many uniform non-edges. `graph` is from before they were hidden."""
    a, b = ends(some(hidden, most, rng))
    if not graph.two_sided:  # non-edges have no direction, so the edges must show none
        a, b = rng.permuted(np.stack([a, b]), axis=0)
    one, other, apart = _strangers(
        graph, hidden, len(a), lambda places: tuple(rng.choice(side, len(places)) for side in graph.sides)
    )
    return labelled(np.r_[a, one[apart]], np.r_[b, other[apart]], np.arange(len(a) + apart.sum()) < len(a))


def unlinked_pairs(graph: Graph, coming: pl.DataFrame, draws: int, rng: np.random.Generator) -> pl.DataFrame:
    """A sample of all pairs without an edge, each weighted by how many it stands for.

    Likely links are so rare that uniform draws would find none, so draws favour busy and nearby nodes.
    """
    links = new_links(graph, coming)
    if links.is_empty():
        return labelled(*ends(links), np.zeros(0, bool))
    payers, partners = (_draw_chances(graph, side) for side in graph.sides)
    a = rng.choice(graph.size, draws, p=payers)
    b = np.where(rng.random(draws) < WALKED, graph.wander(a, rng), rng.choice(graph.size, draws, p=partners))
    apart = _are_apart(a, b, _taken(graph, coming))
    a, b = a[apart], b[apart]
    orders = [(a, b)] if graph.two_sided else [(a, b), (b, a)]
    chance = sum(payers[x] * (WALKED * graph.wander_chance(x, y) + (1 - WALKED) * partners[y]) for x, y in orders)
    kept = some(links, draws // 5, rng)
    met = labelled(*ends(kept), np.ones(len(kept), bool), len(links) / len(kept))
    return pl.concat([met, labelled(a, b, np.zeros(len(a), bool), 1 / (draws * chance), len(kept) + np.arange(len(a)))])


def _draw_chances(graph: Graph, nodes: np.ndarray) -> np.ndarray:
    """Half uniform over `nodes`, and half by their degree: `[size]`."""
    chance = np.zeros(graph.size)
    chance[nodes] = (1 / len(nodes) + graph.degree[nodes] / graph.degree[nodes].sum()) / 2
    return chance


def _strangers(
    graph: Graph, coming: pl.DataFrame, count: int, draw: Callable[[np.ndarray], tuple[np.ndarray, ...]]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Pairs from `draw(places)`, redrawn while they are or will be linked, and where that succeeded."""
    a, b = np.zeros((2, count), np.int64)
    apart, taken = np.zeros(count, bool), _taken(graph, coming)
    for _ in range(REDRAWS):
        if not len(places := np.flatnonzero(~apart)):
            break
        a[places], b[places] = draw(places)
        apart[places] = _are_apart(a[places], b[places], taken)
    return a, b, apart


def _taken(graph: Graph, coming: pl.DataFrame) -> np.ndarray:
    return np.union1d(graph.edges["pair"], coming["pair"])


def _are_apart(a: np.ndarray, b: np.ndarray, taken: np.ndarray) -> np.ndarray:
    key = pair_key(a, b)
    return (a != b) & (np.searchsorted(taken, key, "left") == np.searchsorted(taken, key, "right"))
