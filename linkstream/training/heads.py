"""Fits and calibrates one head on inputs that no longer change."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from linkstream.encoders.layers import PERIODS, Head
from linkstream.training.descent import calibrate, descend, step_count
from linkstream.training.outcomes import Outcomes
from linkstream.training.sampling import take

BATCH, PASSES = 384, 20
SEASONS = 48  # stretches of time that each get their own level
RECENT = 0.4  # the latest share of a relation's samples, on which it is calibrated


class Seasons(nn.Module):
    """A shift of the logits for each stretch of time, with a mean of zero, that is thrown away after fitting.

    It takes up holidays and outages of a feed. The head would otherwise learn to tell them by their side effects.
    """

    def __init__(self, at: np.ndarray) -> None:
        super().__init__()
        self._season = torch.from_numpy((at - at.min()) * SEASONS // (np.ptp(at) + 1))
        self.level = nn.Parameter(torch.zeros(SEASONS, len(PERIODS)))

    def forward(self, batch: Tensor, exposure: Tensor) -> Tensor:
        shift = 3 * self.level.index_select(0, self._season[batch])  # 3 lets it move faster than the head
        return shift - (shift * exposure).sum(0) / exposure.sum(0).clamp(min=1e-12)


def fit_head(
    head: Head, logits: Callable[[Tensor], Tensor], outcomes: Outcomes, at: np.ndarray, steps: int, description: str
) -> None:
    """`logits` runs `head` on a batch of sample numbers, and `at` holds the samples' times. `steps` is a limit."""
    if not len(at):
        return
    seasons = Seasons(at)
    # Labels a hair short of certain, or the logits run away where every sample has the same outcome.
    outcomes = outcomes._replace(met=outcomes.met + (0.1 - 0.2 * outcomes.met) / len(at))

    def loss(batch: Tensor) -> Tensor:
        labels = take(outcomes, batch)
        return labels.loss(logits(batch) + seasons(batch, labels.exposure))

    head.reset()
    head.level.data[:] = outcomes.level()
    steps = step_count(len(at), BATCH, PASSES, steps)
    descend(nn.ModuleList([head, seasons]), loss, len(at), BATCH, steps, description)


def calibrate_head(
    head: Head, logits: Callable[[Tensor], Tensor], outcomes: Outcomes, relation: Tensor, at: np.ndarray
) -> None:
    for code in relation.unique().tolist():
        recent = latest(relation.numpy() == code, at)
        with torch.no_grad():
            found = torch.cat([logits(part).mean(0, keepdim=True) for part in recent.split(4096)], dim=1)
        calibrate(head, code, partial(_corrected_loss, take(outcomes, recent), found), len(recent))


def latest(marked: np.ndarray, at: np.ndarray) -> Tensor:
    """The places of the RECENT share of the marked samples."""
    return torch.from_numpy(np.flatnonzero(marked & (at >= np.quantile(at[marked], 1 - RECENT))))


def _corrected_loss(outcomes: Outcomes, logits: Tensor, slope: Tensor, intercept: Tensor) -> Tensor:
    return outcomes.loss(logits * slope + intercept)
