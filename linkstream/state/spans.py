"""Where the items of a column lie in memory, so that a Numba loop can copy them straight to their next place."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from linkstream.encoders.kernels import brief_kernel
from linkstream.schemas.columns import Bytes, Packed, as_views, column

INLINE = 12  # the most bytes that an Arrow view holds itself


@dataclass(frozen=True)
class Spans:
    places: np.ndarray  # int64 `[items, 2]`: the address and the length, which is -1 for a null
    owner: object  # keeps the bytes alive

    @classmethod
    def of(cls, items: Bytes | Spans) -> Spans:
        if isinstance(items, Spans):
            return items
        if isinstance(items, Packed):
            lengths = np.diff(items.bounds)
            return cls(np.stack([items.data.ctypes.data + items.bounds[:-1], lengths - (lengths == 0)], axis=1), items)
        if isinstance(items, pl.Series):
            return cls._of_series(items if items.dtype == pl.String else column(items))
        found = [(0, -1) if each is None else (np.frombuffer(each, np.uint8).ctypes.data, len(each)) for each in items]
        return cls(np.array(found, np.int64).reshape(-1, 2), tuple(items))

    @classmethod
    def _of_series(cls, items: pl.Series) -> Spans:
        validity, views, *data = (array := as_views(items)).buffers()
        places, starts = np.empty((len(array), 2), np.int64), np.array([each.address for each in data], np.int64)
        given, views = (np.frombuffer(memoryview(each or b"").toreadonly(), np.uint8) for each in (validity, views))
        _locate(views.view(np.int32).reshape(-1, 4), given, array.offset, starts, places)
        return cls(places, array)

    @classmethod
    def joined(cls, parts: Sequence[Spans]) -> Spans:
        return parts[0] if len(parts) == 1 else cls(np.concatenate([each.places for each in parts]), parts)

    def __len__(self) -> int:
        return len(self.places)

    def take(self, rows: np.ndarray) -> Spans:
        return Spans(self.places.take(rows, axis=0), self.owner)


@brief_kernel
def _locate(views: np.ndarray, given: np.ndarray, first: int, starts: np.ndarray, spans: np.ndarray) -> None:
    """Arrow's view is a length, and then either the bytes or a prefix, a buffer's number and a place in it."""
    for i, span in enumerate(spans, first):
        span[1] = length = views[i, 0] if not len(given) or given[i >> 3] >> (i & 7) & 1 else -1
        span[0] = starts[views[i, 2]] + views[i, 3] if length > INLINE else np.int64(views[i].ctypes.data) + 4
