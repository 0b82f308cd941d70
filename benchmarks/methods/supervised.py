"""What the graph networks share: their node inputs, and training on the split's labelled folds."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import scipy.sparse as sp
import torch
from sklearn.decomposition import TruncatedSVD
from sklearn.preprocessing import StandardScaler, normalize
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from linkstream.evaluation.counters import node_counters
from linkstream.evaluation.graphs import ends
from linkstream.evaluation.questions import NEW
from linkstream.evaluation.splits import Scorer, Split
from linkstream.evaluation.static import ATTRIBUTE
from linkstream.evaluation.views import View

ATTRIBUTE_WIDTH = 64
HELD_OUT, CHECKS = 5, 8  # one in five units of the latest fold picks the best of this many checkpoints


class Budget(NamedTuple):
    steps: int
    batch: int  # pairs per step
    rate: float


class Batch(NamedTuple):
    a: np.ndarray
    b: np.ndarray
    head: Tensor  # each question has its own output: 1 for ranked links, or else 0

    @classmethod
    def of(cls, pairs: pl.DataFrame) -> Batch:
        a, b = (end.copy() for end in ends(pairs))
        return cls(a, b, torch.from_numpy((pairs["question"] == NEW).to_numpy().astype(np.int64)))


class NodeInputs:
    """LightGBM's node counters, standardised, and on a static graph the principal components of the attributes."""

    def __init__(self, split: Split) -> None:
        view = split.test.view
        self._scaler = StandardScaler().fit(self._counters(view))
        held = [view.graphs[name].adjacency for name, (_, dst) in view.relations.items() if dst == ATTRIBUTE]
        self._attributes = [self._components(matrix, split.seed) for matrix in held]
        self.width = self._scaler.n_features_in_ + sum(each.shape[1] for each in self._attributes)

    def __call__(self, view: View) -> Tensor:
        columns = [self._scaler.transform(self._counters(view)).clip(-8, 8), *self._attributes]
        return torch.from_numpy(np.hstack(columns, dtype=np.float32))

    @staticmethod
    def _counters(view: View) -> np.ndarray:
        return np.arcsinh(10 * np.nan_to_num(node_counters(view)))

    @staticmethod
    def _components(held: sp.csr_array, seed: int) -> np.ndarray:
        reduced = TruncatedSVD(min(ATTRIBUTE_WIDTH, held.shape[1] - 1), random_state=seed).fit_transform(
            normalize(held)
        )
        return StandardScaler().fit_transform(reduced)


def fitted(network: nn.Module, prepare: Callable[[View], Any], split: Split, budget: Budget) -> Scorer:
    """`network(prepare(view), batch)` gives logits. A step takes one fold, with its questions and labels balanced."""
    rng, prepared = np.random.default_rng(split.seed), [prepare(fold.view) for fold in split.training]
    *earlier, latest = (fold.pairs for fold in split.training)
    held = pl.col("unit") % HELD_OUT == 0
    folds = [pairs.partition_by("question", "label") for pairs in (*earlier, latest.filter(~held))]
    validation = _balanced(latest.filter(held).partition_by("question", "label"), 2048, rng)

    def loss(graph: Any, pairs: pl.DataFrame) -> Tensor:
        return binary_cross_entropy_with_logits(network(graph, Batch.of(pairs)), pairs["label"].to_torch().float())

    optimiser = torch.optim.AdamW(network.parameters(), budget.rate, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, budget.rate, budget.steps, pct_start=0.1)
    checkpoints = []
    for step in range(budget.steps):
        optimiser.zero_grad()
        loss(prepared[step % len(folds)], _balanced(folds[step % len(folds)], budget.batch, rng)).backward()
        optimiser.step()
        schedule.step()
        if (budget.steps - 1 - step) % max(budget.steps // CHECKS, 1) == 0:
            with torch.no_grad():
                checkpoints.append((loss(prepared[-1], validation).item(), deepcopy(network.state_dict())))
    network.load_state_dict(min(checkpoints, key=lambda checkpoint: checkpoint[0])[1])

    @torch.no_grad()
    def scorer(view: View, pairs: pl.DataFrame) -> np.ndarray:
        return network(prepare(view), Batch.of(pairs)).numpy()

    return scorer


def _balanced(parts: list[pl.DataFrame], size: int, rng: np.random.Generator) -> pl.DataFrame:
    return pl.concat(part[rng.integers(len(part), size=size // len(parts))] for part in parts)
