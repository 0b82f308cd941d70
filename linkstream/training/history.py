"""A history of events as integer arrays, and the labels that it gives."""

import numpy as np
import polars as pl

from linkstream.encoders.spec import Spec
from linkstream.engine.sides import end_key, relation_codes
from linkstream.schemas.events import EVENT

NEVER = 2**60  # the wait of a pair that does not meet again


class History:
    """Events that are `in_order`, complete up to `end`. A node is its place in `keys`, and a pair has no direction."""

    def __init__(self, spec: Spec, events: pl.DataFrame, end: int, attributes: pl.DataFrame | None = None) -> None:
        self.attributes = EVENT.to_frame() if attributes is None else attributes
        self.spec, self.events, self.end = spec, events, end
        self.at = events["ts"].to_numpy()
        self.relation = relation_codes(spec, events)
        ends = pl.concat([events.select(end_key(spec, end).cast(pl.String)).to_series() for end in ("src", "dst")])
        names = ends.unique(maintain_order=True)
        self.keys: list[bytes] = names.cast(pl.Binary).to_list()
        self.src, self.dst = np.split(ends.cast(pl.Enum(names)).to_physical().to_numpy().astype(np.int64), 2)
        self._pairs, self.pair = np.unique(self._pair_key(self.src, self.relation, self.dst), return_inverse=True)
        self._stamps = np.sort(self.pair * len(self.at) + np.arange(len(self.at)))

    @property
    def start(self) -> int:
        return int(self.at[0])

    def wait(self, a: np.ndarray, relation: np.ndarray, b: np.ndarray, since: np.ndarray | int) -> np.ndarray:
        """Milliseconds from `since` to each pair's first event at or after it, or NEVER."""
        key = self._pair_key(a, relation, b)
        pair = np.searchsorted(self._pairs, key).clip(max=len(self._pairs) - 1)
        wanted = pair * len(self.at) + np.searchsorted(self.at, since)
        stamp = self._stamps[np.searchsorted(self._stamps, wanted).clip(max=len(self.at) - 1)]
        found = (self._pairs[pair] == key) & (stamp >= wanted) & (stamp // len(self.at) == pair)
        return np.where(found, self.at[stamp % len(self.at)] - since, NEVER)

    def first_meetings(self, since: int, until: int) -> np.ndarray:
        """The index of each pair's first event in a period, without self-transfers."""
        start, stop = np.searchsorted(self.at, [since, until])
        first = start + np.unique(self.pair[start:stop], return_index=True)[1]
        return first[self.src[first] != self.dst[first]]

    def _pair_key(self, a: np.ndarray, relation: np.ndarray, b: np.ndarray) -> np.ndarray:
        low, high = np.minimum(a, b).astype(np.int64), np.maximum(a, b)
        return (low * len(self.keys) + high) * len(self.spec.relations) + relation
