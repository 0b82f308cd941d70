"""Embeddings and link probabilities from a snapshot, computed in chunks and only as far as they are asked for."""

import numpy as np
import torch
from torch import Tensor

from linkstream.encoders.graph import LAYERS, End, GraphNetwork
from linkstream.engine.snapshot import Snapshot, chunks, distinct


class Inference:
    def __init__(self, snapshot: Snapshot, network: GraphNetwork) -> None:
        self.snapshot, self._network = snapshot, network
        shape = (LAYERS + 1, len(snapshot.nodes))
        self._vectors = np.empty((*shape, network.enter.out_features), np.float32)
        self._done = np.zeros(shape, bool)

    @torch.inference_mode()
    def embed(self, nodes: np.ndarray, depth: int = LAYERS) -> np.ndarray:
        """The nodes' vectors after `depth` layers: float32 `[nodes, embedding]`."""
        for part in chunks(distinct(nodes[~self._done[depth, nodes]], len(self.snapshot.nodes))):
            self._vectors[depth, part] = self._compute(part, depth).cpu().numpy()
            self._done[depth, part] = True
        return self._vectors[depth].take(nodes, axis=0)

    def _compute(self, nodes: np.ndarray, depth: int) -> Tensor:
        if depth == 0:
            return self._network.start(*self.snapshot.node_inputs(nodes))
        neighbours, blocks = self.snapshot.blocks(nodes, *self.snapshot.listed(nodes))
        own, heard = (self.snapshot.tensor(self.embed(some, depth - 1)) for some in (nodes, neighbours))
        return self._network.layers[depth - 1](own, heard, blocks)

    @torch.inference_mode()
    def probability(self, a: np.ndarray, relation: np.ndarray, b: np.ndarray) -> np.ndarray:
        """The chance that each pair has an event within the horizon: float32 `[pairs]`."""
        snapshot, found = self.snapshot, np.empty(len(a), np.float32)
        is_known = snapshot.is_known(a, relation, b)
        for known in (True, False):
            for part in chunks(np.flatnonzero(is_known == known)):
                codes = snapshot.tensor(relation[part])
                logits = self._network.link_logits(*self.ends(a[part], relation[part], b[part], known), codes, known)
                found[part] = self._network.head(known).probability(logits, codes).cpu().numpy()
        unseen = ~(snapshot.live[a] & snapshot.live[b])
        found[unseen] = self._network.new_rate.cpu().numpy()[relation[unseen]]
        return found

    def ends(self, a: np.ndarray, relation: np.ndarray, b: np.ndarray, known: bool) -> tuple[End, End]:
        """The link heads' inputs for pairs that are all known or all new."""
        end, tensor = self.snapshot.end, self.snapshot.tensor
        return end(a, relation, b, tensor(self.embed(a)), known), end(b, relation, a, tensor(self.embed(b)), known)
