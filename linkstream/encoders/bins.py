"""The state of one edge or node, called a track, as a row of numbers, and how events are summed into it.

A row is float64 `[width]`. Its first columns are exact. The rest is read as float32 and holds, in order: the
columns GAP to STEP, the open bin's sums, the earlier bins' decayed sums, and the GRU's state before the open bin.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numba import njit

from linkstream.encoders.kernels import copy, kernel, prefetch_row
from linkstream.encoders.spec import Spec
from linkstream.schemas.times import DAY

# float64 columns. LAST is 0 in a row that no event has reached.
FIRST, LAST, COUNT, AMOUNT, RECENT_AMOUNT = 0, 1, 2, 4, 6  # the last three are pairs: out, in
# float32 columns. STEP is 0 at rest; during a scan it is 1 + the place of the track's latest closed bin.
GAP, BINS, CATEGORY, SIZE, PAUSE, STEP, OPEN = range(16, 23)
# What a bin sums, per relation for a node. An edge keeps the first four. All but the last are pairs: out, in.
EVENTS, SIZES, NEW_EDGES, NEGATIVES = 0, 2, 4, 6
EDGE_MEASURES, NODE_MEASURES = 4, 7
RECENT_HALF_LIFE = 30 * DAY


class Sides(NamedTuple):
    """Events as one of their ends sees them, in the order of application. Each array is `[sides]`."""

    at: np.ndarray  # int64 epoch milliseconds
    incoming: np.ndarray  # int64, 0 or 1
    relation: np.ndarray  # int64 code
    category: np.ndarray  # int64 code
    amount: np.ndarray  # float64
    loop: np.ndarray  # bool: a self-transfer


class Scan(NamedTuple):
    """Copies of rows, whose GRU states are out of date wherever STEP is set."""

    before: np.ndarray  # just before each kept side, for edges alone
    after: np.ndarray  # just after it
    closed: np.ndarray  # at the end of each bin that closed
    fresh: np.ndarray  # bool [sides]: the side started its track


@dataclass(frozen=True)
class Layout:
    spec: Spec
    measures: int
    categories: int

    @classmethod
    def of_edges(cls, spec: Spec) -> Layout:
        return cls(spec, EDGE_MEASURES, 0)

    @classmethod
    def of_nodes(cls, spec: Spec) -> Layout:
        return cls(spec, NODE_MEASURES * len(spec.relations), min(spec.binned_categories, len(spec.categories)))

    @property
    def decayed(self) -> int:
        """Where the decayed sums start: per half-life, the measures and then the number of active bins."""
        return OPEN + self.measures + self.categories

    @property
    def hidden(self) -> slice:
        start = self.decayed + len(self.spec.half_lives) * (self.measures + 1)
        return slice(start, start + self.spec.hidden)

    @property
    def width(self) -> int:
        return (self.hidden.stop + 1) // 2

    def is_live(self, last: np.ndarray, now: np.ndarray | int) -> np.ndarray:
        """Whether tracks with these LAST values exist at `now`."""
        return last > np.maximum(now - self.spec.window, 0)

    def scan(self, rows: np.ndarray, slots: np.ndarray, sides: Sides, new_edge: np.ndarray, keep: np.ndarray) -> Scan:
        """Add each side to `rows[slot]`, in place. `keep` marks the sides whose rows are copied out."""
        shape = (self.measures, self.categories, self.spec.bin, self.spec.window)
        kept, is_edge = np.count_nonzero(keep), self.measures == EDGE_MEASURES
        before, after, closed = (np.empty((count, self.width)) for count in (kept * is_edge, kept, len(slots)))
        scan = Scan(before, after, closed, np.zeros(len(slots), bool))
        sizes, half_lives = np.log1p(np.abs(sides.amount)), np.array(self.spec.half_lives, np.float64)
        closes = _scan(rows, slots, *sides, sizes, new_edge, keep, half_lives, *shape, *scan)
        return scan._replace(closed=scan.closed[:closes])


@kernel
def _scan(rows, slots, at, incoming, relation, category, amount, loop, sizes, new_edge, keep, half_lives, measures, categories, bin, window, before, after, closed, fresh):  # type: ignore[no-untyped-def]  # fmt: skip  # noqa: E501
    softs, kept, closes = rows.view(np.float32), 0, 0
    for i, slot in enumerate(slots):
        prefetch_row(rows, slots, i)
        row, soft, side = rows[slot], softs[slot], incoming[i]
        if row[LAST] == 0 or at[i] - row[LAST] >= window:
            row[:] = 0
            fresh[i] = True
        if keep[i] and len(before):
            copy(row, before[kept])
        if fresh[i]:
            row[FIRST], soft[BINS] = at[i], 1
        else:
            soft[PAUSE] = at[i] - row[LAST]
            gap = at[i] // bin - np.int64(row[LAST]) // bin
            if gap > 0:
                copy(row, closed[closes])
                closes += 1
                _close_bin(row, soft, gap * bin, half_lives, measures, categories)
                soft[GAP], soft[STEP] = gap, closes
        size = sizes[i]
        row[LAST] = at[i]
        row[COUNT + side] += 1
        row[AMOUNT + side] += amount[i]
        row[RECENT_AMOUNT + side] += amount[i]
        soft[CATEGORY], soft[SIZE] = category[i], (1 + size) * (1 - 2 * side)
        sums = OPEN
        if measures > EDGE_MEASURES:
            sums += relation[i] * NODE_MEASURES
            soft[sums + NEW_EDGES + side] += new_edge[i] and not loop[i]
            soft[sums + NEGATIVES] += amount[i] < 0 and side == 1
            if 0 < category[i] <= categories:
                soft[OPEN + measures + category[i] - 1] += 1
        soft[sums + EVENTS + side] += 1
        soft[sums + SIZES + side] += size
        if keep[i]:
            copy(row, after[kept])
            kept += 1
    return closes


@njit(cache=True, inline="always")
def _close_bin(row, soft, elapsed, half_lives, measures, categories):  # type: ignore[no-untyped-def]
    decayed = OPEN + measures + categories
    for half_life in half_lives:
        factor = np.exp2(-elapsed / half_life)
        sums, latest = soft[decayed : decayed + measures + 1], soft[OPEN : OPEN + measures]
        for m in range(measures):
            sums[m] = (sums[m] + latest[m]) * factor
        sums[measures] = (sums[measures] + 1) * factor
        decayed += measures + 1
    soft[OPEN : OPEN + measures + categories] = 0
    soft[BINS] += 1
    factor = np.exp2(-elapsed / RECENT_HALF_LIFE)
    row[RECENT_AMOUNT] *= factor
    row[RECENT_AMOUNT + 1] *= factor
