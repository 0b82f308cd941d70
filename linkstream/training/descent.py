"""Gradient descent, and calibration."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor, nn

from linkstream.encoders.layers import Head
from linkstream.offline.progress import with_progress

RATE = 0.008
WEIGHT_DECAY = 0.4
CALIBRATION_PRIOR = 10.0  # the pull towards no correction, in samples


class Descent:
    """AdamW, with a rate that rises briefly and then falls to zero over `steps`. No `level` decays."""

    def __init__(self, network: nn.Module, steps: int) -> None:
        self._steps, self._done = steps, 0
        named = list(network.named_parameters())
        groups = [
            {"params": [value for name, value in named if name.endswith("level") == free], "weight_decay": decay}
            for free, decay in ((False, WEIGHT_DECAY), (True, 0.0))
        ]
        self._optimiser = torch.optim.AdamW(groups, betas=(0.9, 0.99), fused=True)

    def step(self, loss: Tensor) -> None:
        progress = (self._done + 0.5) / self._steps
        for group in self._optimiser.param_groups:
            group["lr"] = RATE * min(20 * progress, 1 - progress)
        loss.backward()
        self._optimiser.step()
        self._optimiser.zero_grad()
        self._done += 1


def batches(count: int, size: int, steps: int) -> Iterator[Tensor]:
    """`steps` batches of places below `count`, in shuffled passes."""
    waiting: list[Tensor] = []
    for _ in range(steps):
        waiting = waiting or list(torch.randperm(count).tensor_split(max(count // size, 1)))
        yield waiting.pop()


def step_count(count: int, size: int, passes: float, most: int) -> int:
    """Steps for about `passes` over `count` samples. A tiny sample gets more, or its base rate is never learnt."""
    return min(int(count * passes / size) + 60, most) if count else 0


def descend(
    network: nn.Module, loss: Callable[[Tensor], Tensor], count: int, size: int, steps: int, description: str
) -> None:
    """Minimise `loss`, which is given batches of places below `count`."""
    descent = Descent(network, steps)
    for _, batch in zip(with_progress(range(steps), description), batches(count, size, steps), strict=True):
        descent.step(loss(batch))


def calibrate(head: Head, relation: int, loss: Callable[[Tensor, Tensor], Tensor], samples: int) -> None:
    """Set a relation's slope and intercept to those that minimise `loss`, a mean over `samples`."""
    if not samples:
        return
    change = torch.zeros(2, requires_grad=True)
    optimiser = torch.optim.LBFGS([change], max_iter=15, line_search_fn="strong_wolfe")

    def penalised() -> Tensor:
        optimiser.zero_grad()
        total = loss(change[0].exp(), change[1]) + CALIBRATION_PRIOR / samples * change.square().sum()
        total.backward()
        return total

    optimiser.step(penalised)
    head.slope[relation], head.intercept[relation] = change[0].detach().exp(), change[1].detach()
