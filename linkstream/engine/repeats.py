"""Checks a sample of a shard's predictions against what happened within the horizon.

Event time is cut into slots. In each, one event per relation is drawn uniformly, and stands for all of that slot's
events, so weighted sums over the sample are unbiased and its size is fixed. An event is counted only once its whole
horizon has passed, even if the pair met sooner: counting early repeats first would overstate the rate.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba import njit

from linkstream.encoders.spec import Spec
from linkstream.engine.packed_events import PackedEvents
from linkstream.engine.sides import relation_codes
from linkstream.engine.update import NONE_APPLIED, Applied
from linkstream.state.keys import fingerprints
from linkstream.state.store import Store

SLOTS = 2048  # per horizon
PAGE = 16  # slots that are stored under one key
PAGES = SLOTS // PAGE + 1
PAGE_KEYS = [b"\x00sample" + bytes([page]) for page in range(PAGES)]
SAMPLE = np.dtype([("pair", "u8"), ("ts", "i8"), ("events", "i8"), ("probability", "f4"), ("met", "i4")])
FILTER = 1 << 18
SAMPLES, EVENTS, PREDICTED, REALISED = range(4)  # what is summed over samples whose horizon has passed


class Observed(NamedTuple):
    """Events in the order of application, at either end. The last two have one entry for each that is `sent`."""

    ts: np.ndarray
    relation: np.ndarray
    src: np.ndarray  # hashes
    dst: np.ndarray
    amount: np.ndarray
    sent: np.ndarray
    probability: np.ndarray
    late: np.ndarray

    @classmethod
    def of(cls, spec: Spec, parts: Sequence[Applied]) -> Observed:
        found = [cls._of_part(spec, *part) for part in parts or [NONE_APPLIED]]
        return cls(*map(np.concatenate, zip(*found, strict=True)))

    @classmethod
    def _of_part(cls, spec: Spec, events: PackedEvents, figures: np.ndarray, is_late: bool) -> Observed:
        src, dst = (fingerprints(events[end]).view(np.uint64) for end in ("src", "dst"))
        relation, probability = relation_codes(spec, events), figures[0].astype(np.float32)
        late = np.full(len(probability), is_late)
        return cls(events["ts"], relation, src, dst, events["amount"], events["sends"], probability, late)


class Repeats:
    """The sample is part of the shard's state, so it outlives restarts. It holds hashes, and no ids."""

    def __init__(self, spec: Spec, store: Store) -> None:
        self._horizon = spec.horizon
        self._two_way = np.array([src == dst for src, dst in spec.relations.values()])
        self._ring = np.zeros((PAGES * PAGE, len(spec.relations)), SAMPLE)
        self._pages = self._ring.reshape(PAGES, -1)
        for page, value in zip(self._pages, store.get(PAGE_KEYS), strict=True):
            if value:
                page[:] = np.frombuffer(value, SAMPLE)
        waiting = self._ring["pair"][(self._ring["events"] > 0) & (self._ring["met"] == 0)]
        self._filter = np.bincount((waiting % FILTER).astype(np.int64), minlength=FILTER).astype(np.uint8)

    def observe(self, seen: Observed, until: int) -> tuple[np.ndarray, list[tuple[bytes, bytes]]]:
        """The sums `[relations, 4]` that fell due by the time `until`, and the entries to store."""
        sums, changed = np.zeros((len(self._two_way), 4)), np.zeros(PAGES, bool)
        _observe(seen, self._two_way, self._horizon, until, self._ring, self._filter, changed, sums)
        return sums, [(PAGE_KEYS[page], self._pages[page].tobytes()) for page in np.flatnonzero(changed)]


@njit(cache=True, nogil=True)
def _observe(
    seen: Observed,
    two_way: np.ndarray,
    horizon: int,
    until: int,
    ring: np.ndarray,
    waiting: np.ndarray,
    changed: np.ndarray,
    sums: np.ndarray,
) -> None:
    """`waiting` counts the unmet samples by the low bits of their pair, which spares most events a search."""
    width, record, start, place = -(-horizon // SLOTS), -1, 0, 0
    for i, code in enumerate(seen.relation):
        ts, a, b = seen.ts[i], seen.src[i], seen.dst[i]
        pair = _mix((a + b if two_way[code] else _mix(a) + b) + np.uint64(code))
        if waiting[_low(pair)]:
            _meet(ring[:, code], pair, ts, horizon, waiting, changed)
        record += seen.sent[i]
        if not seen.sent[i] or seen.late[record]:
            continue
        if ts >= start + width:
            start, place = ts - ts % width, ts // width % len(ring)
        sample = ring[place, code]
        if sample["events"] and sample["ts"] < start:  # from the ring's last turn, over a horizon ago
            _settle(sample, waiting, sums[code])
        sample["events"] += 1
        changed[place // PAGE] = True
        if (_mix(pair + np.uint64(ts * 1_000_003 + sample["events"])) >> np.uint64(32)) * sample["events"] < 2**32:
            if sample["events"] > 1 and not sample["met"]:
                waiting[_low(sample["pair"])] -= 1
            sample["pair"], sample["ts"], sample["met"] = pair, ts, 0
            sample["probability"] = seen.probability[record]
            waiting[_low(pair)] += 1
    due = (until - horizon) // width * width
    for place in range(len(ring)):
        for code in range(len(two_way)):
            if ring[place, code]["events"] and ring[place, code]["ts"] < due:
                _settle(ring[place, code], waiting, sums[code])
                changed[place // PAGE] = True


@njit(cache=True, nogil=True)
def _meet(
    samples: np.ndarray, pair: np.uint64, ts: int, horizon: int, waiting: np.ndarray, changed: np.ndarray
) -> None:
    for place in range(len(samples)):
        sample = samples[place]
        if sample["pair"] == pair and sample["events"] and not sample["met"] and 0 < ts - sample["ts"] <= horizon:
            sample["met"], changed[place // PAGE] = 1, True
            waiting[_low(pair)] -= 1


@njit(cache=True, nogil=True)
def _settle(sample: np.void, waiting: np.ndarray, sums: np.ndarray) -> None:
    sums[SAMPLES] += 1
    sums[EVENTS] += sample["events"]
    sums[PREDICTED] += sample["events"] * sample["probability"]
    sums[REALISED] += sample["events"] * sample["met"]
    if not sample["met"]:
        waiting[_low(sample["pair"])] -= 1
    sample["events"] = 0


@njit(cache=True, nogil=True)
def _low(pair: np.uint64) -> np.uint64:
    return pair & np.uint64(FILTER - 1)


@njit(cache=True, nogil=True)
def _mix(value: np.uint64) -> np.uint64:
    """The finaliser of SplitMix64."""
    value = (value ^ value >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    value = (value ^ value >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return value ^ value >> np.uint64(31)
