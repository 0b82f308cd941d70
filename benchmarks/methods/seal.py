"""SEAL (Zhang and Chen) and 2-SEAL (Shumovskaia et al.), each with plain or GRU-weighted edges.

Both run graph convolutions over a pair's enclosing subgraph. SEAL then sorts and pools all its nodes, and 2-SEAL reads
only the two ends. A known pair keeps its own edge, which is past and not the label. So that normalisation cannot hide
it, each node also gets the weights of its edges to the two ends as inputs.
"""

from typing import NamedTuple

import numpy as np
import polars as pl
import torch
from torch import Tensor, nn
from torch_geometric.nn import SortAggregation

from benchmarks.methods.subgraphs import LABELS, Extractor
from benchmarks.methods.supervised import Batch, Budget, NodeInputs, fitted
from linkstream.encoders.model import Model
from linkstream.evaluation.served import Parts
from linkstream.evaluation.splits import Method, Scorer, Split
from linkstream.evaluation.views import View

BUDGET = Budget(steps=600, batch=128, rate=0.01)
WIDTHS, POOLED, CHUNK = (32, 32, 32, 1), 20, 64


class Prepared(NamedTuple):
    nodes: Tensor
    extract: Extractor


class SortPooling(nn.Module):
    """The read-out of DGCNN: the POOLED nodes with the highest last channel, through two 1-D convolutions."""

    def __init__(self) -> None:
        super().__init__()
        self.sort, self.per_node = SortAggregation(POOLED), nn.Linear(sum(WIDTHS), 16)
        self.along = nn.Sequential(nn.ReLU(), nn.MaxPool1d(2), nn.Conv1d(16, 32, 5), nn.ReLU(), nn.Flatten())
        self.width = 32 * (POOLED // 2 - 4)

    def forward(self, vectors: Tensor, present: Tensor) -> Tensor:
        # Mapping each node before the sort is the same as DGCNN's first convolution after it, and moves less.
        keyed = torch.cat([self.per_node(vectors), vectors[..., -1:]], dim=2)
        kept = self.sort(keyed[present], present.nonzero()[:, 0]).unflatten(1, (POOLED, -1))
        return self.along(kept[..., :-1].transpose(1, 2))


class BothEnds(nn.Module):
    width = 2 * sum(WIDTHS)

    def forward(self, vectors: Tensor, present: Tensor) -> Tensor:
        return vectors[:, :2].flatten(1)


class Seal(nn.Module):
    def __init__(self, inputs: int, read_out: SortPooling | BothEnds) -> None:
        super().__init__()
        widths = (inputs + LABELS + 2, *WIDTHS)
        self.own, self.heard = (nn.ModuleList(map(nn.Linear, widths, WIDTHS, strict=False)) for _ in range(2))
        self.read_out = read_out
        self.classify = nn.Sequential(nn.Linear(read_out.width, 64), nn.ReLU(), nn.Linear(64, 2))

    def forward(self, graph: Prepared, batch: Batch) -> Tensor:
        order = np.argsort(graph.extract.size_bound(batch.a, batch.b), kind="stable")  # like sizes need little padding
        parts = np.split(order, range(CHUNK, len(order), CHUNK))
        logits = torch.cat([self._logits(graph, batch.a[part], batch.b[part]) for part in parts])
        return logits[np.argsort(order), batch.head]

    def _logits(self, graph: Prepared, a: np.ndarray, b: np.ndarray) -> Tensor:
        nodes, adjacency, labels = map(torch.from_numpy, graph.extract(a, b))
        layers = [torch.cat([graph.nodes[nodes], torch.eye(LABELS)[labels], adjacency[..., :2]], dim=2)]
        scale = (adjacency.sum(2) + 1).rsqrt()
        adjacency = (
            adjacency * scale[:, :, None] * scale[:, None]
        )  # once, where PyG's dense layers would each repeat it
        for own, heard in zip(self.own, self.heard, strict=True):
            layers.append(torch.baddbmm(own(layers[-1]), adjacency, heard(layers[-1])).tanh())
        return self.classify(self.read_out(torch.cat(layers[1:], dim=2), nodes >= 0))


def seal(read_out: type[SortPooling | BothEnds], model: Model | None = None) -> Method:
    """With a `model`, its edge GRU's probabilities weight the edges."""

    def fit(split: Split) -> Scorer:
        inputs, relation = NodeInputs(split), split.test.pairs["relation"].unique().item()

        def prepare(view: View) -> Prepared:
            graph = view.graphs[relation]
            edges = graph.edges.with_columns(relation=pl.lit(relation))
            weights = Parts(model).edge_probability(view, edges).clip(min=1e-6) if model else np.ones(len(edges))
            return Prepared(inputs(view), Extractor(graph.matrix(weights), graph.matrix(edges["ts"].to_numpy())))

        torch.manual_seed(split.seed)
        return fitted(Seal(inputs.width, read_out()), prepare, split, BUDGET)

    return fit
