"""The private aiokafka names that sending whole batches needs."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from aiokafka import AIOKafkaProducer, TopicPartition
from aiokafka.producer.message_accumulator import BatchBuilder
from aiokafka.producer.transaction_manager import TransactionManager
from aiokafka.protocol.produce import ProduceRequest
from aiokafka.protocol.types import Int32, String

from linkstream.streams import wire


def _increment_sequence_number(self: TransactionManager, partition: TopicPartition, increment: int) -> None:
    """Kafka wraps to 0 after 2**31 - 1, where aiokafka turns negative."""
    self._sequence_numbers[partition] = (self._sequence_numbers[partition] + increment) % 2**31


TransactionManager.increment_sequence_number = _increment_sequence_number


class _Pieces:
    """A produce request in pieces. aiokafka would copy its records at each of eight levels of nesting."""

    def __init__(self, request: Any) -> None:
        fields = zip(request.SCHEMA.names[:-1], request.SCHEMA.fields, strict=False)
        self._pieces = [
            *(kind.encode(getattr(request, name)) for name, kind in fields),
            Int32.encode(len(request.topics)),
        ]
        for topic, batches in request.topics:
            self._pieces += [String().encode(topic), Int32.encode(len(batches))]
            for partition, pieces in batches:
                self._pieces += [Int32.encode(partition), Int32.encode(sum(map(len, pieces))), *pieces]
        self._has_header = False

    def __len__(self) -> int:
        return sum(map(len, self._pieces))

    def __radd__(self, front: bytes) -> _Pieces | memoryview:
        """The connection puts the header in front, then the size, and writes the result."""
        self._pieces.insert(0, front)
        if self._has_header:
            return memoryview(b"".join(self._pieces))
        self._has_header = True
        return self


class _InPieces(ProduceRequest):
    def build(self, version: type) -> Any:
        pieces = _Pieces(request := super().build(version))
        request.encode = lambda: pieces
        return request


class ReadyBatch(BatchBuilder):
    """For `send_batch`: records that are encoded already, as `wire.record_runs` gives them."""

    def __init__(self, count: int, records: np.ndarray, now: int, is_transactional: bool) -> None:
        self._relative_offset, self._closed, self._producer = count, True, (-1, -1, -1)
        self._records, self._now, self._flags = records, now, wire.TRANSACTIONAL * is_transactional

    def size(self) -> int:
        return wire.LEADING.size + wire.CHECKED.size + len(self._records)

    def _set_producer_state(self, producer_id: int, producer_epoch: int, base_sequence: int) -> None:
        self._producer = producer_id, producer_epoch, base_sequence

    def _build(self) -> tuple[bytes, np.ndarray]:
        header = wire.batch_header(self._relative_offset, self._records, self._now, self._flags, self._producer)
        return header, self._records


class BatchProducer(AIOKafkaProducer):
    """It sends nothing but `ReadyBatch`es."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.client.send = partial(_send, self.client.send)

    async def abandon(self) -> None:
        """Close without waiting for sends that may never be answered."""
        self._closed = True
        if (sender := self._sender.sender_task) is not None:
            for _ in range(3):  # the first cancellation only makes it wait for its requests
                sender.cancel()
                await asyncio.wait([sender], timeout=0.05)
        await self.client.close()


def _send(send: Callable[..., Any], node: int, request: Any, **options: Any) -> Any:
    if isinstance(request, ProduceRequest):
        request.__class__ = _InPieces
    return send(node, request, **options)
