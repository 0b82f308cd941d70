"""Small building blocks of the networks."""

import torch
from torch import Tensor, nn

PERIODS = (1 / 30, 1 / 8, 1 / 3, 2 / 3, 1)  # where the parts of the horizon end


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
    """A two-layer network that gives a hazard logit per period, and their calibration per relation.

    A hazard is the chance of a first event in a period, given none before. The probability is 1 - prod(1 - hazard).
    """

    slope: Tensor
    intercept: Tensor

    def __init__(self, inputs: int, width: int, relations: int) -> None:
        super().__init__()
        self.first = nn.Linear(inputs, width)
        self.per_relation = nn.Embedding(relations, width, _weight=torch.zeros(relations, width))
        self.last = nn.Linear(width, len(PERIODS))
        self.register_buffer("slope", torch.ones(relations))
        self.register_buffer("intercept", torch.zeros(relations))

    def forward(self, inputs: Tensor, relation: Tensor) -> Tensor:
        """`[n, inputs]` and relation codes `[n]` to uncalibrated logits `[n, periods]`."""
        return self.last((self.first(inputs) + self.per_relation(relation)).relu_())

    def probability(self, logits: Tensor, relation: Tensor) -> Tensor:
        hazards = torch.addcmul(self.intercept[relation], logits.T, self.slope[relation]).sigmoid()
        found = hazards[0]
        for hazard in hazards[1:]:  # unlike 1 - prod(1 - hazard), this keeps tiny probabilities apart
            found = torch.addcmul(found, hazard, 1 - found)
        return found.clamp(max=1 - 1e-6)

    def fix(self, relation: Tensor, probability: Tensor) -> None:
        """Give these relations one probability whatever the inputs, until they are calibrated."""
        self.slope[relation], self.intercept[relation] = 0, (probability / len(PERIODS)).logit()
