"""Networks that embed every node from the whole graph, and score a pair from its two embeddings."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.nn import GATConv, GCNConv, RGCNConv, SAGEConv, SGConv

from benchmarks.methods.decoders import WIDTH, DistMult, Dot, Hadamard
from benchmarks.methods.supervised import Batch, Budget, NodeInputs, fitted
from linkstream.evaluation.graphs import ends
from linkstream.evaluation.splits import Method, Scorer, Split
from linkstream.evaluation.views import View
from linkstream.schemas.times import DAY

BUDGET = Budget(steps=320, batch=4096, rate=0.02)
IDENTITY, DENSE = 16, 10  # the width of a node's own vector, and the mean degree below which it only overfits


class Whole(NamedTuple):
    """Each edge is there twice, the first half as its last event ran."""

    nodes: Tensor  # [nodes, inputs]
    edges: Tensor  # [2, edges]
    age: Tensor  # [edges, 1]
    live: Tensor  # the nodes that have an edge
    place: np.ndarray  # each node's row. Those with no edge share the last

    @classmethod
    def of(cls, view: View, relation: str, inputs: Tensor) -> Whole:
        graph = view.graphs[relation]
        live, place = np.flatnonzero(graph.degree), np.where(graph.degree > 0, np.cumsum(graph.degree > 0) - 1, -1)
        a, b = (place[end] for end in ends(graph.edges))
        age = np.arcsinh((view.at - np.tile(graph.edges["ts"].to_numpy(), 2)) / (7 * DAY), dtype=np.float32)
        nodes, edges = torch.cat([inputs[live], 0 * inputs[:1]]), np.stack([np.r_[a, b], np.r_[b, a]])
        return cls(
            nodes, torch.from_numpy(edges), torch.from_numpy(age)[:, None], torch.from_numpy(live), place % len(nodes)
        )


class TwoLayers(nn.Module):
    """`layer` builds a convolution from its input width, and `reads` gives what it takes besides the nodes."""

    def __init__(self, inputs: int, layer: Callable[[int], nn.Module], reads: Callable[[Whole], tuple]) -> None:
        super().__init__()
        self.first, self.second, self._reads = layer(inputs), layer(WIDTH), reads

    def forward(self, graph: Whole) -> Tensor:
        structure = self._reads(graph)
        return self.second(self.first(graph.nodes, *structure).relu(), *structure)


class Embedder(nn.Module):
    """With two encoders, the first embeds the payer and the second the payee."""

    def __init__(self, decoder: nn.Module, *encoders: nn.Module) -> None:
        super().__init__()
        self.decoder, self.encoders = decoder, nn.ModuleList(encoders)

    def forward(self, graph: Whole, batch: Batch) -> Tensor:
        vectors = [encoder(graph) for encoder in self.encoders]
        a, b = (torch.from_numpy(graph.place[end]) for end in (batch.a, batch.b))
        logits = self.decoder(vectors[0].index_select(0, a), vectors[-1].index_select(0, b))
        return logits.gather(1, batch.head[:, None])[:, 0]


class Identified(nn.Module):
    """Adds a learnt vector to each node's inputs, as counters cannot tell one community from another."""

    def __init__(self, nodes: int, width: int, network: Embedder) -> None:
        super().__init__()
        self.identity, self.network = nn.Parameter(torch.zeros(nodes, width)), network

    def forward(self, graph: Whole, batch: Batch) -> Tensor:
        own = nn.functional.pad(self.identity.index_select(0, graph.live), (0, 0, 0, 1))
        return self.network(graph._replace(nodes=torch.cat([graph.nodes, own], dim=1)), batch)


def embedder(build: Callable[[int], Embedder]) -> Method:
    def fit(split: Split) -> Scorer:
        torch.manual_seed(split.seed)
        inputs, relation = NodeInputs(split), split.test.pairs["relation"].unique().item()
        degree = split.test.view.graphs[relation].degree
        width = IDENTITY if degree[degree > 0].mean() >= DENSE else 0
        network = Identified(len(degree), width, build(inputs.width + width))
        return fitted(network, lambda view: Whole.of(view, relation, inputs(view)), split, BUDGET)

    return fit


@embedder
def gcn(inputs: int) -> Embedder:
    """Kipf and Welling."""
    return Embedder(Hadamard(), TwoLayers(inputs, lambda n: GCNConv(n, WIDTH), lambda graph: (graph.edges,)))


@embedder
def graphsage(inputs: int) -> Embedder:
    """Hamilton, Ying and Leskovec, with the mean of all neighbours."""
    return Embedder(Dot(), TwoLayers(inputs, lambda n: SAGEConv(n, WIDTH), lambda graph: (graph.edges,)))


class Simplified(nn.Module):
    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.smooth = SGConv(inputs, WIDTH, K=2)

    def forward(self, graph: Whole) -> Tensor:
        return self.smooth(graph.nodes, graph.edges)


@embedder
def sgc(inputs: int) -> Embedder:
    """Wu et al.: two rounds of smoothing, then one linear map."""
    return Embedder(Hadamard(), Simplified(inputs))


@embedder
def rgcn(inputs: int) -> Embedder:
    """Schlichtkrull et al. Its relations are paying and being paid."""

    def reads(graph: Whole) -> tuple:
        return graph.edges, torch.arange(2).repeat_interleave(graph.edges.shape[1] // 2)

    return Embedder(DistMult(), TwoLayers(inputs, lambda n: RGCNConv(n, WIDTH, 2), reads))


@embedder
def two_sided_gat(inputs: int) -> Embedder:
    """One GAT (Veličković et al.) for each end of a pair, whose attention reads the edges' age."""

    def layer(width: int) -> nn.Module:
        return GATConv(width, WIDTH // 2, heads=2, edge_dim=1, add_self_loops=False, residual=True)

    sides = (TwoLayers(inputs, layer, lambda graph: (graph.edges, graph.age)) for _ in range(2))
    return Embedder(Hadamard(), *sides)
