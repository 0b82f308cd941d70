"""Gathers the methods' answers into results per relation and question."""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from linkstream.evaluation.metrics import measure
from linkstream.evaluation.questions import EVENT, KNOWN, NEW, UNLINKED

MODEL, LIGHTGBM, RECENCY = "linkstream", "LightGBM on counters", "Recency"
EDGE_GRU, NODE_GRUS = "Edge GRU alone", "Node GRUs alone"
AT_TRUE_RATE = (KNOWN, UNLINKED, EVENT)  # the other questions choose their share of links, so calibration means nothing


class Answers(NamedTuple):
    pairs: pl.DataFrame  # `question`, `relation`, `label`, `weight` and `unit`
    scores: dict[str, np.ndarray]  # per method, one for each pair


def summarise(answers: list[Answers], models: Collection[str], resamples: int, seed: int) -> dict[str, Any]:
    """A method is left out of a question that it did not answer in full, and all are if every label is the same."""
    relations: dict[str, dict[str, Any]] = {}
    for pairs, scores in answers:
        for (relation, question), part in pairs.with_row_index().group_by("relation", "question", maintain_order=True):
            rows, label, weight = (part[column].to_numpy() for column in ("index", "label", "weight"))
            complete = {name: score[rows] for name, score in scores.items() if not np.isnan(score[rows]).any()}
            calibrated = [*models, LIGHTGBM, EDGE_GRU, NODE_GRUS] if question in AT_TRUE_RATE else []
            mixed = label.any() and not label.all()
            relations.setdefault(relation, {})[question] = {
                "rows": len(part),
                "links": int(label.sum()),
                "base_rate": float(np.average(label, weights=weight)),
                "methods": measure(part, complete, calibrated, question == NEW, resamples, seed) if mixed else {},
            }
    return {"relations": dict(sorted(relations.items()))}
