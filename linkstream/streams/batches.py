"""What a consumer has fetched of one partition."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from operator import attrgetter
from typing import Any

import numpy as np
import polars as pl
from aiokafka import TopicPartition

from linkstream.schemas.columns import AT_ONCE

RECORD = pl.Schema({"offset": pl.Int64, "timestamp": pl.Int64, "key": pl.Binary, "value": pl.Binary})
Positions = dict[TopicPartition, int]


@dataclass
class Batch:
    partition: TopicPartition
    fetched: list[Any]  # Kafka's record batches, as yet unparsed
    start: int  # the offset that was asked for
    position: int  # the offset to read next
    end: int  # the partition's end when it was fetched
    fetches: int = 1

    @property
    def is_behind(self) -> bool:
        return self.position < self.end

    @cached_property
    def records(self) -> pl.DataFrame:
        records, self.fetched = as_records(self.fetched), []
        first, last = np.searchsorted(records["offset"].to_numpy(), [self.start, self.position]).tolist()
        return records[first:last]

    def followed_by(self, later: "Batch") -> "Batch":
        """Neither's `records` may have been read yet."""
        fetched = self.fetched + later.fetched
        return Batch(self.partition, fetched, self.start, later.position, later.end, self.fetches + later.fetches)


def as_records(fetched: Iterable[Any]) -> pl.DataFrame:
    """What `BatchConsumer.getmany` gave for one partition, as RECORD columns."""
    records, columns = chain.from_iterable(fetched), [pl.Series(name, dtype=kind) for name, kind in RECORD.items()]
    while some := list(islice(records, AT_ONCE)):
        for each in columns:
            each.append(pl.Series(list(map(attrgetter(each.name), some)), dtype=each.dtype))
    return pl.DataFrame(columns)
