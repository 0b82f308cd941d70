"""Fits and calibrates one head on inputs that no longer change."""

import numpy as np
import torch
from torch import Tensor, nn

from linkstream.encoders.layers import PERIODS, Head
from linkstream.training.calibration import Logits, calibrate
from linkstream.training.descent import Pace, descend
from linkstream.training.outcomes import Outcomes
from linkstream.training.sampling import take

SEASONS = 48  # stretches of time that each get their own level
AMPLE = 30_000  # with fewer meetings than this to learn from, weights decay faster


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
    head: Head, logits: Logits, outcomes: Outcomes, relation: Tensor, at: np.ndarray, pace: Pace, description: str
) -> None:
    """Fit `head` afresh. `logits` runs it on a batch of sample numbers, and `at` holds the samples' times."""
    if not len(at):
        return
    seasons = Seasons(at)
    # Labels a hair short of certain, or the logits run away where every sample has the same outcome.
    softened = outcomes._replace(met=outcomes.met + (0.1 - 0.2 * outcomes.met) / len(at))

    def loss(batch: Tensor) -> Tensor:
        labels = take(softened, batch)
        return labels.loss(logits(batch) + seasons(batch, labels.exposure))

    head.reset()
    head.level.data[:] = outcomes.level()
    scarcity = (AMPLE / outcomes.met.sum()).sqrt().clamp(0.7, 3).item()
    descend(nn.ModuleList([head, seasons]), loss, len(at), pace._replace(decay=pace.decay * scarcity), description)
    calibrate(head, logits, outcomes, relation, at)
