"""The identities of recent events, which tell a re-sent event from one that is merely late.

A re-sent event has its original's `ts`, so it can only turn up late. Events in order therefore need no lookup, and
are stored as packed runs of (ts, hash) under their last and first time, which sorts them in the order of
application. A late event is stored under a key of its own.
"""

import numpy as np

from linkstream.schemas.columns import Packed
from linkstream.schemas.times import MINUTE
from linkstream.state.keys import SEPARATOR, fingerprints
from linkstream.state.store import Store

RUNS, LATE = b"\x01", b"\x02"
RUN_LENGTH = 16_384
Pairs = list[tuple[bytes, bytes | None]]


def identities(ts: np.ndarray, *texts: Packed) -> np.ndarray:
    """The `ts` and a hash of the rest of the identity, big-endian int64 `[events, 2]`, of events that have an id."""
    return np.stack([ts, fingerprints(*texts, after_each=SEPARATOR)], axis=1, dtype=">i8")


class Seen:
    def __init__(self, store: Store) -> None:
        self._store, self._expired_until = store, 0

    def contains(self, asked: np.ndarray) -> np.ndarray:
        """Whether each identity, in order of `ts`, is in the store."""
        found = np.array([value is not None for value in self._store.get(_keys(LATE, asked))], bool)
        ts = asked[:, 0].astype(np.int64)
        place = 0  # of the first identity that a later run may hold
        while place < len(ts):
            runs, place = self._store.items(RUNS + _time(int(ts[place])), LATE), len(ts)
            for _, value in runs:
                run = np.frombuffer(value, ">i8").reshape(-1, 2)
                start, end = np.searchsorted(ts, [run[0, 0], run[-1, 0] + 1])
                if start == end:
                    place = start
                    break
                found[start:end] |= np.isin(_as_items(asked[start:end]), _as_items(run))
        return found

    @staticmethod
    def on_time(applied: np.ndarray) -> Pairs:
        runs = (applied[start : start + RUN_LENGTH] for start in range(0, len(applied), RUN_LENGTH))
        return [(RUNS + run[[-1, 0, -1], [0, 0, 1]].tobytes(), run.tobytes()) for run in runs]

    @staticmethod
    def late(applied: np.ndarray) -> Pairs:
        return [(key, b"1") for key in _keys(LATE, applied)]

    def expire(self, before: int) -> Pairs:
        """Deletions of what is older than `before`, a minute's worth or more at a time."""
        if before < self._expired_until + MINUTE:
            return []
        start, self._expired_until = self._expired_until, before
        ranges = ((prefix + _time(start), prefix + _time(self._expired_until)) for prefix in (RUNS, LATE))
        return [(key, None) for bounds in ranges for key, _ in self._store.items(*bounds)]


def _as_items(pairs: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(pairs).view("V16").ravel()


def _keys(prefix: bytes, pairs: np.ndarray) -> list[bytes]:
    return [prefix + item for item in _as_items(pairs).tolist()]


def _time(milliseconds: int) -> bytes:
    return milliseconds.to_bytes(8, "big")
