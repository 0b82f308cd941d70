"""The GRU over a track's bins, for edges and nodes alike."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from linkstream.encoders.bins import CATEGORY, STEP, Layout
from linkstream.encoders.figures import figure_width, figures, step_inputs, step_width
from linkstream.encoders.gru import Cell
from linkstream.encoders.kernels import AHEAD, copy, kernel, prefetch
from linkstream.encoders.layers import Standardise

CATEGORY_WIDTH = 4


class Reading(NamedTuple):
    """Tracks as of some time, ready for a `TrackEncoder`."""

    step: Tensor  # [n, step_width]: the open bin so far
    hidden: Tensor  # [n, hidden]: the GRU's state before the open bin
    figures: Tensor  # [n, figure_width]
    category: Tensor  # [n]: of the last event


class TrackEncoder(nn.Module):
    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self.layout = layout
        self.cell = Cell(step_width(layout), layout.spec.hidden)
        self.standardise = Standardise(figure_width(layout))
        self.category = nn.Embedding(len(layout.spec.categories) + 1, CATEGORY_WIDTH)
        nn.init.zeros_(self.category.weight)
        self.width = layout.spec.hidden + figure_width(layout) + CATEGORY_WIDTH

    def read(self, rows: np.ndarray, now: np.ndarray | int) -> Reading:
        """`rows` must be settled, and either live at `now` or blank."""
        soft, times = rows.view(np.float32), np.full(len(rows), now, np.int64)
        arrays = (
            step_inputs(self.layout, rows),
            np.ascontiguousarray(soft[:, self.layout.hidden]),
            figures(self.layout, rows, times),
            soft[:, CATEGORY].astype(np.int64),
        )
        device = self.cell.weight_hh.device
        return Reading(*(torch.from_numpy(array).to(device) for array in arrays))

    def forward(self, reading: Reading) -> Tensor:
        """One GRU step on the open bin, beside the track's figures: `[n, width]`."""
        state = self.cell(reading.step, reading.hidden)
        return torch.cat([state, self.standardise(reading.figures), self.category(reading.category)], dim=1)

    def unroll(self, closed: np.ndarray) -> np.ndarray:
        """The GRU's state after each of a scan's closed bins: float32 `[closed, hidden]`."""
        soft = closed.view(np.float32)
        previous = soft[:, STEP].astype(np.int64) - 1
        return self.cell.follow(step_inputs(self.layout, closed), soft[:, self.layout.hidden], previous)

    def settle(self, rows: np.ndarray, states: np.ndarray, slots: np.ndarray | None = None) -> None:
        """Bring the GRU states of scanned `rows` (or of `rows[slots]`) up to date, in place."""
        slots = np.arange(len(rows)) if slots is None else slots
        _settle(rows.view(np.float32), slots, states, self.layout.hidden.start)


@kernel
def _settle(soft: np.ndarray, slots: np.ndarray, states: np.ndarray, start: int) -> None:
    for i, slot in enumerate(slots):
        for column in (STEP, start):
            prefetch(soft, slots[min(i + AHEAD, len(slots) - 1)] * soft.strides[0] + column * soft.itemsize)
        step = np.int64(soft[slot, STEP]) - 1
        if step >= 0:
            copy(states[step], soft[slot, start:])
            soft[slot, STEP] = 0
