"""The refresh on a CUDA device beside the CPU, with their answers compared: python -m benchmarks.cuda [ACCOUNTS]

It needs no broker. The weights are random, which changes no cost.
"""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from unittest.mock import patch

import numpy as np
import polars as pl
import torch

from benchmarks.measuring import report
from linkstream.cli.allocators import keep_freed_memory
from linkstream.engine import inference
from linkstream.engine.cores import all_cores
from linkstream.engine.refresh import Graph
from linkstream.offline.replay import Replay
from linkstream.schemas.records import as_json
from linkstream.streams.refresh import NODES_PER_COMMIT
from tests.histories import simulated
from tests.models import random_model

EVENTS_PER_ACCOUNT, DAYS = 4, 180
SAMPLED = 50_000  # nodes, whose links are found and whose answers are compared
WAYS = {"CPU": ("cpu", 0), "CUDA": ("cuda", inference.DEVICE_SHARE), "CUDA, vectors kept off it": ("cuda", 0)}


@contextmanager
def timed(label: str) -> Iterator[None]:
    started = time.monotonic()
    yield
    torch.cuda.synchronize()
    report(label, [time.monotonic() - started], "s")


def answers(graph: Graph, at: int, way: str) -> tuple[np.ndarray, np.ndarray]:
    """The sampled nodes' embeddings, and the probabilities of their links."""
    warm = graph.as_of(at)
    live = np.flatnonzero(warm.snapshot.live)
    warm.links(live[:10])  # loads compiled code
    del warm
    sample = np.random.default_rng(0).choice(live, min(SAMPLED, len(live)), replace=False)
    torch.cuda.reset_peak_memory_stats()
    with timed(f"{way}: embedding {len(live):,} nodes"):
        (refresh := graph.as_of(at)).inference.prepare(live)
    with timed(f"{way}: links of {len(sample):,}, as JSON"):
        parts = [refresh.links(part) for part in np.array_split(sample, len(sample) // NODES_PER_COMMIT + 1)]
        assert sum(len(as_json(part)) for part in parts) == len(sample)
    report(f"{way}: peak on the device", [torch.cuda.max_memory_allocated() / 1e9], "GB")
    links = pl.concat(parts)["links"].explode().struct.field("probability").drop_nulls()
    return refresh.inference.embed(sample), links.to_numpy()


def main(accounts: int) -> None:
    events, model = simulated(EVENTS_PER_ACCOUNT * accounts, accounts, DAYS), random_model()
    with all_cores() as cores:
        (replay := Replay(model, events, cores=cores)).advance(at := events["ts"][-1])
    print(f"{torch.cuda.get_device_name()}, {cores.lanes} threads, {len(replay.tracks.edges):,} edge rows", flush=True)
    found = {}
    for way, (device, share) in WAYS.items():
        with patch.object(inference, "DEVICE_SHARE", share):
            found[way] = answers(Graph(model, replay.tracks, device), at, way)
        gaps = [np.abs(ours - theirs).max() for ours, theirs in zip(found[way], found["CPU"], strict=True)]
        print(f"{way}: embeddings within {gaps[0]:.1e} of the CPU's, probabilities within {gaps[1]:.1e}", flush=True)
        assert max(gaps) < 1e-4


if __name__ == "__main__":
    keep_freed_memory()
    main(int(sys.argv[1]) if sys.argv[1:] else 14_000_000)
