"""Gradient descent."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor, nn

from linkstream.offline.progress import with_progress

FEWEST_STEPS = 60  # or a tiny sample teaches nothing


class Pace(NamedTuple):
    batch: int
    passes: float  # over the samples, unless that takes more than `steps`
    steps: int
    rate: float = 0.008
    decay: float = 0.4

    def over(self, count: int) -> Pace:
        """This pace, with the steps that `count` samples call for."""
        wanted = int(count * self.passes / self.batch) + FEWEST_STEPS
        return self._replace(steps=min(wanted, self.steps) if count else 0)

    def batches(self, count: int) -> Iterator[Tensor]:
        """For each step, places below `count`, in shuffled passes."""
        waiting: list[Tensor] = []
        for _ in range(self.steps):
            waiting = waiting or list(torch.randperm(count).tensor_split(max(count // self.batch, 1)))
            yield waiting.pop()


class Descent:
    """AdamW, with a rate that rises briefly and then falls to zero. Parameters named `level` do not decay."""

    def __init__(self, network: nn.Module, pace: Pace) -> None:
        self._pace, self._done = pace, 0
        named = list(network.named_parameters())
        groups = [
            {"params": [value for name, value in named if name.endswith("level") == free], "weight_decay": decay}
            for free, decay in ((False, pace.decay), (True, 0.0))
        ]
        self._optimiser = torch.optim.AdamW(groups, betas=(0.9, 0.99), fused=True)

    def step(self, loss: Tensor) -> None:
        progress = (self._done + 0.5) / self._pace.steps
        for group in self._optimiser.param_groups:
            group["lr"] = self._pace.rate * min(20 * progress, 1 - progress)
        loss.backward()
        self._optimiser.step()
        self._optimiser.zero_grad()
        self._done += 1


def descend(network: nn.Module, loss: Callable[[Tensor], Tensor], count: int, pace: Pace, description: str) -> None:
    """Minimise `loss`, which is given batches of places below `count`."""
    pace = pace.over(count)
    descent = Descent(network, pace)
    for _, batch in zip(with_progress(range(pace.steps), description), pace.batches(count), strict=True):
        descent.step(loss(batch))
