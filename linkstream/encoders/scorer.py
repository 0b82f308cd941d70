"""The supervised head that scores a node from its own state and, weighted by link probability, its neighbours'.

Each node has a small state s = MLP(inputs), whose first column is its risk on its own. It hears, per relation and for
each power k, the sum and the weighted mean of p^k sigmoid(s) over its listed edges, where p is the edge's probability.
The weighting follows Shumovskaia et al., arXiv 2001.08427. Several members run side by side, and are averaged.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

MEMBERS, WIDTH, STATE = 5, 16, 3
POWERS = (1, 4, 16)  # a higher power hears only the strongest links
DROPOUT = 0.1


class Heard(NamedTuple):
    """The listed edges of some nodes. Each tensor is `[edges]`."""

    place: Tensor  # of the node that hears
    source: Tensor  # the place of the neighbour
    relation: Tensor
    probability: Tensor


class Linears(nn.Module):
    """A linear layer per member, from `[members, n, inputs]` or `[n, inputs]` to `[members, n, outputs]`."""

    def __init__(self, inputs: int, outputs: int, spread: float = 1.0) -> None:
        super().__init__()
        self.weight = nn.Parameter((2 * torch.rand(MEMBERS, inputs, outputs) - 1) * spread / inputs**0.5)
        self.bias = nn.Parameter(torch.zeros(MEMBERS, 1, outputs))

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.baddbmm(self.bias, inputs.expand(MEMBERS, -1, -1), self.weight)


class ScoreNetwork(nn.Module):
    mean: Tensor
    scale: Tensor
    base: Tensor  # the log odds of a label in training
    calibration: Tensor  # a slope and an intercept

    def __init__(self, inputs: int, relations: int) -> None:
        super().__init__()
        self.relations, heard = relations, relations * len(POWERS) * (2 * STATE + 1)
        self.enter, self.state = Linears(inputs, WIDTH, 0.3), Linears(WIDTH, STATE)
        self.mix, self.last = Linears(STATE + heard, WIDTH), Linears(WIDTH, 1, 0.3)
        self.register_buffer("mean", torch.zeros(inputs))
        self.register_buffer("scale", torch.ones(inputs))
        self.register_buffer("base", torch.zeros(()))
        self.register_buffer("calibration", torch.tensor([1.0, 0.0]))

    def states(self, inputs: Tensor) -> Tensor:
        """`[nodes, inputs]` to `[nodes, members, STATE]`."""
        scaled = ((inputs - self.mean) * self.scale).clamp(-6, 6)
        hidden = nn.functional.dropout(self.enter(scaled).relu(), DROPOUT, self.training)
        return self.state(hidden).transpose(0, 1) + self.base

    def logits(self, own: Tensor, neighbours: Tensor, heard: Heard) -> Tensor:
        """Uncalibrated logits `[nodes, members]`, from the states of the nodes and of their neighbours."""
        said = nn.functional.pad(neighbours.sigmoid().flatten(1), (0, 1), value=1.0)
        said, cell = said.index_select(0, heard.source), heard.place * self.relations + heard.relation
        blank = own.new_zeros(len(own) * self.relations, said.shape[1])
        sums = torch.stack([blank.index_add(0, cell, said * heard.probability[:, None] ** k) for k in POWERS], dim=1)
        sums = sums.view(len(own), self.relations * len(POWERS), 1, said.shape[1])
        total, weight = sums[..., :-1].unflatten(3, (MEMBERS, STATE)).squeeze(2), sums[..., -1:]
        figures = [(4 * total).log1p(), 4 * total / (weight + 0.5), weight.log1p().expand(-1, -1, MEMBERS, -1) / 2]
        inputs = torch.cat([own - self.base, torch.cat(figures, dim=3).transpose(1, 2).flatten(2)], dim=2)
        return own[..., 0] + self.last(self.mix(inputs.transpose(0, 1)).relu())[..., 0].T

    def probability(self, logits: Tensor) -> Tensor:
        """`[nodes, members]` to calibrated probabilities `[nodes]`."""
        return (logits.mean(dim=1) * self.calibration[0] + self.calibration[1]).sigmoid()
