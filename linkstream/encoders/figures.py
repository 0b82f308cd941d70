"""Rows of state as inputs to the networks: unbounded counts and amounts brought to a few units."""

import numpy as np
from numba import njit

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
from linkstream.schemas.times import DAY, HOUR, MINUTE

SUMMARY = 15
CONTEXT = 7
WEEK = 7 * DAY
SIZE_UNIT = 8  # sizes are logarithms already, so they are kept where arcsinh is nearly straight


def step_inputs(layout: Layout, rows: np.ndarray) -> np.ndarray:
    """What the GRU reads of each row's open bin: float32 `[rows, step_width]`."""
    steps = _steps(rows, layout.decayed - OPEN, layout.spec.bin)
    return np.arcsinh(steps, out=steps)


def step_width(layout: Layout) -> int:
    return layout.decayed - OPEN + 2


def figures(layout: Layout, rows: np.ndarray, now: np.ndarray) -> np.ndarray:
    """Each track summarised as of its `now`: float32 `[rows, figure_width]`."""
    found = _figures(rows, now, np.array(layout.spec.half_lives, np.float64), layout.measures, layout.decayed)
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
        sides.amount % 1 == 0,
        sides.loop,
    ]
    return np.stack(columns, axis=1, dtype=np.float32)


@njit(cache=True, nogil=True)
def _steps(rows: np.ndarray, sums: int, bin: int) -> np.ndarray:
    soft, out = rows.view(np.float32), np.empty((len(rows), sums + 2), np.float32)
    for i in range(len(rows)):
        for m in range(sums):
            out[i, m] = soft[i, OPEN + m]
        out[i, sums] = soft[i, GAP]
        out[i, sums + 1] = (np.int64(rows[i, LAST]) // bin * bin // DAY + 3) % 7 >= 5  # a Saturday or a Sunday
    return out


@njit(cache=True, nogil=True)
def _figures(rows: np.ndarray, now: np.ndarray, half_lives: np.ndarray, measures: int, decayed: int) -> np.ndarray:
    softs = rows.view(np.float32)
    found = np.zeros((len(rows), SUMMARY + len(half_lives) * (measures + 1)), np.float32)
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
        place = SUMMARY
        for level, half_life in enumerate(half_lives):
            factor = np.float32(10 * np.exp2(-age / half_life))  # 10 keeps sums below 1 apart after arcsinh
            sums = decayed + level * (measures + 1)
            for m in range(measures):
                out[place + m] = (soft[sums + m] + soft[OPEN + m]) * factor
            out[place + measures] = (soft[sums + measures] + 1) * factor
            for first in range(place, place + measures, NODE_MEASURES):
                for side in range(2):  # a sum of sizes says little that the count does not, so give their mean
                    out[first + SIZES + side] /= SIZE_UNIT * out[first + EVENTS + side] + np.float32(1e-20)
            place += measures + 1
    return found
