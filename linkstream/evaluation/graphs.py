"""One relation's edges as an undirected graph, with the walks that the heuristics count."""

from functools import cached_property

import numpy as np
import polars as pl
import scipy.sparse as sp
from numba import njit


def pair_key(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """One number per pair of nodes, whichever comes first."""
    return np.minimum(a, b).astype(np.int64) << 32 | np.maximum(a, b)


def ends(rows: pl.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    return rows["a"].to_numpy(), rows["b"].to_numpy()


class Graph:
    """`events` are of one relation, in order, without self-transfers. Nodes are numbers below `size`."""

    def __init__(self, events: pl.DataFrame, size: int, two_sided: bool) -> None:
        self.events, self.size, self.two_sided = events, size, two_sided
        latest = events.group_by("pair").agg(pl.col("a", "b", "ts").last(), count=pl.len())
        self.edges = latest.sort("pair")  # each pair as its last event had it

    @cached_property
    def adjacency(self) -> sp.csr_array:
        return self.matrix(np.ones(len(self.edges)))

    @cached_property
    def degree(self) -> np.ndarray:
        return np.diff(self.adjacency.indptr).astype(np.float64)

    @cached_property
    def sides(self) -> tuple[np.ndarray, np.ndarray]:
        """The nodes that can stand at each end of a pair."""
        a, b = ends(self.edges)
        return (np.unique(a), np.unique(b)) if self.two_sided else (np.union1d(a, b),) * 2

    @property
    def steps(self) -> int:
        """The length of the shortest walk between the ends of a pair that has no edge."""
        return 3 if self.two_sided else 2

    def matrix(self, values: np.ndarray) -> sp.csr_array:
        """A symmetric `[size, size]` matrix from one value per edge."""
        a, b = ends(self.edges)
        return sp.csr_array((np.r_[values, values], (np.r_[a, b], np.r_[b, a])), (self.size, self.size))

    def walks(self, a: np.ndarray, b: np.ndarray, weight: np.ndarray, steps: int) -> np.ndarray:
        """The walks of two or three steps between each pair, each counted as the product of its inner nodes' weights.

        Work is shared between pairs with the same starting end, so a hub is expanded once.
        """
        if steps == 2:
            swap = self.degree[a] < self.degree[b]
        else:
            fan_out = self.adjacency @ self.degree
            swap = np.full(len(a), fan_out[np.unique(a)].sum() > fan_out[np.unique(b)].sum())
        near, far = np.where(swap, b, a), np.where(swap, a, b)
        return _walks(self.adjacency.indptr, self.adjacency.indices, weight, near, far, np.argsort(near), steps)

    def wander(self, nodes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Where a random walk of `steps` steps ends, from nodes that have an edge."""
        starts, neighbours = self.adjacency.indptr, self.adjacency.indices
        for _ in range(self.steps):
            nodes = neighbours[rng.integers(starts[nodes], starts[nodes + 1])]
        return nodes.astype(np.int64)

    def wander_chance(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """The chance that `wander` leads from `a` to `b`."""
        share = 1 / np.maximum(self.degree, 1)
        return share[a] * self.walks(a, b, share, self.steps)


@njit(cache=True, nogil=True)
def _walks(starts, neighbours, weight, near, far, order, steps):  # type: ignore[no-untyped-def]
    found, mass, current = np.zeros(len(near)), np.zeros(len(weight)), -1
    for pair in order:
        if near[pair] != current:
            if current >= 0:
                _spread(starts, neighbours, weight, current, steps, mass, 0.0)
            current = near[pair]
            _spread(starts, neighbours, weight, current, steps, mass, 1.0)
        for last in neighbours[starts[far[pair]] : starts[far[pair] + 1]]:
            found[pair] += mass[last]
    return found


@njit(cache=True, nogil=True)
def _spread(starts, neighbours, weight, node, steps, mass, on):  # type: ignore[no-untyped-def]
    """Weigh the nodes that are one step short of a whole walk from `node`, or with `on` at 0, clear them."""
    for first in neighbours[starts[node] : starts[node + 1]]:
        if steps == 2:
            mass[first] = on * weight[first]
        else:
            for second in neighbours[starts[first] : starts[first + 1]]:
                mass[second] = on * (mass[second] + weight[first] * weight[second])
