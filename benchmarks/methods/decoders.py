"""Logits `[pairs, 2]`, one per question, from the embeddings of both ends."""

import torch
from torch import Tensor, nn

WIDTH = 32


class Dot(nn.Module):
    """The dot product, after a projection per question."""

    def __init__(self) -> None:
        super().__init__()
        self.project, self.bias = nn.Linear(WIDTH, 2 * WIDTH), nn.Parameter(torch.zeros(2))

    def forward(self, a: Tensor, b: Tensor) -> Tensor:
        return (self.project(a) * self.project(b)).unflatten(1, (2, WIDTH)).sum(2) + self.bias


class DistMult(nn.Linear):
    """A weighted sum of the element-wise product."""

    def __init__(self) -> None:
        super().__init__(WIDTH, 2)

    def forward(self, a: Tensor, b: Tensor) -> Tensor:
        return super().forward(a * b)


class Hadamard(nn.Sequential):
    """A two-layer classifier on the element-wise product."""

    def __init__(self) -> None:
        super().__init__(nn.Linear(WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, 2))

    def forward(self, a: Tensor, b: Tensor) -> Tensor:
        return super().forward(a * b)
