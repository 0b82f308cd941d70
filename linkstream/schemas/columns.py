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

Bytes = pl.Series | Sequence[bytes | None]
AT_ONCE = 2048  # Python objects: so few stay in the processor's cache


class Packed(NamedTuple):
    """For Numba. Item i is `data[bounds[i] : bounds[i + 1]]`."""

    data: np.ndarray  # uint8
    bounds: np.ndarray  # int64


class Entries(NamedTuple):
    """In order. A null value deletes its key."""

    keys: pl.Series
    values: pl.Series

    @classmethod
    def of(cls, pairs: Sequence[tuple[bytes, bytes | None]]) -> "Entries":
        return cls(column([key for key, _ in pairs]), column([value for _, value in pairs]))

    @classmethod
    def joined(cls, parts: Iterable["Entries"]) -> "Entries":
        keys, values = cls.of([])
        for part in parts:
            keys.append(part.keys)
            values.append(part.values)
        return cls(keys, values)

    def sorted(self) -> "Entries":
        """By key, and otherwise in order. RocksDB takes them twice as fast."""
        return Entries(*pl.DataFrame({"key": self.keys, "value": self.values}).sort("key", maintain_order=True))


def column(items: Bytes) -> pl.Series:
    if not isinstance(items, pl.Series):
        return pl.Series(items, dtype=pl.Binary)
    return items if items.dtype == pl.Binary else items.cast(pl.Binary)


def as_views(items: pl.Series) -> pa.Array:
    """The column as Polars holds it, with no copy of its text."""
    return items.to_arrow(compat_level=pl.CompatLevel.newest())


def packed(items: Bytes | Packed) -> Packed:
    if isinstance(items, Packed):
        return items
    array = (items if isinstance(items, pl.Series) and items.dtype == pl.String else column(items)).to_arrow(
        compat_level=pl.CompatLevel.oldest()
    )
    _, bounds, data = array.buffers()
    octets = np.frombuffer(memoryview(data).toreadonly(), np.uint8)  # one type, so Numba compiles once
    return Packed(octets, np.frombuffer(bounds, np.int64, len(array) + 1, 8 * array.offset))


def unpacked(data: np.ndarray, bounds: np.ndarray) -> pl.Series:
    """The column shares `data`, which must not change afterwards."""
    buffers = [None, pa.py_buffer(bounds), pa.py_buffer(data)]
    return pl.Series(pa.Array.from_buffers(pa.large_binary(), len(bounds) - 1, buffers))


def in_lists(items: pl.Series) -> Iterable[list]:
    return (items.slice(start, AT_ONCE).to_list() for start in range(0, len(items), AT_ONCE))


def places(rows: np.ndarray) -> pl.Series:
    """Row numbers or a mask, as an index for a column."""
    return pl.Series((np.flatnonzero(rows) if rows.dtype == bool else rows).astype(np.uint32))


def pick(frame: pl.DataFrame, rows: np.ndarray, names: Sequence[str] = ()) -> pl.DataFrame:
    """The rows with these numbers, or those marked in a mask, of the named columns or of all."""
    if rows.dtype == bool and rows.all() and not names:
        return frame
    index = places(rows)
    return pl.DataFrame([each[index] for each in (map(frame.get_column, names) if names else frame)])


def constant(name: str, value: object, length: int) -> pl.Series:
    return pl.Series(name, [value]).new_from_index(0, length)


def is_given(items: pl.Series) -> np.ndarray:
    if not items.has_nulls():
        return np.ones(len(items), bool)
    return as_views(items).is_valid().to_numpy(zero_copy_only=False)


def stacked(frames: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """At least one frame, with the same columns, as one whose columns are contiguous."""
    return pl.DataFrame([each.rechunk() for each in reduce(pl.DataFrame.vstack, frames)])
