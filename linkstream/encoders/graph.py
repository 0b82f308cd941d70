"""The graph attention network and the link heads.

The design follows Shumovskaia et al., arXiv 2001.08427: each edge's GRU probability is an input to attention.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from linkstream.encoders.attention import Attention, Block
from linkstream.encoders.layers import Head
from linkstream.encoders.local import LocalNetwork
from linkstream.encoders.spec import Spec

LAYERS = 2
LIST_FIGURES = 3  # per relation: the live edges, and the summed probability and freshness of the listed ones
PATH_FIGURES = 19  # per relation: see engine/paths.py
PAIRS_AT_ONCE = {"cpu": 1024, "cuda": 1 << 16}
LINK_WIDTH, LINK_MEMBERS = 48, 3


class End(NamedTuple):
    """Pairs as one of their two ends sees them."""

    node: Tensor  # [nodes, node width]: the encoded tracks of the distinct ends
    embedding: Tensor  # [nodes, embedding]
    place: Tensor  # [pairs]: each pair's end among those
    edge: Tensor  # [pairs, edge width]: its view of the edge; unused for a new pair
    paths: Tensor  # [pairs, relations * PATH_FIGURES]


class GraphLayer(nn.Module):
    """h' = h + W relu([h, GAT_1(h), ..., GAT_R(h)]), with one GAT per relation."""

    def __init__(self, width: int, relations: int) -> None:
        super().__init__()
        self.attend = nn.ModuleList(Attention(width) for _ in range(relations))
        self.mix = nn.Linear(width * (relations + 1), width)

    def forward(self, own: Tensor, neighbours: Tensor, blocks: list[Block]) -> Tensor:
        """`neighbours` has a vector for each edge of each block."""
        heard = [attend.hear(own, theirs, block) for attend, theirs, block in self.by_relation(neighbours, blocks)]
        return self.mix(torch.cat([own, *heard], dim=1).relu_()).add_(own)

    def by_relation(self, neighbours: Tensor, blocks: list[Block]) -> Iterable[tuple[Any, Tensor, Block]]:
        return zip(self.attend, neighbours.split([len(block.attributes) for block in blocks]), blocks, strict=True)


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
        """Uncalibrated logits `[members, pairs, periods]`, the same whichever end comes first.

        The head's first layer reads a pair from each end in turn: both tracks, both embeddings, their product, both
        ends' paths, and the edge. What it reads of a node alone is multiplied once, however many pairs that is in.
        """
        head, (node, embedding, paths) = self.head(known), (part.shape[1] for part in (a.node, a.embedding, a.paths))
        weights = head.first.weight.T.split([node, node, embedding, embedding, embedding + 2 * paths, a.edge.shape[1]])
        near_node, far_node, near_vector, far_vector, of_pair, of_edge = weights
        as_near = [torch.addmm(end.node @ near_node, end.embedding, near_vector) for end in (a, b)]
        as_far = [torch.addmm(end.node @ far_node, end.embedding, far_vector) for end in (a, b)]

        def logits(some: slice) -> Tensor:
            product = a.embedding.index_select(0, a.place[some]) * b.embedding.index_select(0, b.place[some])
            views = []
            for near, far, own, others in zip((a, b), (b, a), as_near, as_far[::-1], strict=True):
                sums = head.per_relation(relation[some]).add_(own.index_select(0, near.place[some]))
                sums = sums.add_(others.index_select(0, far.place[some])).addmm_(near.edge[some], of_edge)
                views.append(sums.addmm_(torch.cat([product, near.paths[some], far.paths[some]], 1), of_pair).relu_())
            return head.finish(views[0].lerp(views[1], 0.5))

        size = PAIRS_AT_ONCE[relation.device.type]
        return torch.cat([logits(slice(start, start + size)) for start in range(0, max(len(relation), 1), size)], 1)

    def head(self, known: bool) -> Head:
        return self.known_head if known else self.new_head
