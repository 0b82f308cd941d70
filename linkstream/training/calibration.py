"""Corrects each head's probabilities, per relation, on the latest samples."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from linkstream.encoders.layers import Head
from linkstream.training.outcomes import Outcomes
from linkstream.training.pairs import Contrasts
from linkstream.training.sampling import take

Logits = Callable[[Tensor], Tensor]  # runs a head on some sample numbers
RECENT, MOST = 0.4, 40_000  # the latest share of a relation's samples, and how many of those are read
PRIOR = 10.0  # the pull towards no correction, in samples


def calibrate(head: Head, logits: Logits, outcomes: Outcomes, relation: Tensor, at: np.ndarray) -> None:
    """Shift the logits to fit the samples whose whole horizon was seen.

    The slope stays at 1: on samples that the head was fitted to, a fitted slope only makes it too sure.
    """
    for code in relation[outcomes.whole].unique().tolist():
        recent = _latest((outcomes.whole & (relation == code)).numpy(), at)
        loss = partial(_horizon_loss, take(outcomes, recent), _averaged(logits, recent))
        head.intercept[code] = _least(loss, 1, len(recent))[0]


def calibrate_new(head: Head, logits: Logits, contrasts: Contrasts, relation: Tensor, at: np.ndarray) -> None:
    """Scale and shift the logits, which were fitted mostly to rank, to the true rate of new links."""
    for code in relation.unique().tolist():
        recent = _latest((relation == code).numpy(), at)
        found = _averaged(logits, recent)
        centre = found.mean()
        loss = partial(_odds_loss, take(contrasts, recent), found, centre)
        shift, stretch = _least(loss, 2, len(recent))
        head.slope[code], head.intercept[code] = stretch.exp(), shift + centre * (1 - stretch.exp())


def _horizon_loss(outcomes: Outcomes, logits: Tensor, change: Tensor) -> Tensor:
    apart = logsigmoid(-(logits[0] + change[0])).sum(1).clamp(max=-1e-9)
    likelihood = torch.where(outcomes.met.any(1), (-apart.expm1()).log(), apart)
    return -(likelihood * outcomes.exposure[:, 0]).sum() / outcomes.exposure[:, 0].sum()


def _odds_loss(contrasts: Contrasts, logits: Tensor, centre: Tensor, change: Tensor) -> Tensor:
    return contrasts.odds_loss((logits - centre) * change[1].exp() + centre + change[0])


def _latest(marked: np.ndarray, at: np.ndarray) -> Tensor:
    places = torch.from_numpy(np.flatnonzero(marked & (at >= np.quantile(at[marked], 1 - RECENT))))
    return places[torch.randperm(len(places))[:MOST]]


@torch.no_grad()
def _averaged(logits: Logits, samples: Tensor) -> Tensor:
    return torch.cat([logits(part).mean(0, keepdim=True) for part in samples.split(1024)], dim=1)


def _least(loss: Callable[[Tensor], Tensor], size: int, samples: int) -> Tensor:
    """The `size` numbers that minimise `loss`, a mean over `samples`."""
    change = torch.zeros(size, requires_grad=True)
    optimiser = torch.optim.LBFGS([change], max_iter=15, line_search_fn="strong_wolfe")

    def penalised() -> Tensor:
        optimiser.zero_grad()
        total = loss(change) + PRIOR / samples * change.square().sum()
        total.backward()
        return total

    optimiser.step(penalised)
    return change.detach()
