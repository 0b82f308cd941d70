"""Personalised PageRank, by power iteration: the score of (a, b) is the mass at b of walks that restart at a."""

import numpy as np
import scipy.sparse as sp

from benchmarks.methods.transductive import PairScores, strengths, transductive
from linkstream.evaluation.graphs import Graph

RESTARTS = (0.15, 0.5)
ITERATIONS, BLOCK = 8, 64


def pagerank(graph: Graph, restart: float, seed: int) -> PairScores:
    weights = strengths(graph)
    total = np.maximum(weights.sum(axis=1), 1)
    step = (weights @ sp.diags_array((1 - restart) / total)).tocsr().astype(np.float32)

    def scores(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        # On an undirected graph mass(a, b) / total[b] = mass(b, a) / total[a], so start where it saves most work.
        uses = np.bincount(np.r_[a, b])
        near, far = np.where(uses[a] < uses[b], (b, a), (a, b))
        starts, place = np.unique(near, return_inverse=True)
        found = np.zeros(len(a))
        for first in range(0, len(starts), BLOCK):
            block, rows = starts[first : first + BLOCK], np.flatnonzero(place // BLOCK == first // BLOCK)
            mass = np.zeros((graph.size, len(block)), np.float32)
            for _ in range(ITERATIONS):
                mass[block, np.arange(len(block))] += restart
                mass = step @ mass
            found[rows] = mass[far[rows], place[rows] - first]
        return found * total[b] / total[far]

    return scores


PAGERANK = transductive(pagerank, RESTARTS)
