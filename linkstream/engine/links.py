"""Chooses the links that a node's record shows: its strongest known ones, and its likeliest new ones."""

import numpy as np
import polars as pl

from linkstream.encoders.bins import COUNT
from linkstream.engine.inference import Inference
from linkstream.engine.walks import nearby

SHOWN = 10  # of each kind
NEARBY = 12  # candidates per relation, from short walks
POPULAR = 4  # and from among the busiest nodes


class LinkFinder:
    def __init__(self, inference: Inference) -> None:
        self._inference, self._snapshot = inference, inference.snapshot
        spec = self._snapshot.adjacency.tracks.spec
        ends = [tuple(map(spec.types.index, pair)) for pair in spec.relations.values()]
        self._roles = sorted({(code, *role) for code, pair in enumerate(ends) for role in (pair, pair[::-1])})
        self._popular = {(code, far): self._busiest(code, far) for code, _, far in self._roles}

    def links(self, nodes: np.ndarray) -> pl.DataFrame:
        """Rows of `place` in `nodes`, `other`, `relation`, `known` and `probability`, likeliest first per place."""
        edges, place = self._snapshot.listed(nodes)
        listed = np.stack([place, self._snapshot.adjacency.relation[edges], self._snapshot.other[edges]])
        place, relation, other = np.concatenate([listed, *(self._strangers(nodes, *role) for role in self._roles)], 1)
        found = pl.DataFrame(
            {
                "place": place,
                "other": other,
                "relation": relation,
                "known": np.arange(len(place)) < len(edges),
                "probability": self._inference.probability(nodes[place], relation, other),
            }
        ).sort("place", "probability", descending=[False, True], maintain_order=True)
        rank = pl.when("known").then(pl.col("known").cum_sum()).otherwise((~pl.col("known")).cum_sum())
        return found.filter(rank.over("place") <= SHOWN)

    def _strangers(self, nodes: np.ndarray, relation: int, near_type: int, far_type: int) -> np.ndarray:
        """Candidates that have no edge in `relation`, as rows of place, relation and other: `[3, candidates]`."""
        snapshot = self._snapshot
        places = np.flatnonzero(snapshot.node_type[nodes] == near_type)
        walked = nearby(nodes[places], far_type, NEARBY, snapshot.lists, snapshot.other, snapshot.node_type)
        popular = self._popular[relation, far_type]
        unwalked = np.where((walked[:, :, None] == popular).any(axis=1), -1, popular)
        others = np.concatenate([walked, unwalked], axis=1)
        row, column = np.nonzero((others >= 0) & (others != nodes[places, None]))
        found = np.stack([places[row], np.full(len(row), relation), others[row, column]])
        return found[:, snapshot.find(nodes[found[0]], found[1], found[2]) < 0]

    def _busiest(self, relation: int, node_type: int) -> np.ndarray:
        """The nodes of a type with most events, among those that have an edge in `relation`."""
        snapshot = self._snapshot
        nodes = np.flatnonzero((snapshot.node_type == node_type) & (snapshot.lists[:, relation, 0] >= 0))
        nodes = nodes[snapshot.other[snapshot.lists[nodes, relation, 0]] >= 0]
        events = snapshot.nodes.rows[nodes, COUNT] + snapshot.nodes.rows[nodes, COUNT + 1]
        ranked = pl.DataFrame({"node": nodes, "events": events, "hash": snapshot.adjacency.node_hash[nodes]})
        return ranked.top_k(POPULAR, by=["events", "hash"]).sort("hash")["node"].to_numpy()
