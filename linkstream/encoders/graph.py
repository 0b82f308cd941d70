"""The graph attention network and the link heads.

The design follows Shumovskaia et al., arXiv 2001.08427: each edge's GRU probability is an input to attention.
"""

import warnings
from typing import NamedTuple

import torch
from torch import Tensor, nn

from linkstream.encoders.layers import Head
from linkstream.encoders.local import LocalNetwork
from linkstream.encoders.spec import Spec

with warnings.catch_warnings(action="ignore", category=FutureWarning):  # its own use of torch.jit.script
    from torch_geometric.nn import GATConv

LAYERS = 2
HEADS = 2
EDGE_ATTRIBUTES = 4  # probability, age, events out, events in
LIST_FIGURES = 3  # per relation: the live edges, and the summed probability and freshness of the listed ones
PATH_FIGURES = 19  # per relation: see engine/paths.py
LINK_WIDTH, LINK_MEMBERS = 48, 3


class Block(NamedTuple):
    """The listed edges of one relation that lead into a set of nodes."""

    ends: Tensor  # [2, edges]: the place of the neighbour, then of the node that it informs
    attributes: Tensor  # [edges, EDGE_ATTRIBUTES]


class End(NamedTuple):
    """Pairs as one of their two ends sees them."""

    node: Tensor  # [pairs, node width]: the end's encoded track
    embedding: Tensor  # [pairs, embedding]
    edge: Tensor  # [pairs, edge width]: its view of the edge; unused for a new pair
    paths: Tensor  # [pairs, relations * PATH_FIGURES]


class GraphLayer(nn.Module):
    """h' = h + W relu([h, GAT_1(h), ..., GAT_R(h)]), with one GAT per relation."""

    def __init__(self, width: int, relations: int) -> None:
        super().__init__()
        self.attend = nn.ModuleList(
            GATConv(width, width // HEADS, HEADS, edge_dim=EDGE_ATTRIBUTES, add_self_loops=False)
            for _ in range(relations)
        )
        self.mix = nn.Linear(width * (relations + 1), width)

    def forward(self, own: Tensor, neighbours: Tensor, blocks: list[Block]) -> Tensor:
        heard = [attend((neighbours, own), *block) for attend, block in zip(self.attend, blocks, strict=True)]
        return own + self.mix(torch.cat([own, *heard], dim=1).relu())


class GraphNetwork(nn.Module):
    new_rate: Tensor  # per relation, the share of unlinked pairs that meet: all that is known of an unseen node

    def __init__(self, spec: Spec, local: LocalNetwork) -> None:
        super().__init__()
        relations, width = len(spec.relations), spec.embedding
        self.enter = nn.Linear(local.node.width + relations * LIST_FIGURES + spec.attribute_width, width)
        self.node_type = nn.Embedding(len(spec.types), width, _weight=torch.zeros(len(spec.types), width))
        self.layers = nn.ModuleList(GraphLayer(width, relations) for _ in range(LAYERS))
        pair = 2 * local.node.width + 3 * width + 2 * relations * PATH_FIGURES
        self.known_head = Head(pair + local.edge.width, LINK_WIDTH, relations, LINK_MEMBERS)
        self.new_head = Head(pair, LINK_WIDTH, relations, LINK_MEMBERS)
        self.register_buffer("new_rate", torch.full((relations,), 1e-4))

    def start(self, node: Tensor, lists: Tensor, node_type: Tensor) -> Tensor:
        """A node's vector before it hears from any neighbour: `[nodes, embedding]`."""
        return (self.enter(torch.cat([node, lists], dim=1)) + self.node_type(node_type)).tanh()

    def link_logits(self, a: End, b: End, relation: Tensor, known: bool) -> Tensor:
        """Uncalibrated logits `[members, pairs, periods]`, the same whichever end comes first."""

        def seen_from(near: End, far: End) -> Tensor:
            both = [near.node, far.node, near.embedding, far.embedding, near.embedding * far.embedding]
            inputs = [*both, near.paths, far.paths, *([near.edge] if known else [])]
            return self.head(known).begin(torch.cat(inputs, dim=1), relation)

        return self.head(known).finish((seen_from(a, b) + seen_from(b, a)) / 2)

    def head(self, known: bool) -> Head:
        return self.known_head if known else self.new_head
