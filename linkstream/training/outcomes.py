"""Labels as hazards: in which part of the horizon a pair first meets.

A sample from shortly before the end of the history still teaches the parts of its horizon that were seen.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from linkstream.encoders.layers import PERIODS
from linkstream.training.history import History


class Outcomes(NamedTuple):
    met: Tensor  # [n, periods]: 1 in the period of the first meeting
    exposure: Tensor  # [n, periods]: the sample's weight in each period that was seen whole, up to that meeting
    whole: Tensor  # bool [n]: the whole horizon was seen

    @classmethod
    def of(
        cls, history: History, since: np.ndarray | int, wait: np.ndarray, weight: np.ndarray | float = 1.0
    ) -> Outcomes:
        ends = period_ends(history)
        period, places = np.searchsorted(ends, wait, "right")[:, None], np.arange(len(ends))
        seen = np.reshape(since, (-1, 1)) + ends <= history.end
        exposure = (seen & (places <= period)) * np.reshape(weight, (-1, 1))
        met = seen & (places == period)
        whole = np.broadcast_to(seen[:, -1], len(wait)).copy()
        return cls(*map(torch.from_numpy, (met.astype(np.float32), exposure.astype(np.float32), whole)))

    def loss(self, logits: Tensor) -> Tensor:
        """The negative log-likelihood of hazard logits `[members, n, periods]`, per unit of weight."""
        total = binary_cross_entropy_with_logits(logits, self.met.expand_as(logits), self.exposure, reduction="sum")
        return total / len(logits) / self.exposure[:, 0].sum().clamp(min=1e-9)

    def level(self) -> Tensor:
        """The logit of each period's overall hazard, to start a head from."""
        unit = self.exposure[:, 0].mean() + 1e-12
        return (((self.met * self.exposure).sum(0) + unit / 10) / (self.exposure.sum(0) + unit)).logit()


def period_ends(history: History) -> np.ndarray:
    return np.ceil(np.array(PERIODS) * history.spec.horizon).astype(np.int64)


def seen_for(history: History, since: int) -> int:
    """The length of the periods after `since` that end inside the history."""
    ends = period_ends(history)
    return int(ends[since + ends <= history.end].max(initial=0))
