"""Counts events into bands of amount and probability, so that live traffic can be set against training."""

from typing import Any

import numpy as np
from numba import njit

from linkstream.encoders.model import Model

FEATURES = ("amount", "probability")
BANDS = 10  # per feature, cut at training's deciles
SCORE_BUCKETS = 20  # of equal width, for the probability alone


def reference_bands(values: np.ndarray) -> dict[str, list[float]]:
    """The cuts between bands, and each band's share of `values`. A value on a cut belongs to the band above."""
    deciles = np.quantile(values, np.arange(1, BANDS) / BANDS)
    cuts = np.unique([float(f"{decile:.3g}") for decile in deciles])  # or rounding could move a heap of equal scores
    counts = np.bincount(np.searchsorted(cuts, values, "right"), minlength=len(cuts) + 1)
    return {"cuts": cuts.tolist(), "shares": (counts / len(values)).tolist()}


class Bands:
    """Running counts, by relation code. A relation that the model has no reference for falls in band 0."""

    def __init__(self, model: Model) -> None:
        self.reference: dict[str, dict[str, Any]] = model.report.get("reference", {})
        relations = list(model.spec.relations)
        self._cuts = np.full((len(relations), len(FEATURES), BANDS - 1), np.inf)
        for relation, features in self.reference.items():
            for place, feature in enumerate(FEATURES):
                cuts = features[feature]["cuts"]
                self._cuts[relations.index(relation), place, : len(cuts)] = cuts
        self.counts = np.zeros((len(relations), len(FEATURES), BANDS), np.int64)
        self.scores = np.zeros((len(relations), SCORE_BUCKETS), np.int64)
        self.score_sums = np.zeros(len(relations))

    def add(self, relation: np.ndarray, amount: np.ndarray, probability: np.ndarray) -> None:
        _count(relation, amount, probability, self._cuts, self.counts, self.scores, self.score_sums)


@njit(cache=True, nogil=True)
def _count(
    relation: np.ndarray,
    amount: np.ndarray,
    probability: np.ndarray,
    cuts: np.ndarray,
    counts: np.ndarray,
    scores: np.ndarray,
    sums: np.ndarray,
) -> None:
    for i, code in enumerate(relation):
        score = np.float64(probability[i])
        for feature, value in enumerate((amount[i], score)):
            band = 0
            for place in range(BANDS - 1):
                band += value >= cuts[code, feature, place]
            counts[code, feature, band] += 1
        scores[code, min(max(int(np.ceil(score * SCORE_BUCKETS)) - 1, 0), SCORE_BUCKETS - 1)] += 1
        sums[code] += score
