"""A history that may be larger than memory, read a stretch of time at once."""

from collections.abc import Iterable
from mmap import ACCESS_READ, mmap
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np
import polars as pl
import pyarrow as pa

from linkstream.schemas.events import CONTROL, check_some, digest, in_order

SAMPLED = 64  # one `ts` in this many is used to cut the history into stretches


class Timeline:
    """Each piece of events is sorted by time. With a `scratch` folder it then moves there, and is mapped back."""

    def __init__(self, pieces: Iterable[pl.DataFrame], scratch: Path | None = None) -> None:
        self._runs: list[pa.Table] = []
        self.digests, firsts = list[str](), list[int]()
        for piece in filter(len, pieces):
            run = piece.sort("ts").rechunk()
            self.digests.append(digest(run))
            firsts += run["ts"].filter(~run["relation"].is_in(CONTROL)).head(1).to_list()
            table = run.to_arrow(compat_level=pl.CompatLevel.oldest())
            self._runs.append(_mapped(table, scratch) if scratch else table)
        check_some(firsts, ", or none in that range of time")
        self._times = [run["ts"].chunk(0).to_numpy() for run in self._runs]
        self.first_event, self.end = min(firsts), max(int(times[-1]) for times in self._times) + 1

    def __len__(self) -> int:
        return sum(map(len, self._times))

    def cuts(self, events: int) -> list[int]:
        """Rising times from the start to the end, with about this many events between them."""
        sample = np.sort(np.concatenate([times[::SAMPLED] for times in self._times]))
        return [*np.unique(sample[:: max(events // SAMPLED, 1)]).tolist(), self.end]

    def between(self, start: int, end: int) -> pl.DataFrame:
        """The events from `start` up to, but not including, `end`, `in_order`."""
        ranges = (np.searchsorted(times, [start, end]) for times in self._times)
        slices = [run.slice(first, last - first) for run, (first, last) in zip(self._runs, ranges, strict=True)]
        return in_order(pl.DataFrame(pa.concat_tables(slices).combine_chunks()))


def _mapped(table: pa.Table, scratch: Path) -> pa.Table:
    """The file has no name, so that nothing is left of it however the process ends."""
    with TemporaryFile(dir=scratch) as file:
        with pa.ipc.new_file(file, table.schema) as writer:
            writer.write_table(table)
        file.flush()
        return pa.ipc.open_file(pa.py_buffer(mmap(file.fileno(), 0, access=ACCESS_READ))).read_all()
