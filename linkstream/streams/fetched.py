"""Kafka's record batches (message format 2) as columns, with no Python object per record."""

import struct
from collections.abc import Iterator, Sequence

import google_crc32c
import numpy as np
import polars as pl
import pyarrow as pa
from aiokafka import codec
from aiokafka.errors import CorruptRecordException

from linkstream.encoders.kernels import copy, kernel
from linkstream.schemas.errors import LinkstreamError
from linkstream.state.spans import INLINE
from linkstream.streams.wire import CHECKED, LEADING, TRANSACTIONAL

RECORD = pl.Schema({"offset": pl.Int64, "timestamp": pl.Int64, "key": pl.Binary, "value": pl.Binary})
LENGTH = struct.Struct(">8xi")
CODEC, APPEND_TIME, CONTROL = 0x07, 0x08, 0x20  # flags
DECOMPRESS = {1: codec.gzip_decode, 2: codec.snappy_decode, 3: codec.lz4_decode, 4: codec.zstd_decode}
BUFFER_BYTES = 1 << 30  # Arrow's offsets have 32 bits


class RecordBatch:
    def __init__(self, data: np.ndarray) -> None:
        self.data = data
        self.base_offset, _, _, version, self._crc = LEADING.unpack_from(data.data)
        if version != 2:
            raise LinkstreamError(
                f"expected Kafka's message format 2 at offset {self.base_offset}, got {version}, which is from before "
                "Kafka 0.11. Copy the records to a new topic, and read that"
            )
        header = CHECKED.unpack_from(data.data, LEADING.size)
        self.flags, last, self.first_time, self.last_time, self.producer_id, _, _, self.count = header
        self.next_offset = self.base_offset + last + 1
        self.is_transactional, self.is_control_batch = self.flags & TRANSACTIONAL, self.flags & CONTROL

    def validate_crc(self) -> bool:
        return google_crc32c.value(self.data[LEADING.size :]) == self._crc

    def body(self) -> memoryview:
        records, method = self.data[LEADING.size + CHECKED.size :].data, self.flags & CODEC
        return memoryview(DECOMPRESS[method](records)) if method else records


def split(data: bytes) -> Iterator[np.ndarray]:
    """The bytes of each batch in a fetch, which may end with part of one."""
    octets, start = np.frombuffer(data, np.uint8), 0
    while start + LENGTH.size <= len(data):
        end = start + LENGTH.size + LENGTH.unpack_from(data, start)[0]
        if end < start + LEADING.size:
            raise CorruptRecordException("a record batch is shorter than its header")
        if end <= len(data):
            yield octets[start:end]
        start = end


def as_records(fetched: Sequence[RecordBatch]) -> pl.DataFrame:
    """Their records in order, as RECORD columns."""
    bodies = [batch.body() for batch in fetched]
    if len(fetched) > 1 and sum(map(len, bodies)) > BUFFER_BYTES:
        del bodies
        return as_records(fetched[: len(fetched) // 2]).vstack(as_records(fetched[len(fetched) // 2 :]))
    data, count = b"".join(bodies), sum(batch.count for batch in fetched)
    headers = [
        (len(body), batch.count, batch.base_offset, batch.first_time, batch.flags & APPEND_TIME and batch.last_time)
        for batch, body in zip(fetched, bodies, strict=True)
    ]
    numbers, views, given = np.empty((2, count), np.int64), np.zeros((2, count, 4), np.int32), np.ones((2, count), bool)
    if not _read(np.frombuffer(data, np.uint8), np.array(headers, np.int64).reshape(-1, 5), numbers, views, given):
        raise CorruptRecordException("a record does not fit its batch")
    fields = (_column(data, *each) for each in zip(views, given, strict=True))
    return pl.DataFrame([pl.Series(name, each) for name, each in zip(RECORD, (*numbers, *fields), strict=True)])


def _column(data: bytes, views: np.ndarray, given: np.ndarray) -> pa.Array:
    buffers = map(pa.py_buffer, (np.packbits(given, bitorder="little"), views, data))
    return pa.Array.from_buffers(pa.binary_view(), len(views), list(buffers))


@kernel
def _varint(data: np.ndarray, at: int, end: int) -> tuple[np.int64, int]:
    """A zigzag encoded number, and the next place. That is beyond `end` if the number is."""
    number, shift = np.int64(0), 0
    while at < end and shift < 64:
        number, shift, at = number | (np.int64(data[at]) & 127) << shift, shift + 7, at + 1
        if data[at - 1] < 128:
            return (number >> 1 & 0x7FFFFFFFFFFFFFFF) ^ -(number & 1), at
    return np.int64(0), end + 1


@kernel
def _read(data: np.ndarray, headers: np.ndarray, numbers: np.ndarray, views: np.ndarray, given: np.ndarray) -> bool:
    """Fill in each record's offset and time, and Arrow's views of its key and value. False if one is out of bounds."""
    octets, row, batch_end = views.view(np.uint8), 0, 0
    for header in headers:
        at, batch_end = batch_end, batch_end + header[0]
        for _ in range(header[1]):
            length, at = _varint(data, at, batch_end)
            if row == given.shape[1] or not 0 < length <= batch_end - at:
                return False
            end = at + length
            delay, at = _varint(data, at + 1, end)
            place, at = _varint(data, at, end)
            numbers[0, row], numbers[1, row] = header[2] + place, header[4] if header[4] else header[3] + delay
            for field in range(2):
                length, at = _varint(data, at, end)
                given[field, row], length = length >= 0, max(length, 0)
                if length > end - at:
                    return False
                views[field, row, 0], views[field, row, 3] = length, at if length > INLINE else 0
                copy(data[at : at + (4 if length > INLINE else length)], octets[field, row, 4:])
                at += length
            at, row = end, row + 1
    return True
