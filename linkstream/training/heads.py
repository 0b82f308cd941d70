"""Fits and calibrates one head on inputs that no longer change."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor

from linkstream.encoders.layers import Head
from linkstream.training.descent import calibrate, descend, step_count
from linkstream.training.outcomes import Outcomes
from linkstream.training.sampling import take

BATCH, PASSES, STEPS = 512, 4, 1500
RECENT = 0.4  # the latest share of a relation's samples, on which it is calibrated


def fit_head(head: Head, logits: Callable[[Tensor], Tensor], outcomes: Outcomes, description: str) -> None:
    """`logits` runs `head` on a batch of sample numbers."""
    count = len(outcomes.met)
    steps = step_count(count, BATCH, PASSES, STEPS)
    descend(head, lambda batch: take(outcomes, batch).loss(logits(batch)), count, BATCH, steps, description)


def calibrate_head(
    head: Head, logits: Callable[[Tensor], Tensor], outcomes: Outcomes, relation: Tensor, at: np.ndarray
) -> None:
    for code in relation.unique().tolist():
        recent = latest(relation.numpy() == code, at)
        with torch.no_grad():
            found = torch.cat([logits(part) for part in recent.split(4096)])
        calibrate(head, code, partial(_corrected_loss, take(outcomes, recent), found), len(recent))


def latest(marked: np.ndarray, at: np.ndarray) -> Tensor:
    """The places of the RECENT share of the marked samples."""
    return torch.from_numpy(np.flatnonzero(marked & (at >= np.quantile(at[marked], 1 - RECENT))))


def _corrected_loss(outcomes: Outcomes, logits: Tensor, slope: Tensor, intercept: Tensor) -> Tensor:
    return outcomes.loss(logits * slope + intercept)
