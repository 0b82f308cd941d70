"""What the methods that embed one fixed graph share: they are fitted anew to each view, and see no labels."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import polars as pl
import scipy.sparse as sp
from sklearn.metrics import roc_auc_score

from linkstream.evaluation.graphs import Graph, ends
from linkstream.evaluation.splits import Method, Scorer, Split
from linkstream.evaluation.views import View, by_part

PairScores = Callable[[np.ndarray, np.ndarray], np.ndarray]
Embed = Callable[[Graph, Any, int], PairScores]  # from a graph, a setting and a seed
VALIDATED = 100  # units per question and label


def transductive(embed: Embed, settings: Sequence[Any]) -> Method:
    """The setting is chosen by ROC AUC on the latest training fold."""

    def fitted(view: View, relations: pl.Series, setting: Any, seed: int) -> Scorer:
        scores = {name: embed(view.graphs[name], setting, seed) for name in relations.unique()}
        return lambda _, pairs: by_part(pairs, ["relation"], lambda part, name: scores[name](*ends(part)))

    def fit(split: Split) -> Scorer:
        def quality(setting: Any) -> float:
            view, pairs = split.training[-1]
            pairs = pairs.filter(pl.col("unit").rank("dense").over("question", "label") <= VALIDATED)
            scored = pairs.with_columns(score=fitted(view, pairs["relation"], setting, split.seed)(view, pairs))
            parts = [part for part in scored.partition_by("question") if part["label"].n_unique() == 2]
            return sum(roc_auc_score(part["label"], part["score"]) for part in parts)

        best = max(settings, key=quality) if len(settings) > 1 else settings[0]
        return fitted(split.test.view, split.test.pairs["relation"], best, split.seed)

    return fit


def strengths(graph: Graph) -> sp.csr_array:
    """The adjacency matrix, weighted by log2(1 + events)."""
    return graph.matrix(np.log2(1 + graph.edges["count"].to_numpy(), dtype=np.float32))


def dot(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", left, right)
