"""Fits the graph attention network in one pass through the history, on sampled pairs and neighbourhoods."""

import numpy as np
import torch
from torch import Tensor

from linkstream.encoders.graph import LAYERS, GraphNetwork
from linkstream.encoders.model import Model
from linkstream.engine.snapshot import Snapshot
from linkstream.offline.progress import with_progress
from linkstream.training.descent import Descent, Pace
from linkstream.training.history import History
from linkstream.training.pairs import Pairs, PairSampler, snapshots
from linkstream.training.sampling import cutoffs

CUTOFFS = 24
PACE = Pace(batch=768, passes=0.5, steps=192)  # of known pairs, with a pass counted in events
NEW = 64  # groups per step
NEW_WEIGHT = 0.25
FANOUT = 6  # neighbours per node and relation


def fit_graph(history: History, model: Model, rng: np.random.Generator) -> GraphNetwork:
    """`model` brings the fitted local network, and the graph network to start from."""
    network, relations = model.graph().requires_grad_(True), len(history.spec.relations)
    times = cutoffs(history, CUTOFFS, rng)
    steps = PACE.over(len(history.at)).steps // len(times)
    descent = Descent(network, PACE._replace(steps=len(times) * steps))
    for _, snapshot in zip(with_progress(times, "Fitting the GAT"), snapshots(history, model, times), strict=True):
        sampler = PairSampler(history, snapshot, rng)
        for _ in range(steps):
            known, outcomes = sampler.known(PACE.batch)
            new = [drawn for code in range(relations) if (drawn := sampler.new(code, NEW // relations + 1))]
            asked = [known, *(pairs for pairs, _ in new)]
            nodes = np.unique(np.concatenate([end for pairs in asked for end in (pairs.a, pairs.b)]))
            if not len(nodes):
                continue
            embeddings = sampled_embeddings(network, snapshot, nodes, rng)
            loss = outcomes.loss(_logits(network, snapshot, known, nodes, embeddings, True))
            for pairs, contrasts in new:
                logits = _logits(network, snapshot, pairs, nodes, embeddings, False)
                loss = loss + NEW_WEIGHT / relations * contrasts.rank_loss(logits)
            descent.step(loss)
    return network


def sampled_embeddings(
    network: GraphNetwork, snapshot: Snapshot, nodes: np.ndarray, rng: np.random.Generator, depth: int = LAYERS
) -> Tensor:
    """Like `Inference.embed`, but with gradients, and each node hears about FANOUT of its neighbours."""
    if depth == 0:
        return network.start(*snapshot.node_inputs(nodes))
    neighbours, blocks = snapshot.blocks(nodes, lambda place: _at_most(FANOUT, place, rng))
    below, index = np.unique(np.r_[nodes, neighbours], return_inverse=True)
    vectors = sampled_embeddings(network, snapshot, below, rng, depth - 1).index_select(0, torch.from_numpy(index))
    return network.layers[depth - 1](vectors[: len(nodes)], vectors[len(nodes) :], blocks)


def _at_most(count: int, group: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Marks `count` evenly spaced members of each group, from a random start. `group` is sorted."""
    sizes = np.bincount(group)
    rank = np.arange(len(group)) - (np.cumsum(sizes) - sizes)[group]
    return (rank + rng.integers(2**30, size=len(sizes))[group]) * count % sizes[group] < count


def _logits(
    network: GraphNetwork, snapshot: Snapshot, pairs: Pairs, nodes: np.ndarray, embeddings: Tensor, known: bool
) -> Tensor:
    def embed(some: np.ndarray) -> Tensor:
        return embeddings.index_select(0, torch.from_numpy(np.searchsorted(nodes, some)))

    ends = snapshot.end(*pairs, embed, known), snapshot.end(*pairs[::-1], embed, known)
    return network.link_logits(*ends, torch.from_numpy(pairs.relation), known)
