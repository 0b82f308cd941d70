"""Keys and values as Polars columns of bytes, which become Python objects only where a library needs them."""

from collections.abc import Iterable, Sequence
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


def column(items: Bytes) -> pl.Series:
    return items.cast(pl.Binary) if isinstance(items, pl.Series) else pl.Series(items, dtype=pl.Binary)


def packed(items: Bytes) -> Packed:
    array = column(items).to_arrow(compat_level=pl.CompatLevel.oldest())
    _, bounds, data = array.buffers()
    octets = np.frombuffer(memoryview(data).toreadonly(), np.uint8)  # one type, so Numba compiles once
    return Packed(octets, np.frombuffer(bounds, np.int64, len(array) + 1, 8 * array.offset))


def unpacked(data: np.ndarray, bounds: np.ndarray) -> pl.Series:
    """The column shares `data`, which must not change afterwards."""
    buffers = [None, pa.py_buffer(bounds), pa.py_buffer(data)]
    return pl.Series(pa.Array.from_buffers(pa.large_binary(), len(bounds) - 1, buffers))


def in_lists(items: pl.Series) -> Iterable[list]:
    return (items.slice(start, AT_ONCE).to_list() for start in range(0, len(items), AT_ONCE))
