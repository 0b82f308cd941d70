"""Weighted matrix factorisation by alternating least squares (Hu, Koren and Volinsky), from `implicit`."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp
from implicit.cpu.als import AlternatingLeastSquares

from benchmarks.methods.transductive import PairScores, dot, strengths, transductive
from linkstream.evaluation.graphs import Graph
from linkstream.evaluation.splits import Fold, Scorer, Split

SHAPES = ((8, 10.0), (32, 10.0), (32, 100.0))  # factors, and regularisation
CONFIDENCE, ITERATIONS = 20.0, 10


def als(graph: Graph, shape: tuple[int, float], seed: int) -> PairScores:
    weights = strengths(graph)
    if graph.two_sided:
        weights = sp.diags_array(np.isin(np.arange(graph.size), graph.sides[0]).astype(np.float32)) @ weights
    factors = AlternatingLeastSquares(*shape, CONFIDENCE, iterations=ITERATIONS, num_threads=1, random_state=seed)
    matrix = weights.tocsr()
    indexed = (matrix.data, matrix.indices.astype(np.int32), matrix.indptr.astype(np.int32))
    factors.fit(sp.csr_matrix(indexed, matrix.shape), show_progress=False)
    rows, columns = factors.user_factors, factors.item_factors
    return lambda a, b: dot(rows[a], columns[b]) + dot(rows[b], columns[a])


ALS = transductive(als, SHAPES)


def als_on_all_history(split: Split) -> Scorer:
    """Unlike the other methods, this one also reads the edges that have left the window."""

    def widened(fold: Fold) -> Fold:
        return Fold(replace(fold.view, window=fold.view.at), fold.pairs)

    return ALS(Split(widened(split.test), lambda: list(map(widened, split.training)), split.seed))
