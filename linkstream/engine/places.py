"""The order of packed events. It is that of `schemas.events.in_order`, and then of their positions."""

import numpy as np

from linkstream.encoders.kernels import copy, kernel
from linkstream.engine.packed_events import CATEGORY, DST, PackedEvents, text_bounds


def place(events: PackedEvents, row: int) -> list:
    """What one event is sorted by: the ORDER columns, and its position."""
    head = events.heads[row]
    text, ends = events.text[head["start"] :][: head["ends"][CATEGORY]].tobytes(), head["ends"].tolist()
    *names, category = (text[start:end].decode() for start, end in zip([0, *ends[:CATEGORY]], ends, strict=False))
    return [int(head["ts"]), *names, float(head["amount"]), category, int(head["position"])]


def place_order(events: PackedEvents) -> np.ndarray:
    order = np.argsort(ts := events["ts"].copy(), kind="stable")
    _sort_ties(events.heads, events.text, ts, order, np.empty_like(order))
    return order


def is_resent(events: PackedEvents) -> np.ndarray:
    """Of events in order: whether each repeats the one before it. One with no id never does."""
    _mark_alike(events.heads, events.text, alike := np.zeros(len(events), bool))
    return alike & events.has_id


@kernel
def _compare_texts(one, other, text, first, last):  # type: ignore[no-untyped-def]
    """Below, at or above 0, as the first text that differs is."""
    for which in range(first, last + 1):
        (start, end), (other_start, other_end) = text_bounds(one, which), text_bounds(other, which)
        ours, theirs = text[start:end], text[other_start:other_end]
        for i in range(min(len(ours), len(theirs))):
            if ours[i] != theirs[i]:
                return np.int64(ours[i]) - np.int64(theirs[i])
        if len(ours) != len(theirs):
            return len(ours) - len(theirs)
    return 0


@kernel
def _precedes(one, other, text):  # type: ignore[no-untyped-def]
    """Of two events with one `ts`."""
    by_identity = _compare_texts(one, other, text, 0, DST)
    if by_identity:
        return by_identity < 0
    if one.amount != other.amount:
        return one.amount < other.amount
    by_category = _compare_texts(one, other, text, CATEGORY, CATEGORY)
    return by_category < 0 if by_category else one.position < other.position


@kernel
def _sort_ties(heads: np.ndarray, text: np.ndarray, ts: np.ndarray, order: np.ndarray, spare: np.ndarray) -> None:
    start = 0
    for end in range(1, len(order) + 1):
        if end == len(order) or ts[order[end]] != ts[order[start]]:
            width = 1
            while width < end - start:
                for first in range(start, end - width, 2 * width):
                    _merge(heads, text, order[first : min(first + 2 * width, end)], width, spare)
                width *= 2
            start = end


@kernel
def _merge(heads: np.ndarray, text: np.ndarray, rows: np.ndarray, middle: int, spare: np.ndarray) -> None:
    """In place, of `rows` that are sorted up to the `middle` and from there on."""
    copy(rows[:middle], spare)
    left, right = 0, middle
    while left < middle:
        if right < len(rows) and _precedes(heads[rows[right]], heads[spare[left]], text):
            rows[left + right - middle], right = rows[right], right + 1
        else:
            rows[left + right - middle], left = spare[left], left + 1


@kernel
def _mark_alike(heads: np.ndarray, text: np.ndarray, alike: np.ndarray) -> None:
    for i in range(1, len(heads)):
        alike[i] = heads[i].ts == heads[i - 1].ts and not _compare_texts(heads[i], heads[i - 1], text, 0, DST)
