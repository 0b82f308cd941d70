"""Node scores from a snapshot, and the score network's inputs, which are the same in training and in serving."""

import numpy as np
import polars as pl
import torch
from torch import Tensor

from linkstream.encoders.bins import CATEGORY
from linkstream.encoders.scorer import MEMBERS, STATE, Heard, ScoreNetwork
from linkstream.engine.attributes import attribute_inputs
from linkstream.engine.snapshot import Snapshot, chunks, distinct
from linkstream.schemas.times import DAY

CATEGORIES = 32  # the most frequent; the rest count as one
HALF_LIVES = (14 * DAY, 60 * DAY)


def node_traits(snapshot: Snapshot, nodes: np.ndarray) -> np.ndarray:
    """A node's type, its attributes, and its listed edges by their last category, decayed by age: float32."""
    spec, (edges, place) = snapshot.adjacency.tracks.spec, snapshot.listed(nodes)
    width = min(len(spec.categories), CATEGORIES) + 1
    category = snapshot.edges.rows.view(np.float32)[edges, CATEGORY].astype(np.int64)
    cell, age = place * width + np.where(category < width, category, 0), snapshot.at - snapshot.adjacency.last[edges]
    sums = (np.bincount(cell, np.exp2(-age / half_life), len(nodes) * width) for half_life in HALF_LIVES)
    columns = [
        np.eye(len(spec.types))[snapshot.node_type[nodes]],
        attribute_inputs(snapshot.adjacency.tracks, nodes),
        *(np.arcsinh(2 * each).reshape(len(nodes), width) for each in sums),
    ]
    return np.concatenate(columns, axis=1, dtype=np.float32)


def score_inputs(snapshot: Snapshot, nodes: np.ndarray) -> Tensor:
    """The argument of `ScoreNetwork.states`."""
    return torch.cat([snapshot.encode_nodes(nodes), snapshot.tensor(node_traits(snapshot, nodes))], dim=1)


def heard_by(snapshot: Snapshot, nodes: np.ndarray) -> tuple[np.ndarray, Heard]:
    """The distinct neighbours of `nodes`, and the edges from them."""
    edges, place = snapshot.listed(nodes)
    neighbours, source = np.unique(snapshot.other[edges].astype(np.int64), return_inverse=True)
    columns = (place, source, snapshot.adjacency.relation[edges].astype(np.int64), snapshot.weights(nodes))
    return neighbours, Heard(*map(snapshot.tensor, columns))


class Scores:
    """Computes each node's state once per snapshot, however many of its neighbours are asked about."""

    def __init__(self, snapshot: Snapshot, network: ScoreNetwork) -> None:
        self._snapshot, self._network = snapshot, network
        self._states = np.empty((len(snapshot.nodes), MEMBERS, STATE), np.float32)
        self._done = np.zeros(len(snapshot.nodes), bool)

    @torch.inference_mode()
    def of(self, nodes: np.ndarray) -> pl.Series:
        """Float32, and null for a node of a type that had no labels."""
        snapshot, spec = self._snapshot, self._snapshot.adjacency.tracks.spec
        found = np.full(len(nodes), np.nan, np.float32)
        scored = np.isin(snapshot.node_type[nodes], [spec.types.index(kind) for kind in spec.scored])
        for part in chunks(np.flatnonzero(scored)):
            neighbours, heard = heard_by(snapshot, nodes[part])
            logits = self._network.logits(self._states_of(nodes[part]), self._states_of(neighbours), heard)
            found[part] = self._network.probability(logits).cpu().numpy()
        return pl.Series("score", found, nan_to_null=True)

    def _states_of(self, nodes: np.ndarray) -> Tensor:
        for part in chunks(distinct(nodes[~self._done[nodes]], len(self._done))):
            self._states[part] = self._network.states(score_inputs(self._snapshot, part)).cpu().numpy()
            self._done[part] = True
        return self._snapshot.tensor(self._states[nodes])
