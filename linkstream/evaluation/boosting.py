"""LightGBM as a baseline, with one model per question and relation."""

from collections import defaultdict
from collections.abc import Callable

import lightgbm
import numpy as np
import polars as pl

from linkstream.evaluation.splits import Method, Scorer, Split
from linkstream.evaluation.views import View, by_part

Inputs = Callable[[View, str, pl.DataFrame], np.ndarray]  # a relation's pairs as `[pairs, columns]`
TREES = 250
SETTINGS = {
    "objective": "binary",
    "learning_rate": 0.04,
    "num_leaves": 15,
    "max_bin": 63,
    "lambda_l2": 10,
    "feature_fraction": 0.5,
    "deterministic": True,
    "force_col_wise": True,
    "verbosity": -1,
}


def boost(inputs: np.ndarray, labels: np.ndarray, seed: int) -> Callable[[np.ndarray], np.ndarray]:
    """A function from inputs to probabilities. With only one kind of label to learn from, it gives NaN."""
    if labels.all() or not labels.any():
        return lambda rows: np.full(len(rows), np.nan)
    trees = lightgbm.train(SETTINGS | {"seed": seed % 2**31}, lightgbm.Dataset(inputs, labels), TREES)
    return lambda rows: np.asarray(trees.predict(rows))


def boosted(inputs: Inputs) -> Method:
    def fit(split: Split) -> Scorer:
        samples = defaultdict(list)
        for view, pairs in split.training:
            for (relation,), part in pairs.group_by("relation", maintain_order=True):
                rows, labels = inputs(view, relation, part), part["label"].to_numpy()
                for question in part["question"].unique():
                    chosen = (part["question"] == question).to_numpy()
                    samples[question, relation].append((rows[chosen], labels[chosen]))
        models = {
            key: boost(np.vstack([rows for rows, _ in parts]), np.hstack([labels for _, labels in parts]), split.seed)
            for key, parts in samples.items()
        }

        def scorer(view: View, pairs: pl.DataFrame) -> np.ndarray:
            def answer(part: pl.DataFrame, question: str, relation: str) -> np.ndarray | float:
                model = models.get((question, relation))
                return model(inputs(view, relation, part)) if model else np.nan

            return by_part(pairs, ["question", "relation"], answer)

        return scorer

    return fit
