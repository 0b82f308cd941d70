"""The nodes' live listed edges side by side in memory, with what the networks and the path figures read of each."""

import numpy as np

from linkstream.encoders.bins import CATEGORY, COUNT, LAST
from linkstream.encoders.kernels import AHEAD, kernel, prefetch
from linkstream.schemas.times import DAY

# An edge's traits: its probability, its age in days, its events out and in, and the last one's category.
WEIGHT, AGE, OUT, IN, KIND = range(5)
FRESH_DAYS = 14  # the age at which `freshness` is a half


class Listing:
    """Filled as nodes are asked for. A node's edges in a relation are `bounds[node, relation : relation + 2]`."""

    def __init__(self, nodes: int, edges: int, relations: int) -> None:
        self.filled = np.zeros(nodes, bool)
        self.bounds = np.zeros((nodes, relations + 1), np.uint32)
        self.other = np.empty(edges, np.uint32)
        self.traits = np.empty((edges, KIND + 1), np.float32)
        self._used = 0

    def add(self, nodes: np.ndarray, cells: np.ndarray, other: np.ndarray) -> np.ndarray:
        """Returns the edges' traits, to be filled in.

        `cells` is, for each edge in list order, its node's place in `nodes` times the relations, plus its own.
        """
        relations = self.bounds.shape[1] - 1
        starts = self._used + np.r_[0, np.bincount(cells, minlength=len(nodes) * relations).cumsum()]
        self.bounds[nodes] = starts[np.arange(len(nodes))[:, None] * relations + np.arange(relations + 1)]
        added = slice(self._used, starts[-1])
        self.other[added], self.filled[nodes], self._used = other, True, added.stop
        return self.traits[added]

    def rows(self, nodes: np.ndarray, relation: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Where the nodes' edges are, in all relations or in one, and each one's place in `nodes`."""
        columns = [0, -1] if relation is None else [relation, relation + 1]
        starts, ends = self.bounds.take(nodes, axis=0).T[columns].astype(np.int64)
        place = np.repeat(np.arange(len(nodes)), sizes := ends - starts)
        return np.arange(len(place)) + (ends - sizes.cumsum())[place], place

    def sums(self, nodes: np.ndarray) -> np.ndarray:
        """Per node and relation, its edges' summed probability and freshness: float32 `[nodes, 2 * relations]`."""
        _sum(self.bounds[nodes], self.traits, sums := np.zeros((len(nodes), 2 * self.bounds.shape[1] - 2), np.float32))
        return sums


@kernel
def copy_traits(rows: np.ndarray, at: int, traits: np.ndarray) -> None:
    """All but WEIGHT."""
    softs = rows.view(np.float32)
    for edge, out in enumerate(traits):
        out[AGE], out[KIND] = (at - rows[edge, LAST]) / DAY, softs[edge, CATEGORY]
        out[OUT], out[IN] = rows[edge, COUNT], rows[edge, COUNT + 1]


def listed_edges(lists: np.ndarray, other: np.ndarray, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The edges in the nodes' `lists` whose `other` end is not -1, and each one's place in `nodes`."""
    edges, counts = np.empty(len(nodes) * lists.shape[1] * lists.shape[2], np.int32), np.empty(len(nodes), np.int64)
    total = _collect(lists, other, nodes.astype(np.int64, copy=False), edges, counts)
    return edges[:total].astype(np.int64), np.repeat(np.arange(len(nodes)), counts)


@kernel
def count_links(owner: np.ndarray, relation: np.ndarray, other: np.ndarray, degrees: np.ndarray) -> None:
    """Add to `degrees[node, relation]` the edges whose `other` end is neither -1 nor their owner."""
    for edge, end in enumerate(other):
        degrees[owner[edge], relation[edge]] += end >= 0 and end != owner[edge]


@kernel
def freshness(traits: np.ndarray, edge: int) -> float:
    """1, falling to 0 with age."""
    return FRESH_DAYS / (FRESH_DAYS + traits[edge, AGE])


@kernel
def share_sent(traits: np.ndarray, edge: int) -> float:
    return traits[edge, OUT] / (traits[edge, OUT] + traits[edge, IN])


@kernel
def _sum(bounds: np.ndarray, traits: np.ndarray, sums: np.ndarray) -> None:
    for node in range(len(bounds)):
        for relation in range(bounds.shape[1] - 1):
            for edge in range(bounds[node, relation], bounds[node, relation + 1]):
                sums[node, 2 * relation] += traits[edge, WEIGHT]
                sums[node, 2 * relation + 1] += freshness(traits, edge)


@kernel
def _collect(lists: np.ndarray, other: np.ndarray, nodes: np.ndarray, edges: np.ndarray, counts: np.ndarray) -> int:
    total = 0
    for i, node in enumerate(nodes):
        start = total
        for relation in range(lists.shape[1]):
            prefetch(lists, nodes[min(i + AHEAD, len(nodes) - 1)] * lists.strides[0] + relation * lists.strides[1])
            for edge in lists[node, relation]:
                if edge < 0:
                    break
                edges[total] = edge
                total += other[edge] >= 0
        counts[i] = total - start
    return total
