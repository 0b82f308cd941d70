"""The nodes' live listed edges side by side in memory, with what the path figures read of each."""

import numpy as np
from numba import njit

from linkstream.encoders.bins import CATEGORY, COUNT, LAST
from linkstream.schemas.times import DAY

# An edge's traits: its probability, 1 falling to 0 with age, the share of events sent, age in days, last category.
WEIGHT, FRESH, SENT, AGE, KIND = range(5)
FRESH_DAYS = 14  # the age at which FRESH is a half


class Listing:
    """Filled as nodes are asked for. A node's edges in a relation are `bounds[node, relation : relation + 2]`."""

    def __init__(self, nodes: int, edges: int, relations: int) -> None:
        self.filled = np.zeros(nodes, bool)
        self.bounds = np.zeros((nodes, relations + 1), np.uint32)
        self.other = np.empty(edges, np.uint32)
        self.traits = np.empty((edges, KIND + 1), np.float32)
        self._used = 0

    def add(self, nodes: np.ndarray, cells: np.ndarray, other: np.ndarray, traits: np.ndarray) -> None:
        """`cells` is, for each edge in list order, its node's place in `nodes` times the relations, plus its own."""
        relations = self.bounds.shape[1] - 1
        starts = self._used + np.r_[0, np.bincount(cells, minlength=len(nodes) * relations).cumsum()]
        self.bounds[nodes] = starts[np.arange(len(nodes))[:, None] * relations + np.arange(relations + 1)]
        added = slice(self._used, starts[-1])
        self.other[added], self.traits[added], self.filled[nodes], self._used = other, traits, True, added.stop


def edge_traits(rows: np.ndarray, probability: np.ndarray, at: int) -> np.ndarray:
    age, sent = (at - rows[:, LAST]) / DAY, rows[:, COUNT] / (rows[:, COUNT] + rows[:, COUNT + 1])
    columns = [probability, 1 / (1 + age / FRESH_DAYS), sent, age, rows.view(np.float32)[:, CATEGORY]]
    return np.stack(columns, axis=1, dtype=np.float32)


@njit(cache=True, nogil=True)
def list_sums(bounds: np.ndarray, traits: np.ndarray) -> np.ndarray:
    """Per node and relation, the summed WEIGHT and FRESH of its edges: float32 `[nodes, 2 * relations]`."""
    sums = np.zeros((len(bounds), 2 * (bounds.shape[1] - 1)), np.float32)
    for node in range(len(bounds)):
        for relation in range(bounds.shape[1] - 1):
            for edge in range(bounds[node, relation], bounds[node, relation + 1]):
                sums[node, 2 * relation] += traits[edge, WEIGHT]
                sums[node, 2 * relation + 1] += traits[edge, FRESH]
    return sums
