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
        self.scale.copy_(1 / sample.std(0, correction=0).clamp(min=0.1))

    def forward(self, columns: Tensor) -> Tensor:
        return torch.addcmul(-self.mean * self.scale, columns, self.scale)


class Head(nn.Module):
    """An ensemble of small networks, each giving a hazard logit per period, and their calibration per relation.

    A hazard is the chance of a first event in a period, given none before. The probability is 1 - prod(1 - hazard).
    """

    slope: Tensor
    intercept: Tensor

    def __init__(self, inputs: int, width: int, relations: int, members: int = 1) -> None:
        super().__init__()
        self.first = nn.Linear(inputs, members * width, bias=False)
        self.per_relation = nn.Embedding(relations, members * width, _weight=torch.zeros(relations, members * width))
        self.second = nn.Parameter((2 * torch.rand(members, width, width) - 1) / width**0.5)
        self.last = nn.Parameter((2 * torch.rand(members, width, len(PERIODS)) - 1) / width**0.5)
        self.level = nn.Parameter(torch.zeros(members, 1, len(PERIODS)))
        self.register_buffer("slope", torch.ones(relations))
        self.register_buffer("intercept", torch.zeros(relations))

    def forward(self, inputs: Tensor, relation: Tensor) -> Tensor:
        """`[n, inputs]` and relation codes `[n]` to uncalibrated logits `[members, n, periods]`."""
        return self.finish(torch.addmm(self.per_relation(relation), inputs, self.first.weight.T).relu_())

    def finish(self, begun: Tensor) -> Tensor:
        """From the first layer's activations on."""
        hidden = begun.unflatten(1, self.second.shape[:2]).transpose(0, 1)
        deeper = hidden.bmm(self.second).relu_() + hidden
        return torch.baddbmm(self.level.mT, self.last.mT, deeper.mT).mT  # few rows multiply faster than few columns

    def reset(self) -> None:
        """Start from random weights again, so that the members differ."""
        fresh = Head(self.first.in_features, self.second.shape[1], len(self.slope), len(self.second))
        self.load_state_dict(fresh.state_dict())

    def probability(self, logits: Tensor, relation: Tensor) -> Tensor:
        hazards = torch.addcmul(self.intercept[relation], logits.mT.mean(0), self.slope[relation]).sigmoid_()
        apart = (1 - hazards.double()).prod(0).clamp_(min=1e-6)  # float32 would round rare links to zero
        return (1 - apart).float()

    def fix(self, relation: Tensor, probability: Tensor) -> None:
        """Give these relations one probability whatever the inputs, until they are calibrated."""
        self.slope[relation], self.intercept[relation] = 0, (probability / len(PERIODS)).logit()
