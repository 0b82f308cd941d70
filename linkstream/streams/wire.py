"""Columns of keys and values as Kafka's record batches (message format 2), with no Python object per record."""

import struct
from collections.abc import Iterator

import google_crc32c
import numpy as np
import polars as pl

from linkstream.encoders.kernels import copy, kernel
from linkstream.schemas.columns import is_given, packed

BATCH_BYTES = 800_000  # under Kafka's default limit
RECORDS_AT_ONCE = 16_384
FRAMING = 21  # the most bytes that a record adds to its key and value
LEADING = struct.Struct(">qiibI")  # base offset, the length from here on, leader epoch, format, CRC of what follows
CHECKED = struct.Struct(">hiqqqhii")  # flags, last offset, first and last time, producer, epoch, sequence, count
TRANSACTIONAL = 0x10


def record_runs(keys: pl.Series, values: pl.Series) -> Iterator[tuple[int, np.ndarray]]:
    """The number and the bytes of each batch's records. A batch holds at most BATCH_BYTES, or one record."""
    for first in range(0, len(values), RECORDS_AT_ONCE):
        (key_data, key_spans), (data, spans) = (_spans(each.slice(first, RECORDS_AT_ONCE)) for each in (keys, values))
        ends, start = np.cumsum(key_spans[:, 1] + spans[:, 1] + (FRAMING + 2)), 0
        while start < len(ends):
            before = ends[start - 1] if start else 0
            stop = max(int(np.searchsorted(ends, before + BATCH_BYTES, "right")), start + 1)
            out = np.empty(ends[stop - 1] - before, np.uint8)
            yield stop - start, out[: _write(key_data, key_spans[start:stop], data, spans[start:stop], out)]
            start = stop


def record_batch(count: int, records: np.ndarray, now: int, flags: int, producer: tuple[int, int, int]) -> bytes:
    """`producer` is its id, its epoch and the first record's sequence number."""
    checked = CHECKED.pack(flags, count - 1, now, now, *producer, count)
    crc = google_crc32c.extend(google_crc32c.value(checked), records)
    length = LEADING.size - 12 + len(checked) + len(records)
    return b"".join([LEADING.pack(0, length, -1, 2, crc), checked, records.data])


def _spans(items: pl.Series) -> tuple[np.ndarray, np.ndarray]:
    """The bytes, and each item's start and length, int64 `[items, 2]`. A null has the length -1."""
    data, bounds = packed(items)
    spans = np.empty((len(items), 2), np.int64)
    spans[:, 0], spans[:, 1] = bounds[:-1], bounds[1:] - bounds[:-1]
    if items.has_nulls():
        spans[~is_given(items), 1] = -1
    return data, spans


@kernel
def _width(number: int) -> int:
    """The bytes that `_varint` takes."""
    width, rest = 1, number >> 6
    while rest > 0:
        width, rest = width + 1, rest >> 7
    return width


@kernel
def _varint(number: int, out: np.ndarray, at: int) -> int:
    """Write it zigzag encoded, and return the next place."""
    rest = (number << 1) ^ (number >> 63)
    while rest > 127:
        out[at] = rest & 127 | 128
        at, rest = at + 1, rest >> 7
    out[at] = rest
    return at + 1


@kernel
def _field(data: np.ndarray, start: int, length: int, out: np.ndarray, at: int) -> int:
    at, size = _varint(length, out, at), max(length, 0)
    copy(data[start : start + size], out[at:])
    return at + size


@kernel
def _write(key_data: np.ndarray, keys: np.ndarray, data: np.ndarray, values: np.ndarray, out: np.ndarray) -> int:
    at = 0
    for offset in range(len(values)):
        key, value = keys[offset, 1], values[offset, 1]
        at = _varint(3 + _width(offset) + _width(key) + max(key, 0) + _width(value) + max(value, 0), out, at)
        out[at] = out[at + 1] = 0  # no flags, and the batch's time
        at = _field(key_data, keys[offset, 0], key, out, _varint(offset, out, at + 2))
        at = _field(data, values[offset, 0], value, out, at)
        out[at] = 0  # headers
        at += 1
    return at
