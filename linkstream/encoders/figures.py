"""Rows of state as inputs to the networks: unbounded counts and amounts brought to a few units."""

import numpy as np

from linkstream.encoders.bins import (
    AMOUNT,
    BINS,
    COUNT,
    EVENTS,
    FIRST,
    GAP,
    LAST,
    NODE_MEASURES,
    OPEN,
    PAUSE,
    SIZE,
    SIZES,
    Layout,
    Sides,
)
from linkstream.encoders.kernels import copy, kernel
from linkstream.schemas.times import DAY, HOUR, MINUTE

SUMMARY = 15
CONTEXT = 7
WEEK = 7 * DAY
SIZE_UNIT = 8  # sizes are logarithms already, so they are kept where arcsinh is nearly straight


def step_inputs(layout: Layout, rows: np.ndarray) -> np.ndarray:
    """What the GRU reads of each row's open bin: float32 `[rows, step_width]`."""
    _steps(rows, layout.spec.bin, steps := np.empty((len(rows), step_width(layout)), np.float32))
    return np.arcsinh(steps, out=steps)


def step_width(layout: Layout) -> int:
    return layout.decayed - OPEN + 2


def figures(layout: Layout, rows: np.ndarray, now: np.ndarray) -> np.ndarray:
    """Each track summarised as of its `now`: float32 `[rows, figure_width]`."""
    found = np.zeros((len(rows), figure_width(layout)), np.float32)
    _figures(rows, now, np.array(layout.spec.half_lives, np.float64), layout.measures, layout.decayed, found)
    return np.arcsinh(found, out=found)


def figure_width(layout: Layout) -> int:
    return SUMMARY + len(layout.spec.half_lives) * (layout.measures + 1)


def event_context(sides: Sides) -> np.ndarray:
    """What neither track says about an event: float32 `[sides, CONTEXT]`."""
    day, week = ((sides.at % period * (2 * np.pi / period)).astype(np.float32) for period in (DAY, WEEK))
    columns = [
        np.sin(day),
        np.cos(day),
        np.sin(week),
        np.cos(week),
        sides.amount < 0,
        sides.amount == np.floor(sides.amount),
        sides.loop,
    ]
    return np.stack(columns, axis=1, dtype=np.float32)


@kernel
def _steps(rows: np.ndarray, bin: int, out: np.ndarray) -> None:
    soft, sums = rows.view(np.float32), out.shape[1] - 2
    for i in range(len(rows)):
        copy(soft[i, OPEN : OPEN + sums], out[i])
        out[i, sums] = soft[i, GAP]
        out[i, sums + 1] = (np.int64(rows[i, LAST]) // bin * bin // DAY + 3) % 7 >= 5  # a Saturday or a Sunday


@kernel
def _figures(
    rows: np.ndarray, now: np.ndarray, half_lives: np.ndarray, measures: int, decayed: int, found: np.ndarray
) -> None:
    softs = rows.view(np.float32)
    for i in range(len(rows)):
        row, soft, out = rows[i], softs[i], found[i]
        if row[LAST] == 0:
            continue
        age, sent, received = now[i] - row[LAST], row[AMOUNT], row[AMOUNT + 1]
        tenure = (now[i] - row[FIRST]) / DAY
        out[0], out[1], out[2], out[3] = age / HOUR, age / (60 * DAY), tenure, tenure / 120
        out[4], out[5], out[6], out[7] = row[COUNT], row[COUNT + 1], soft[GAP], soft[PAUSE] / MINUTE
        out[8], out[9], out[10] = np.sign(soft[SIZE]), abs(soft[SIZE]) / SIZE_UNIT, soft[BINS]
        out[11] = 1000 * (received - sent) / (abs(received) + abs(sent) + 1e-9)
        out[12] = (row[LAST] - row[FIRST]) / DAY / max(soft[BINS] - 1, 1)  # the usual gap
        out[13] = age / DAY / (out[12] + 1)  # how overdue the next event is
        out[14] = 10 * soft[BINS] / (tenure + 7)
        for level, half_life in enumerate(half_lives):
            # 10 keeps sums below 1 apart after arcsinh
            factor = np.float32(10 * np.exp2(-age / half_life) if age else 10)
            start, latest = level * (measures + 1), soft[OPEN:]
            sums, faded = soft[decayed + start :], out[SUMMARY + start :]
            for m in range(measures):
                faded[m] = (sums[m] + latest[m]) * factor
            faded[measures] = (sums[measures] + 1) * factor
            for first in range(0, measures, NODE_MEASURES):
                for side in range(2):  # a sum of sizes says little that the count does not, so give their mean
                    faded[first + SIZES + side] /= SIZE_UNIT * faded[first + EVENTS + side] + np.float32(1e-20)
