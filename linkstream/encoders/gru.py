"""torch's GRU cell, served on a CPU by one loop. For a cell this small, torch's dozen passes take longer."""

import numpy as np
import torch
from torch import Tensor, nn

from linkstream.encoders.kernels import kernel
from linkstream.encoders.vectors import LANES, load, store


class Cell(nn.GRUCell):
    def forward(self, step: Tensor, hidden: Tensor) -> Tensor:  # type: ignore[override]
        if torch.is_grad_enabled() or not step.is_cpu:
            return super().forward(step, hidden)
        return torch.from_numpy(self.follow(step.numpy(), hidden.numpy(), np.full(len(step), -1)))

    def follow(self, steps: np.ndarray, hidden: np.ndarray, previous: np.ndarray) -> np.ndarray:
        """The state after each step. Each goes on from the earlier step `previous`, or at -1 from its own `hidden`."""
        size, padded = self.hidden_size, -(-self.hidden_size // LANES) * LANES
        weights = torch.zeros(self.input_size + size + 2, 3, padded).numpy()  # torch aligns it to the cache's lines
        parts = (self.bias_ih, self.weight_ih, self.bias_hh, self.weight_hh)
        weights[..., :size] = np.vstack([part.numpy(force=True).T for part in parts]).reshape(-1, 3, size)
        starts = np.pad(hidden, ((0, 0), (0, padded - size))) if padded > size else np.ascontiguousarray(hidden)
        _follow(weights, np.ascontiguousarray(steps), starts, previous, size, states := np.empty_like(starts))
        return np.ascontiguousarray(states[:, :size])


@kernel
def _follow(weights, steps, starts, previous, size, states):  # type: ignore[no-untyped-def]
    for i, earlier in enumerate(previous):
        before = states[earlier] if earlier >= 0 else starts[i]
        for unit in range(0, size, LANES):
            reset, update, read = _gates(weights, steps[i], unit)
            old_reset, old_update, kept = _gates(weights[1 + steps.shape[1] :], before[:size], unit)
            candidate = _tanh(read + _sigmoid(reset + old_reset) * kept)
            store(states[i], unit, candidate + _sigmoid(update + old_update) * (load(before, unit) - candidate))


@kernel
def _gates(weights, inputs, unit):  # type: ignore[no-untyped-def]
    """`weights` is `[1 + inputs, 3, units]`, and starts with the biases."""
    units = weights.shape[2]
    one, two, three = load(weights, unit), load(weights, units + unit), load(weights, 2 * units + unit)
    for value in inputs:
        unit += 3 * units
        one = one + value * load(weights, unit)
        two = two + value * load(weights, units + unit)
        three = three + value * load(weights, 2 * units + unit)
    return one, two, three


@kernel
def _tanh(x):  # type: ignore[no-untyped-def]
    """Lambert's continued fraction at a quarter of `x`, doubled twice. It is as close as float32 allows."""
    x = min(max(x * 0.25, -2.5), 2.5)
    square = x * x
    top, bottom = x * (945.0 + square * (105.0 + square)), 945.0 + square * (420.0 + square * 15.0)
    for _ in range(2):
        top, bottom = 2.0 * top * bottom, top * top + bottom * bottom
    return top / bottom


@kernel
def _sigmoid(x):  # type: ignore[no-untyped-def]
    return 0.5 + 0.5 * _tanh(x * 0.5)
