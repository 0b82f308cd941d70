"""Polars columns on the path of every batch. Keys and values become Python objects only where a library needs them.

Most Polars methods plan a query and hand it to another thread, which costs more than a small batch's work. Those used
here do not.
"""

from collections.abc import Iterable, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

BINARY = pa.large_binary()
AT_ONCE = 2048  # Python objects: so few stay in the processor's cache


class Packed(NamedTuple):
    """For Numba. Item i is `data[bounds[i] : bounds[i + 1]]`, and an empty one is null."""

    data: np.ndarray  # uint8
    bounds: np.ndarray  # int64

    def frozen(self) -> Packed:
        """Without spare room, and read-only as Arrow's buffers are, so that Numba compiles for one type."""
        self.data.flags.writeable = self.bounds.flags.writeable = False
        return Packed(self.data[: self.bounds[-1]], self.bounds)


Bytes = pl.Series | Sequence[bytes | None] | Packed


class Entries(NamedTuple):
    """In order. A null value deletes its key."""

    keys: Bytes
    values: Bytes

    @classmethod
    def of(cls, pairs: Sequence[tuple[bytes, bytes | None]]) -> Entries:
        return cls([key for key, _ in pairs], [value for _, value in pairs])

    def sorted(self) -> Entries:
        """By key, and otherwise in order. RocksDB takes them twice as fast."""
        frame = pl.DataFrame({"key": column(self.keys), "value": column(self.values)})
        return Entries(*frame.sort("key", maintain_order=True))


def column(items: Bytes) -> pl.Series:
    if isinstance(items, Packed):
        return pl.Series(as_arrow(items))
    if not isinstance(items, pl.Series):
        return pl.Series(items, dtype=pl.Binary)
    return items if items.dtype == pl.Binary else items.cast(pl.Binary)


def as_views(items: pl.Series) -> pa.Array:
    """The column as Polars holds it, with no copy of its text."""
    return items.to_arrow(compat_level=pl.CompatLevel.newest())


def packed(items: Bytes) -> Packed:
    if isinstance(items, Packed):
        return items
    if isinstance(items, pl.Series):
        array = (items if items.dtype == pl.String else column(items)).to_arrow(compat_level=pl.CompatLevel.oldest())
    else:
        array = pa.array(items, BINARY)
    _, bounds, data = array.buffers()
    octets = np.frombuffer(memoryview(data).toreadonly(), np.uint8)
    return Packed(octets, np.frombuffer(bounds, np.int64, len(array) + 1, 8 * array.offset)).frozen()


def as_arrow(items: Packed, kind: pa.DataType = BINARY, has_nulls: bool = True) -> pa.Array:
    """It shares `items.data`, which must not change afterwards."""
    data, bounds = items
    given = pa.py_buffer(np.packbits(bounds[1:] > bounds[:-1], bitorder="little")) if has_nulls else None
    return pa.Array.from_buffers(kind, len(bounds) - 1, [given, pa.py_buffer(bounds), pa.py_buffer(data)])


def in_lists(items: Bytes) -> Iterable[list]:
    if isinstance(items, Packed):
        array = as_arrow(items)
        return (array[at : at + AT_ONCE].to_numpy(False).tolist() for at in range(0, len(array), AT_ONCE))
    parts = (items[at : at + AT_ONCE] for at in range(0, len(items), AT_ONCE))
    return (part.to_list() if isinstance(part, pl.Series) else list(part) for part in parts)


def places(rows: np.ndarray) -> pl.Series:
    """Row numbers as an index for a column."""
    return pl.Series(rows.astype(np.uint32))


def pick(frame: pl.DataFrame, marked: np.ndarray) -> pl.DataFrame:
    if marked.all():
        return frame
    index = places(np.flatnonzero(marked))
    return pl.DataFrame([each[index] for each in frame])


def constant(name: str, value: object, length: int) -> pl.Series:
    return pl.Series(name, [value]).new_from_index(0, length)


def stacked(frames: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """At least one frame, with the same columns, as one whose columns are contiguous."""
    return pl.DataFrame([each.rechunk() for each in reduce(pl.DataFrame.vstack, frames)])
