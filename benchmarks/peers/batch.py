"""Batch peers of `backfill`. Both get integer ids for free, and write nothing."""

import numpy as np
import polars as pl
import torch
from torch_geometric.nn.models.tgn import IdentityMessage, LastAggregator, LastNeighborLoader, TGNMemory

from benchmarks.peers import ibm

TGN_BATCH = 200  # as in PyG's example. A batch's events do not see each other, so a larger one is less exact.
GFP_BATCH = 2048


def _numbered(events: pl.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    return tuple(np.split(pl.concat([events["src"], events["dst"]]).rank("dense").to_numpy().astype(np.int64) - 1, 2))


def tgn_memory(events: pl.DataFrame, hidden: int, neighbours: int):
    """Node memories and neighbour lists only: no edge state, attention or prediction. Returns the work to time."""
    src, dst = map(torch.from_numpy, _numbered(events))
    nodes = int(max(src.max(), dst.max())) + 1
    seconds = torch.from_numpy(events["ts"].to_numpy() // 1000)
    message = torch.from_numpy(np.log1p(np.abs(events["amount"].to_numpy())).astype(np.float32))[:, None]
    memory = TGNMemory(nodes, 1, hidden, hidden, IdentityMessage(1, hidden, hidden), LastAggregator())
    memory.eval()
    loader = LastNeighborLoader(nodes, size=neighbours)

    @torch.no_grad()
    def work() -> None:
        for batch in zip(*(column.split(TGN_BATCH) for column in (src, dst, seconds, message)), strict=True):
            memory(loader(torch.cat(batch[:2]).unique())[0])
            memory.update_state(*batch)
            loader.insert(*batch[:2])

    return work


def graph_feature_preprocessor(events: pl.DataFrame) -> float:
    """The CPU seconds for IBM's subgraph counts and vertex statistics, with their default windows."""
    rows = np.column_stack([np.arange(len(events)), *_numbered(events), events["ts"] // 1000, events["amount"]])
    return ibm.preprocess(rows, {"vertex_stats_cols": [4]}, GFP_BATCH)[0]
