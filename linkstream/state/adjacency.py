"""Each node's most recent edges, per relation, kept up to date from the rows that change."""

import numpy as np
from numba import njit

from linkstream.encoders.bins import LAST
from linkstream.schemas.columns import Packed
from linkstream.state.index import Index, grown
from linkstream.state.keys import fingerprints, split_edges
from linkstream.state.tracks import Tracks


class Adjacency:
    """Arrays indexed by the slots of `tracks`. They may be longer than the tables.

    `recent[node, relation]` lists edge slots, newest first and then by the other end's hash, padded with -1.
    The order depends on the events alone, so every process that holds the same rows holds the same lists.
    """

    def __init__(self, tracks: Tracks) -> None:
        self.tracks = tracks
        self.recent = np.zeros((0, len(tracks.spec.relations), tracks.spec.neighbours), np.int32)
        self.node_hash, self.node_type = np.zeros(0, np.int64), np.zeros(0, np.int64)
        self.owner, self.other, self.relation = (np.zeros(0, np.int32) for _ in range(3))
        self.last = np.zeros(0, np.int64)
        self._by_pair = Index()  # whose slots are those of the edges
        self._nodes = self._edges = 0
        tracks.edges.touch(np.arange(len(tracks.edges)))

    def sync(self) -> None:
        """Take in the rows added or changed since the last call."""
        self._add_edges()
        self._add_nodes()
        changed = self.tracks.edges.take_changed()
        self.last[changed] = self.tracks.edges.rows[changed, LAST]
        _promote(self.recent, changed, self.owner, self.relation, self.other, self.last, self.node_hash)

    def find(self, owner: np.ndarray, relation: np.ndarray, other: np.ndarray) -> np.ndarray:
        """The slot of each edge, listed or not, live or not, or -1."""
        return self._by_pair.slots(self._pair(owner, relation, other), add=False)

    def _pair(self, owner: np.ndarray, relation: np.ndarray, other: np.ndarray) -> Packed:
        pairs = (owner.astype(np.int64) * self.recent.shape[1] + relation) << 31 | other
        return Packed(pairs.view(np.uint8), 8 * np.arange(len(pairs) + 1)).frozen()

    def _add_edges(self) -> None:
        added = slice(self._edges, len(self.tracks.edges))
        owners, relation, others = split_edges(self.tracks.edges.keys(np.arange(added.start, added.stop)))
        owner, other = self.tracks.nodes.locate(owners), self.tracks.nodes.locate(others)
        self.owner, self.other, self.relation, self.last = (
            grown(array, added.stop) for array in (self.owner, self.other, self.relation, self.last)
        )
        self.owner[added], self.other[added], self.relation[added] = owner, other, relation
        self._by_pair.slots(self._pair(owner, relation, other), add=True)
        self._edges = added.stop

    def _add_nodes(self) -> None:
        added = slice(self._nodes, len(self.tracks.nodes))
        keys = self.tracks.nodes.keys(np.arange(added.start, added.stop))
        self.recent = grown(self.recent, added.stop, fill=-1)
        self.node_hash, self.node_type = grown(self.node_hash, added.stop), grown(self.node_type, added.stop)
        self.node_hash[added] = fingerprints(keys)
        for code, kind in enumerate(self.tracks.spec.types):
            self.node_type[added][keys.bin.starts_with(f"{kind}:".encode()).to_numpy()] = code
        self._nodes = added.stop


@njit(cache=True, nogil=True)
def _promote(recent, changed, owner, relation, other, last, node_hash):  # type: ignore[no-untyped-def]
    """An edge's `last` only grows, so one that fell off a list can return only by changing."""

    def precedes(a: int, b: int) -> bool:
        if b < 0 or last[a] != last[b]:
            return b < 0 or last[a] > last[b]
        return node_hash[other[a]] < node_hash[other[b]]

    def rise(listed: np.ndarray, place: int) -> None:
        while place > 0 and precedes(listed[place], listed[place - 1]):
            listed[place], listed[place - 1] = listed[place - 1], listed[place]
            place -= 1

    is_sorted = np.zeros(recent.shape[:2], np.bool_)
    for edge in changed:
        listed = recent[owner[edge], relation[edge]]
        if not is_sorted[owner[edge], relation[edge]]:
            is_sorted[owner[edge], relation[edge]] = True
            for place in range(1, len(listed)):
                if listed[place] >= 0:
                    rise(listed, place)
        if owner[edge] != other[edge] and precedes(edge, listed[-1]) and edge not in listed:
            listed[-1] = edge
            rise(listed, len(listed) - 1)
