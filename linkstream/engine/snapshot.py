"""The graph as of one time: the networks' inputs for any nodes or pairs, in training and in serving."""

import numpy as np
import torch
from torch import Tensor

from linkstream.encoders.bins import COUNT, LAST
from linkstream.encoders.graph import Block, End
from linkstream.encoders.local import LocalNetwork
from linkstream.encoders.tracks import TrackEncoder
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
        self._degree = np.zeros(len(self.nodes), np.float32)  # 0 until the node's listed edges are weighed

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.device)

    def listed(self, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The live listed edges of `nodes`, in list order, and for each the place of its owner in `nodes`."""
        lists = self.lists[nodes].reshape(len(nodes), self.lists.shape[1] * self.lists.shape[2])
        place, column = np.nonzero(lists >= 0)
        edges = lists[place, column]
        live = self.other[edges] >= 0
        return edges[live], place[live]

    def weights(self, nodes: np.ndarray) -> np.ndarray:
        """Every edge's probability, by slot. Only the listed edges of `nodes` are sure to be filled in."""
        for part in chunks(distinct(nodes[self._degree[nodes] == 0], len(self.nodes))):
            edges, place = self.listed(part)
            self._degree[part] = np.maximum(np.bincount(place, minlength=len(part)), 1)
            for some in chunks(edges):
                relation = self.tensor(self.adjacency.relation[some].astype(np.int64))
                self._weight[some] = self.local.edge_probability(self.encode_edges(some), relation).cpu().numpy()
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
        edges, place = self.listed(nodes)
        relations = self.lists.shape[1]
        cell = place * relations + self.adjacency.relation[edges]
        sums = [np.bincount(cell, weights, len(nodes) * relations) for weights in (None, self.weights(nodes)[edges])]
        lists = np.arcsinh(np.stack(sums, axis=1), dtype=np.float32).reshape(len(nodes), 2 * relations)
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
        ends = distinct(np.r_[near, far], len(self.nodes))
        weight = self.weights(np.r_[ends, self.other[self.listed(ends)[0]]])
        paths = np.arcsinh(10 * path_figures(near, far, self.lists, self.other, weight, self._degree)) / 2
        edge = self.encode_edges(self.find(near, relation, far)) if known else embedding[:, :0]
        return End(self.encode_nodes(near), embedding, edge, self.tensor(paths))
