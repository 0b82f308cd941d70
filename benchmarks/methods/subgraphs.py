"""The one-hop subgraph that encloses a pair, with SEAL's double-radius labels."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from numba import njit

NEIGHBOURS = 32  # per end, as in linkstream's lists
LABELS = 8  # one-hop subgraphs seldom reach a higher one


class Subgraphs(NamedTuple):
    """Padded to one size. The pair's ends come first."""

    nodes: np.ndarray  # [pairs, size], -1 for padding
    adjacency: np.ndarray  # [pairs, size, size]
    labels: np.ndarray  # [pairs, size]


class Extractor:
    """Of an end with too many neighbours, those shared with the other end are kept, and then the most recent."""

    def __init__(self, weights: sp.csr_array, times: sp.csr_array) -> None:
        owner = np.repeat(np.arange(times.shape[0]), np.diff(times.indptr))
        self._arrays = weights.indptr, weights.indices, weights.data, times.indices[np.lexsort((-times.data, owner))]
        self._place = np.full(times.shape[0], -1)
        self._degree = np.diff(times.indptr)

    def size_bound(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return 2 + np.minimum(self._degree[a], NEIGHBOURS) + np.minimum(self._degree[b], NEIGHBOURS)

    def __call__(self, a: np.ndarray, b: np.ndarray) -> Subgraphs:
        size = self.size_bound(a, b).max()
        nodes, labels = np.full((len(a), size), -1), np.zeros((len(a), size), np.int64)
        adjacency = np.zeros((len(a), size, size), np.float32)
        _extract(*self._arrays, self._place, a, b, nodes, adjacency, labels)
        return Subgraphs(nodes, adjacency, labels)


@njit(cache=True)
def _extract(starts, neighbours, weights, newest, place, a, b, nodes, adjacency, labels):
    for pair in range(len(a)):
        size = _choose(starts, neighbours, newest, place, a[pair], b[pair], nodes[pair])
        members = nodes[pair][:size]
        for i, node in enumerate(members):
            if starts[node + 1] - starts[node] < 8 * len(members):
                for edge in range(starts[node], starts[node + 1]):
                    if place[neighbours[edge]] >= 0:
                        adjacency[pair, i, place[neighbours[edge]]] = weights[edge]
            else:
                for j, other in enumerate(members):
                    found = _find(starts, neighbours, node, other)
                    adjacency[pair, i, j] = weights[found] if found >= 0 else 0
        near, far = _distances(adjacency[pair], size, 0), _distances(adjacency[pair], size, 1)
        for i, node in enumerate(members):
            place[node], total = -1, near[i] + far[i]
            if i < 2:
                labels[pair, i] = 1
            elif near[i] > 0 and far[i] > 0:
                labels[pair, i] = min(1 + min(near[i], far[i]) + total // 2 * (total // 2 + total % 2 - 1), LABELS - 1)


@njit(cache=True)
def _choose(starts, neighbours, newest, place, a, b, members):
    """Fill `members`, note each one's `place`, and return their number."""
    members[0], members[1], place[a], place[b], size = a, b, 0, 1, 2
    small = a if starts[a + 1] - starts[a] < starts[b + 1] - starts[b] else b
    large = a + b - small
    for node in newest[starts[small] : starts[small + 1]]:
        if size < 2 + NEIGHBOURS and _find(starts, neighbours, large, node) >= 0:
            members[size], place[node], size = node, size, size + 1
    shared = size - 2
    for end in (a, b):
        limit = size + NEIGHBOURS - shared
        for node in newest[starts[end] : starts[end + 1]]:
            if size == limit:
                break
            if place[node] < 0:
                members[size], place[node], size = node, size, size + 1
    return size


@njit(cache=True)
def _find(starts, neighbours, node, other):
    edge = starts[node] + np.searchsorted(neighbours[starts[node] : starts[node + 1]], other)
    return edge if edge < starts[node + 1] and neighbours[edge] == other else -1


@njit(cache=True)
def _distances(adjacency, size, end):
    """From one end, without passing the other. 0 stands for no path."""
    found, queue = np.zeros(size, np.int64), np.zeros(size, np.int64)
    queue[0], queued = end, 1
    for head in range(size):
        if head == queued:
            break
        for other in range(2, size):
            if found[other] == 0 and adjacency[queue[head], other] > 0:
                found[other], queue[queued], queued = found[queue[head]] + 1, other, queued + 1
    return found
