"""Spreads work over threads. Numba, NumPy, Polars and torch all let go of the GIL while they compute."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import NamedTuple

import torch


class Cores(NamedTuple):
    lanes: int = 1
    map: Callable[[Callable, Iterable], Iterator] = map


ONE_CORE = Cores()


@contextmanager
def all_cores() -> Iterator[Cores]:
    """As many as torch would use. Each lane gets one, as the matrices are too small to share out."""
    lanes = torch.get_num_threads()
    try:
        with ThreadPoolExecutor(lanes, initializer=torch.set_num_threads, initargs=(1,)) as pool:
            yield Cores(lanes, pool.map)
    finally:
        torch.set_num_threads(lanes)
