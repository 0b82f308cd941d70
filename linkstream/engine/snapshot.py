"""The graph as of one time: the networks' inputs for any nodes or pairs, in training and in serving."""

from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from linkstream.encoders.attention import Block
from linkstream.encoders.bins import LAST
from linkstream.encoders.graph import End
from linkstream.encoders.kernels import take
from linkstream.encoders.local import LocalNetwork
from linkstream.encoders.tracks import TrackEncoder
from linkstream.engine.attributes import attribute_inputs
from linkstream.engine.listing import WEIGHT, Listing, copy_traits, count_links, listed_edges
from linkstream.engine.paths import path_figures
from linkstream.state.adjacency import Adjacency

CHUNK = 4096  # rows per call of a network, so that its activations stay in the processor's cache
DEVICE_CHUNK = 1 << 17
SCAN = 1 << 16  # items per step of a pass over all nodes or edges, which then needs little memory
Choice = Callable[[np.ndarray], np.ndarray]  # from the rising places of some edges' owners to a mask
Embed = Callable[[np.ndarray], Tensor]


def chunks(array: np.ndarray, size: int = CHUNK) -> list[np.ndarray]:
    return [array[start : start + size] for start in range(0, len(array), size)]


def marks(slots: np.ndarray, size: int) -> np.ndarray:
    """bool `[size]`, true at `slots`."""
    marked = np.zeros(size, bool)
    marked[slots] = True
    return marked


def distinct(slots: np.ndarray, size: int) -> np.ndarray:
    """The sorted distinct values of `slots`, which are all below `size`."""
    if len(slots) * 64 < size:
        return np.unique(slots).astype(np.int64, copy=False)
    return np.flatnonzero(marks(slots, size))


class Snapshot:
    """Valid while the tracks hold exactly the events before `at`. Nodes and edges are slots of the tracks."""

    def __init__(self, adjacency: Adjacency, local: LocalNetwork, at: int) -> None:
        adjacency.sync()
        self.adjacency, self.local, self.at = adjacency, local, at
        self.nodes, self.edges = adjacency.tracks.nodes, adjacency.tracks.edges
        self.device = local.edge.cell.weight_hh.device
        self.lists = adjacency.recent[: len(self.nodes)]
        self.node_type = adjacency.node_type[: len(self.nodes)]
        self.live = local.node.layout.is_live(self.nodes.rows[: len(self.nodes), LAST], at)
        self.other = adjacency.other[: len(self.edges)].copy()
        for start in range(0, len(self.other), SCAN):
            other = self.other[start : start + SCAN]
            other[~(self.is_edge_live(slice(start, start + len(other))) & self.live[other])] = -1
        self._chunk = CHUNK if self.device.type == "cpu" else DEVICE_CHUNK
        self._listing = Listing(len(self.nodes), len(self.edges), self.lists.shape[1])

    @property
    def node_last(self) -> np.ndarray:
        return self.nodes.rows[: len(self.nodes), LAST].astype(np.int64)

    def is_edge_live(self, edges: np.ndarray | slice) -> np.ndarray:
        return self.local.edge.layout.is_live(self.adjacency.last[edges], self.at)

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.device)

    def chunks(self, array: np.ndarray) -> list[np.ndarray]:
        return chunks(array, self._chunk)

    def parts(self, marked: np.ndarray) -> Iterator[np.ndarray]:
        """The marked nodes in chunks, with no list of them all."""
        waiting = np.zeros(0, np.int64)
        for start in range(0, len(marked), SCAN):
            waiting = np.r_[waiting, start + np.flatnonzero(marked[start : start + SCAN])]
            whole, waiting = np.split(waiting, [len(waiting) // self._chunk * self._chunk])
            yield from self.chunks(whole)
        yield from self.chunks(waiting)

    def listed(self, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The live listed edges of `nodes`, in list order, and for each the place of its owner in `nodes`."""
        return listed_edges(self.lists, self.other, nodes)

    def with_neighbours(self, marked: np.ndarray) -> np.ndarray:
        """Marks the marked nodes and the ends of their listed edges."""
        seen = marked.copy()
        for part in self.parts(marked):
            listing = self._listed(part)
            seen[listing.other[listing.rows(part)[0]]] = True
        return seen

    @cached_property
    def degrees(self) -> np.ndarray:
        """Each node's live links, listed or not: int32 `[nodes, relations]`."""
        degrees = np.zeros(self.lists.shape[:2], np.int32)
        count_links(self.adjacency.owner, self.adjacency.relation, self.other, degrees)
        return degrees

    @cached_property
    def _degree(self) -> np.ndarray:
        return self.degrees.sum(axis=1, dtype=np.float32).clip(min=1)

    def weights(self, nodes: np.ndarray) -> np.ndarray:
        """The probability of each edge in `listed(nodes)`."""
        listing = self._listed(nodes)
        return listing.traits[listing.rows(nodes)[0], WEIGHT]

    def _listed(self, nodes: np.ndarray) -> Listing:
        """The listing, once it holds `nodes`."""
        for part in self.chunks(distinct(nodes[~self._listing.filled[nodes]], len(self.nodes))):
            edges, place = self.listed(part)
            relation = self.adjacency.relation[edges].astype(np.int64)
            traits = self._listing.add(part, place * self.lists.shape[1] + relation, self.other[edges])
            for some, codes, out in zip(*map(self.chunks, (edges, relation, traits)), strict=True):
                encoded = self._encode(self.local.edge, rows := take(self.edges.rows, some))
                out[:, WEIGHT] = self.local.edge_probability(encoded, self.tensor(codes)).cpu().numpy()
                copy_traits(rows, self.at, out)
        return self._listing

    def encode_edges(self, edges: np.ndarray) -> Tensor:
        return self._encode(self.local.edge, take(self.edges.rows, edges))

    def encode_nodes(self, nodes: np.ndarray) -> Tensor:
        """A node that is gone reads as one never seen."""
        rows = take(self.nodes.rows, nodes)
        rows[~self.live[nodes]] = 0
        return self._encode(self.local.node, rows)

    @torch.no_grad()
    def _encode(self, encoder: TrackEncoder, rows: np.ndarray) -> Tensor:
        return encoder(encoder.read(rows, self.at))

    def node_inputs(self, nodes: np.ndarray) -> tuple[Tensor, Tensor, Tensor]:
        """The arguments of `GraphNetwork.start`."""
        lists = np.arcsinh(
            np.concatenate([self._listed(nodes).sums(nodes), self.degrees[nodes]], axis=1, dtype=np.float32)
        )
        lists = np.concatenate([lists, attribute_inputs(self.adjacency.tracks, nodes)], axis=1)
        return self.encode_nodes(nodes), self.tensor(lists), self.tensor(self.node_type[nodes])

    def blocks(self, nodes: np.ndarray, choose: Choice | None = None) -> tuple[np.ndarray, list[Block]]:
        """The nodes' listed edges by relation, and the far ends of them all. `choose` marks those to keep."""
        listing, neighbours, blocks = self._listed(nodes), [], []
        for relation in range(self.lists.shape[1]):
            rows, place = listing.rows(nodes, relation)
            if choose:
                kept = choose(place)
                rows, place = rows[kept], place[kept]
            weight, age, sent, received, _ = take(listing.traits, rows).T.copy()
            columns = [2 * weight, np.arcsinh(age / 30), np.arcsinh(sent) / 2, np.arcsinh(received) / 2]
            neighbours.append(listing.other[rows].astype(np.int64))
            blocks.append(Block(self.tensor(place), self.tensor(np.stack(columns, axis=1))))
        return np.concatenate(neighbours), blocks

    def find(self, a: np.ndarray, relation: np.ndarray, b: np.ndarray) -> np.ndarray:
        """The slot of `a`'s view of each pair's edge, or -1 where there is no live one."""
        edges = self.adjacency.find(a, relation, b)
        edges[np.flatnonzero(edges >= 0)[~self.is_edge_live(edges[edges >= 0])]] = -1
        return edges

    def is_known(self, a: np.ndarray, relation: np.ndarray, b: np.ndarray) -> np.ndarray:
        return (self.find(a, relation, b) >= 0) & (self.find(b, relation, a) >= 0)

    def end(self, near: np.ndarray, relation: np.ndarray, far: np.ndarray, embed: Embed, known: bool) -> End:
        """The link heads' inputs from `near`'s side, for pairs that are all known or all new."""
        nodes, kinds = distinct(near, len(self.nodes)), len(self.adjacency.tracks.spec.categories)
        listing = self._listed(np.r_[nodes, np.flatnonzero(self.with_neighbours(marks(far, len(self.nodes))))])
        paths = 5 * path_figures(near, far, listing, self._degree, kinds)
        edge = self.encode_edges(self.find(near, relation, far)) if known else self.tensor(paths[:, :0])
        place = self.tensor(np.searchsorted(nodes, near))
        return End(self.encode_nodes(nodes), embed(nodes), place, edge, self.tensor(np.arcsinh(paths, out=paths)) / 2)
