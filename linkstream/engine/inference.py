"""Embeddings and link probabilities from a snapshot, computed in chunks and only as far as they are asked for."""

from collections import defaultdict
from functools import partial

import numpy as np
import torch
from torch import Tensor

from linkstream.encoders.graph import LAYERS, End, GraphNetwork
from linkstream.engine.snapshot import Snapshot, chunks, marks

PAIRS_AT_ONCE = 65_536  # whose paths are walked together: pairs that share an end share much of the walk
DEVICE_SHARE = 0.5  # of its free memory, which the nodes' vectors may take


class Inference:
    """The vectors stay on the snapshot's device if they fit. Otherwise each chunk goes there and back."""

    def __init__(self, snapshot: Snapshot, network: GraphNetwork) -> None:
        self.snapshot, self._network = snapshot, network
        shape, device = (LAYERS + 1, len(snapshot.nodes), network.enter.out_features), snapshot.device
        fits = device.type == "cuda" and 4 * np.prod(shape) < DEVICE_SHARE * torch.cuda.mem_get_info(device)[0]
        self._home = device if fits else torch.device("cpu")
        # By depth, and made at first use, so that a layer can have the memory of one that has served.
        self._vectors = defaultdict[int, Tensor](partial(_blank, shape[1:], self._home))
        self._done = np.zeros(shape[:2], bool)

    def embed(self, nodes: np.ndarray, depth: int = LAYERS) -> np.ndarray:
        """The nodes' vectors after `depth` layers: float32 `[nodes, embedding]`."""
        self.prepare(nodes, depth)
        return self._read(nodes, depth).cpu().numpy()

    @torch.no_grad()
    def prepare(self, nodes: np.ndarray, depth: int = LAYERS) -> None:
        """Compute the vectors that are still missing, a layer at a time."""
        missing = self._missing(nodes, depth)
        while missing:
            level = depth + 1 - len(missing)
            for part in self.snapshot.parts(missing.pop()):
                place = torch.from_numpy(part).to(self._home)
                self._vectors[level].index_copy_(0, place, self._compute(part, level).to(self._home))
                self._done[level, part] = True
            if level and (self._done[level] | ~self.snapshot.live).all():  # the layer below has served
                del self._vectors[level - 1]
                self._done[level - 1] = False

    def _missing(self, nodes: np.ndarray, depth: int) -> list[np.ndarray]:
        """Marks the nodes to compute at `depth`, then at each depth below it that has any."""
        found, needed = [], marks(nodes, len(self.snapshot.nodes))
        for level in range(depth, -1, -1):
            if not (needed := needed & ~self._done[level]).any():
                break
            found.append(needed)
            if level:
                needed = self.snapshot.with_neighbours(needed)
        return found

    def _read(self, nodes: np.ndarray, depth: int = LAYERS) -> Tensor:
        place = torch.tensor(nodes, dtype=torch.int64, device=self._home)
        return self._vectors[depth].index_select(0, place).to(self.snapshot.device)

    def _compute(self, nodes: np.ndarray, depth: int) -> Tensor:
        if depth == 0:
            return self._network.start(*self.snapshot.node_inputs(nodes))
        neighbours, blocks = self.snapshot.blocks(nodes)
        return self._network.layers[depth - 1](self._read(nodes, depth - 1), self._read(neighbours, depth - 1), blocks)

    @torch.no_grad()
    def probability(self, a: np.ndarray, relation: np.ndarray, b: np.ndarray) -> np.ndarray:
        """The chance that each pair has an event within the horizon: float32 `[pairs]`."""
        snapshot, found = self.snapshot, np.empty(len(a), np.float32)
        is_known = snapshot.is_known(a, relation, b)
        for known in (True, False):
            for some in chunks(np.flatnonzero(is_known == known), PAIRS_AT_ONCE):
                codes = snapshot.tensor(relation[some])
                logits = self._network.link_logits(*self.ends(a[some], relation[some], b[some], known), codes, known)
                found[some] = self._network.head(known).probability(logits, codes).cpu().numpy()
        unseen = ~(snapshot.live[a] & snapshot.live[b])
        found[unseen] = self._network.new_rate.cpu().numpy()[relation[unseen]]
        return found

    def ends(self, a: np.ndarray, relation: np.ndarray, b: np.ndarray, known: bool) -> tuple[End, End]:
        """The link heads' inputs for pairs that are all known or all new."""
        self.prepare(np.r_[a, b])
        end = self.snapshot.end
        return end(a, relation, b, self._read, known), end(b, relation, a, self._read, known)


def _blank(shape: tuple[int, ...], device: torch.device) -> Tensor:
    """On a CPU it takes memory only as it is filled, and NumPy asks for large pages."""
    if device.type == "cpu":
        return torch.from_numpy(np.empty(shape, np.float32))
    return torch.empty(shape, device=device)
