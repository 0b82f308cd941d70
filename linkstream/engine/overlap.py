"""How far two nodes deal with the same counterparties, as a cosine in which rare counterparties count most."""

import numpy as np
from numba import njit

from linkstream.encoders.bins import COUNT
from linkstream.engine.snapshot import Snapshot


class Overlap:
    """An edge weighs log(1 + its events) / sqrt(its far end's counterparties in the relation)."""

    def __init__(self, snapshot: Snapshot) -> None:
        adjacency, (nodes, relations, _) = snapshot.adjacency, snapshot.lists.shape
        owner, relation = (
            array[: len(snapshot.edges)].astype(np.int64) for array in (adjacency.owner, adjacency.relation)
        )
        degree = np.bincount((owner * relations + relation)[snapshot.other >= 0], minlength=nodes * relations)
        crowd = degree.reshape(nodes, relations)[snapshot.other, relation]
        events = snapshot.edges.rows[: len(snapshot.edges), COUNT : COUNT + 2].sum(axis=1)
        self._graph = snapshot.lists, snapshot.other, np.log1p(events) / np.sqrt(np.maximum(crowd, 1))
        self._node_type = snapshot.node_type

    def candidates(self, nodes: np.ndarray, count: int) -> np.ndarray:
        """Nodes of the same type that are listed by the same counterparties: `[nodes, count]`, -1 padded."""
        return _candidates(nodes, count, self._node_type, *self._graph)

    def between(self, nodes: np.ndarray, others: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The cosine and the number of shared counterparties of each node with its row of `others`."""
        return _between(nodes, others, *self._graph)


@njit(cache=True, nogil=True)
def _candidates(nodes, count, node_type, lists, other, weight):  # type: ignore[no-untyped-def]
    found, mass = np.full((len(nodes), count), -1), np.zeros(len(lists))
    reached = np.empty(lists.shape[1] * lists.shape[2] ** 2, np.int64)
    for i, node in enumerate(nodes):
        size = 0
        for relation, listed in enumerate(lists[node]):
            for first in listed:
                if first < 0 or other[first] < 0:
                    continue
                for second in lists[other[first], relation]:
                    far = other[second] if second >= 0 else -1
                    if far >= 0 and far != node and node_type[far] == node_type[node]:
                        if mass[far] == 0:
                            reached[size] = far
                            size += 1
                        mass[far] += weight[first] ** 2
        best = reached[np.argsort(-mass[reached[:size]], kind="mergesort")[:count]]
        found[i, : len(best)] = best
        mass[reached[:size]] = 0
    return found


@njit(cache=True, nogil=True)
def _between(nodes, others, lists, other, weight):  # type: ignore[no-untyped-def]
    cosine, shared = np.zeros(others.shape), np.zeros(others.shape, np.int64)
    own = np.zeros(lists.shape[:2])
    for i, node in enumerate(nodes):
        own_square = _mark(own, lists[node], other, weight, 1.0)
        for j, candidate in enumerate(others[i]):
            if candidate < 0:
                continue
            product = square = 0.0
            for relation, listed in enumerate(lists[candidate]):
                for edge in listed:
                    if edge >= 0 and other[edge] >= 0:
                        product += own[other[edge], relation] * weight[edge]
                        square += weight[edge] ** 2
                        shared[i, j] += own[other[edge], relation] > 0
            cosine[i, j] = product / np.sqrt(own_square * square) if product else 0.0
        _mark(own, lists[node], other, weight, 0.0)
    return cosine, shared


@njit(cache=True, nogil=True)
def _mark(own, lists, other, weight, on):  # type: ignore[no-untyped-def]
    square = 0.0
    for relation, listed in enumerate(lists):
        for edge in listed:
            if edge >= 0 and other[edge] >= 0:
                own[other[edge], relation] = on * weight[edge]
                square += weight[edge] ** 2
    return square
