"""DeepWalk (Perozzi et al.) with negative sampling, which is node2vec with p = q = 1. Pairs score their cosine.

PyG's `Node2Vec` needs a compiled extension. Its `MetaPath2Vec` does not, and is the same on one edge type.
"""

import numpy as np
import torch
from torch_geometric.nn import MetaPath2Vec

from benchmarks.methods.transductive import PairScores, dot, transductive
from linkstream.evaluation.graphs import Graph

WIDTH, LENGTH, CONTEXT, BATCH, RATE = 32, 20, 6, 256, 0.05
WALKS, LEAST_STEPS = 8, 150  # walks per node
EDGE = ("node", "meets", "node")


def deepwalk(graph: Graph, walks: int, seed: int) -> PairScores:
    torch.manual_seed(seed)
    nodes = np.flatnonzero(graph.degree)
    edges = torch.from_numpy(np.stack(graph.adjacency[nodes][:, nodes].nonzero()).astype(np.int64))
    model = MetaPath2Vec({EDGE: edges}, WIDTH, [EDGE], LENGTH, CONTEXT, num_nodes_dict={"node": len(nodes)})
    torch.nn.init.normal_(model.embedding.weight, std=0.1)
    optimiser = torch.optim.Adam(model.parameters(), RATE, fused=True)
    steps = max(walks * len(nodes) // BATCH, LEAST_STEPS)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, steps)
    sampler = torch.utils.data.RandomSampler(range(len(nodes)), num_samples=steps * BATCH)
    for near, random in model.loader(batch_size=BATCH, sampler=sampler):
        optimiser.zero_grad()
        model.loss(near, random).backward()
        optimiser.step()
        schedule.step()
    vectors = np.zeros((graph.size, WIDTH), np.float32)
    vectors[nodes] = torch.nn.functional.normalize(model("node").detach()).numpy()
    return lambda a, b: dot(vectors[a], vectors[b])


DEEPWALK = transductive(deepwalk, [WALKS])
