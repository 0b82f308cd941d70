"""When samples are taken, and how they are drawn and stacked."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from linkstream.training.history import History
from linkstream.training.outcomes import period_ends


def half_life(history: History) -> float:
    """How fast older samples lose weight."""
    return max(1.5 * history.spec.horizon, (history.end - history.start) / 6)


def recency(history: History, at: np.ndarray) -> np.ndarray:
    return np.exp2((at - history.end) / half_life(history))


def cutoffs(history: History, most: int, rng: np.random.Generator) -> list[int]:
    """Rising times, denser towards the end of the history. Each has labels for part of the horizon at least.

    A small history gets fewer than `most`, as they would repeat each other, and so does a huge one, as each is dear.
    """
    events = len(history.at)
    count = min(most, 6 + events // 2_000, 10 + 30_000_000 // events)
    first, last = history.start + history.spec.horizon // 8 + 1, history.end - period_ends(history)[1]
    low, high = recency(history, np.array([first, last]))
    level = low + (high - low) * (np.arange(count) + rng.random(count)) / count
    return (history.end + np.log2(level) * half_life(history)).astype(np.int64).tolist()


def thin(weight: np.ndarray, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """At most about `count` places, drawn by `weight` with no repeats, and the weights that make up for the rest."""
    chance = np.minimum(weight * count / max(weight.sum(), 1e-300), 1) if len(weight) > count else 1.0 * (weight > 0)
    kept = np.flatnonzero(rng.random(len(weight)) < chance)
    return kept, weight[kept] / chance[kept]


def take[Rows](rows: Rows, index: Tensor) -> Rows:
    """`Rows` is a tensor, or a named tuple of `Rows` that all have the same length."""
    parts: Any = rows
    if isinstance(rows, Tensor):
        return parts.index_select(0, index)
    return type(parts)(*(take(part, index) for part in parts))


def stack[Rows](batches: Sequence[Rows]) -> Rows:
    parts: Any = batches
    if isinstance(batches[0], Tensor):
        return torch.cat(parts)  # type: ignore[return-value]
    return type(parts[0])(*(stack(column) for column in zip(*parts, strict=True)))
