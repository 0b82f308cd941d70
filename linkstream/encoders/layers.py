"""Small building blocks of the networks."""

import torch
from torch import Tensor, nn


class Standardise(nn.Module):
    """Centres and scales each column by figures that training sets."""

    mean: Tensor
    scale: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("scale", torch.ones(width))

    def fit(self, sample: Tensor) -> None:
        self.mean.copy_(sample.mean(0))
        self.scale.copy_(1 / sample.std(0, correction=0).clamp(min=0.25))

    def forward(self, columns: Tensor) -> Tensor:
        return (columns - self.mean) * self.scale


class Head(nn.Module):
    """A two-layer network that gives a logit, and that logit's calibration per relation."""

    slope: Tensor
    intercept: Tensor

    def __init__(self, inputs: int, width: int, relations: int) -> None:
        super().__init__()
        self.first = nn.Linear(inputs, width)
        self.per_relation = nn.Embedding(relations, width, _weight=torch.zeros(relations, width))
        self.last = nn.Linear(width, 1)
        self.register_buffer("slope", torch.ones(relations))
        self.register_buffer("intercept", torch.zeros(relations))

    def forward(self, inputs: Tensor, relation: Tensor) -> Tensor:
        """`[n, inputs]` and relation codes `[n]` to uncalibrated logits `[n]`."""
        return self.last((self.first(inputs) + self.per_relation(relation)).relu_()).squeeze(1)

    def probability(self, logit: Tensor, relation: Tensor) -> Tensor:
        return (logit * self.slope[relation] + self.intercept[relation]).sigmoid()
