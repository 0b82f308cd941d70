"""The graph as of one time: the networks' inputs for any nodes or pairs, in training and in serving."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from linkstream.encoders.bins import COUNT, LAST
from linkstream.encoders.graph import Block, End
from linkstream.encoders.local import LocalNetwork
from linkstream.encoders.tracks import TrackEncoder
from linkstream.engine.attributes import attribute_inputs
from linkstream.engine.listing import Listing, edge_traits, list_sums
from linkstream.engine.paths import path_figures
from linkstream.schemas.times import DAY
from linkstream.state.adjacency import Adjacency

CHUNK = 8192  # rows per call of a network


def chunks(array: np.ndarray, size: int = CHUNK) -> list[np.ndarray]:
    return [array[start : start + size] for start in range(0, len(array), size)]


def distinct(slots: np.ndarray, size: int) -> np.ndarray:
    """The sorted distinct values of `slots`, which are all below `size`."""
    if len(slots) * 64 < size:
        return np.unique(slots)
    seen = np.zeros(size, bool)
    seen[slots] = True
    return np.flatnonzero(seen)


class Snapshot:
    """Valid while the tracks hold exactly the events before `at`. Nodes and edges are slots of the tracks."""

    def __init__(self, adjacency: Adjacency, local: LocalNetwork, at: int) -> None:
        adjacency.sync()
        self.adjacency, self.local, self.at = adjacency, local, at
        self.nodes, self.edges = adjacency.tracks.nodes, adjacency.tracks.edges
        self.device = local.edge.cell.weight_hh.device
        self.lists = adjacency.recent[: len(self.nodes)]
        self.node_type = adjacency.node_type[: len(self.nodes)]
        self.node_last = self.nodes.rows[: len(self.nodes), LAST].astype(np.int64)
        self.live = local.node.layout.is_live(self.node_last, at)
        self.edge_live = local.edge.layout.is_live(adjacency.last[: len(self.edges)], at)
        other = adjacency.other[: len(self.edges)]
        self.other = np.where(self.edge_live & self.live[other], other, -1)
        self._weight = np.zeros(len(self.edges), np.float32)
        self._listing = Listing(len(self.nodes), len(self.edges), self.lists.shape[1])

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.device)

    def listed(self, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The live listed edges of `nodes`, in list order, and for each the place of its owner in `nodes`."""
        lists = self.lists[nodes].reshape(len(nodes), self.lists.shape[1] * self.lists.shape[2])
        place, column = np.nonzero(lists >= 0)
        edges = lists[place, column]
        live = self.other[edges] >= 0
        return edges[live], place[live]

    @cached_property
    def degrees(self) -> np.ndarray:
        """Each node's live links, listed or not: float32 `[nodes, relations]`."""
        relations, owner = self.lists.shape[1], self.adjacency.owner[: len(self.other)]
        linked = (self.other >= 0) & (self.other != owner)
        cells = owner[linked].astype(np.int64) * relations + self.adjacency.relation[: len(owner)][linked]
        return np.bincount(cells, minlength=len(self.lists) * relations).reshape(-1, relations).astype(np.float32)

    @cached_property
    def _degree(self) -> np.ndarray:
        return self.degrees.sum(axis=1).clip(min=1)

    def weights(self, nodes: np.ndarray) -> np.ndarray:
        """Every edge's probability, by slot. Only the listed edges of `nodes` are sure to be filled in."""
        for part in chunks(distinct(nodes[~self._listing.filled[nodes]], len(self.nodes))):
            edges, place = self.listed(part)
            relation, rows = self.adjacency.relation[edges].astype(np.int64), self.edges.rows.take(edges, axis=0)
            for some, codes, their_rows in zip(chunks(edges), chunks(relation), chunks(rows), strict=True):
                encoded = self._encode(self.local.edge, their_rows)
                self._weight[some] = self.local.edge_probability(encoded, self.tensor(codes)).cpu().numpy()
            traits = edge_traits(rows, self._weight[edges], self.at)
            self._listing.add(part, place * self.lists.shape[1] + relation, self.other[edges], traits)
        return self._weight

    def encode_edges(self, edges: np.ndarray) -> Tensor:
        return self._encode(self.local.edge, self.edges.rows.take(edges, axis=0))

    def encode_nodes(self, nodes: np.ndarray) -> Tensor:
        """A node that is gone reads as one never seen."""
        rows = self.nodes.rows.take(nodes, axis=0)
        rows[~self.live[nodes]] = 0
        return self._encode(self.local.node, rows)

    @torch.no_grad()
    def _encode(self, encoder: TrackEncoder, rows: np.ndarray) -> Tensor:
        return encoder(encoder.read(rows, self.at))

    def node_inputs(self, nodes: np.ndarray) -> tuple[Tensor, Tensor, Tensor]:
        """The arguments of `GraphNetwork.start`."""
        self.weights(nodes)
        sums = list_sums(self._listing.bounds[nodes], self._listing.traits)
        lists = np.arcsinh(np.concatenate([sums, self.degrees[nodes]], axis=1))
        lists = np.concatenate([lists, attribute_inputs(self.adjacency.tracks, nodes)], axis=1)
        return self.encode_nodes(nodes), self.tensor(lists), self.tensor(self.node_type[nodes])

    def blocks(self, nodes: np.ndarray, edges: np.ndarray, place: np.ndarray) -> tuple[np.ndarray, list[Block]]:
        """For all or some of `listed(nodes)`: the distinct neighbours, and per relation the edges from them."""
        neighbours, source = np.unique(self.other[edges].astype(np.int64), return_inverse=True)
        age = (self.at - self.adjacency.last[edges]) / (30 * DAY)
        counts = np.arcsinh(self.edges.rows[edges, COUNT : COUNT + 2].T) / 2
        attributes = np.stack([2 * self.weights(nodes)[edges], np.arcsinh(age), *counts], axis=1, dtype=np.float32)
        index, relation = np.stack([source, place]), self.adjacency.relation[edges]
        masks = (relation == code for code in range(self.lists.shape[1]))
        return neighbours, [Block(self.tensor(index[:, mask]), self.tensor(attributes[mask])) for mask in masks]

    def find(self, a: np.ndarray, relation: np.ndarray, b: np.ndarray) -> np.ndarray:
        """The slot of `a`'s view of each pair's edge, or -1 where there is no live one."""
        edges = self.adjacency.find(a, relation, b)
        edges[np.flatnonzero(edges >= 0)[~self.edge_live[edges[edges >= 0]]]] = -1
        return edges

    def is_known(self, a: np.ndarray, relation: np.ndarray, b: np.ndarray) -> np.ndarray:
        return (self.find(a, relation, b) >= 0) & (self.find(b, relation, a) >= 0)

    def end(self, near: np.ndarray, relation: np.ndarray, far: np.ndarray, embedding: Tensor, known: bool) -> End:
        """The link heads' inputs from `near`'s side, for pairs that are all known or all new."""
        listing, categories = self._listing, len(self.adjacency.tracks.spec.categories)
        self.weights(np.r_[near, far, self.other[self.listed(distinct(far, len(self.nodes)))[0]]])
        paths = path_figures(near, far, listing.bounds, listing.other, listing.traits, self._degree, categories)
        edge = self.encode_edges(self.find(near, relation, far)) if known else embedding[:, :0]
        nodes, place = np.unique(near, return_inverse=True)
        node = self.encode_nodes(nodes).index_select(0, self.tensor(place))
        return End(node, embedding, edge, self.tensor(np.arcsinh(5 * paths) / 2))
