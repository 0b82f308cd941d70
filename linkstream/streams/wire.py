"""Columns of keys and values as Kafka's record batches (message format 2), with no Python object per record."""

import struct
from collections.abc import Iterator

import google_crc32c
import numpy as np

from linkstream.encoders.kernels import brief_kernel, copy_memory, kernel
from linkstream.state.spans import Spans

FRAMING = 21  # the most bytes that a record adds to its key and value
LEADING = struct.Struct(">qiibI")  # base offset, the length from here on, leader epoch, format, CRC of what follows
CHECKED = struct.Struct(">hiqqqhii")  # flags, last offset, first and last time, producer, epoch, sequence, count
TRANSACTIONAL = 0x10


def record_runs(keys: Spans, values: Spans, limit: int) -> Iterator[tuple[int, np.ndarray]]:
    """The number and the bytes of each batch's records. A batch holds at most `limit` bytes, or one record."""
    key_spans, spans, start = keys.places, values.places, 0
    while start < len(spans):
        count, size = _fit(key_spans[start:], spans[start:], limit)
        out, stop = np.empty(size, np.uint8), start + count
        yield count, out[: _write(key_spans[start:stop], spans[start:stop], out)]
        start = stop


def batch_header(count: int, records: np.ndarray, now: int, flags: int, producer: tuple[int, int, int]) -> bytes:
    """`producer` is its id, its epoch and the first record's sequence number."""
    checked = CHECKED.pack(flags, count - 1, now, now, *producer, count)
    crc = google_crc32c.extend(google_crc32c.value(checked), records)
    length = LEADING.size - 12 + len(checked) + len(records)
    return LEADING.pack(0, length, -1, 2, crc) + checked


@brief_kernel
def _fit(keys: np.ndarray, values: np.ndarray, limit: int) -> tuple[int, int]:
    """How many of the records go into one batch, and the most bytes that they take."""
    size = 0
    for count in range(len(values)):
        more = max(keys[count, 1], 0) + max(values[count, 1], 0) + FRAMING
        if count and size + more > limit:
            return count, size
        size += more
    return len(values), size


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
def _field(span: np.ndarray, out: np.ndarray, at: int) -> int:
    at, size = _varint(span[1], out, at), max(span[1], 0)
    copy_memory(span[0], np.int64(out.ctypes.data) + at, size)
    return at + size


@brief_kernel
def _write(keys: np.ndarray, values: np.ndarray, out: np.ndarray) -> int:
    at = 0
    for offset in range(len(values)):
        key, value = keys[offset, 1], values[offset, 1]
        at = _varint(3 + _width(offset) + _width(key) + max(key, 0) + _width(value) + max(value, 0), out, at)
        out[at] = out[at + 1] = 0  # no flags, and the batch's time
        at = _field(keys[offset], out, _varint(offset, out, at + 2))
        at = _field(values[offset], out, at)
        out[at] = 0  # headers
        at += 1
    return at
