"""What a consumer has fetched of one partition."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
import polars as pl
from aiokafka import TopicPartition

from linkstream.schemas.columns import pick
from linkstream.streams.fetched import RecordBatch, as_records

Positions = dict[TopicPartition, int]


@dataclass
class Batch:
    partition: TopicPartition
    fetched: list[RecordBatch]
    start: int  # the offset that was asked for
    position: int  # the offset to read next
    end: int  # the partition's end when it was fetched,
    written: int  # and the same with open transactions counted in
    reads: list[tuple[int, int]]  # for each fetch: the position after it, and the clock

    @property
    def read(self) -> int:
        return self.reads[-1][1]

    @property
    def is_behind(self) -> bool:
        return self.position < self.end

    @cached_property
    def records(self) -> pl.DataFrame:
        return records_of([self])[0]

    def read_times(self, offsets: np.ndarray) -> np.ndarray:
        """When the records at these offsets were fetched."""
        positions, times = np.array(self.reads).T
        return times[np.searchsorted(positions, offsets, "right")]

    def followed_by(self, later: Batch) -> Batch:
        return replace(later, fetched=self.fetched + later.fetched, start=self.start, reads=self.reads + later.reads)


def records_of(batches: list[Batch]) -> tuple[pl.DataFrame, list[slice]]:
    """The records of them all, which is quicker than one by one, and the rows of each."""
    records = as_records([each for batch in batches for each in batch.fetched])
    counts = [sum(each.count for each in batch.fetched) for batch in batches]
    start, position = np.repeat([(batch.start, batch.position) for batch in batches], counts, axis=0).T
    wanted = (start <= (offsets := records["offset"].to_numpy())) & (offsets < position)
    bounds = np.append(0, np.cumsum(wanted))[np.cumsum([0, *counts])].tolist()
    return pick(records, wanted), [slice(*pair) for pair in pairwise(bounds)]
