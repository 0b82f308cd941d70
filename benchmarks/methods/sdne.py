"""SDNE (Wang, Cui and Zhu): a deep auto-encoder of adjacency rows, with neighbours' codes pulled together.

The loss is taken on sampled edges and columns. Pairs score their reconstruction.
"""

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor, nn

from benchmarks.methods.transductive import PairScores, dot, transductive
from linkstream.evaluation.graphs import Graph

HIDDEN, CODE, BATCH, COLUMNS, RATE, STEPS = 64, 32, 512, 256, 0.01, 400
NONZERO_WEIGHT, PULL = 25.0, 0.05  # the paper's beta squared, and its alpha


class AutoEncoder(nn.Module):
    def __init__(self, size: int) -> None:
        super().__init__()
        self.enter = nn.EmbeddingBag.from_pretrained(0.1 * torch.randn(size, HIDDEN), freeze=False, mode="sum")
        self.encode = nn.Sequential(nn.Tanh(), nn.Linear(HIDDEN, CODE), nn.Tanh())
        self.decode = nn.Sequential(nn.Linear(CODE, HIDDEN), nn.Tanh())
        self.leave = nn.Embedding.from_pretrained(torch.zeros(size, HIDDEN), freeze=False)

    def forward(self, rows: sp.csr_array) -> Tensor:
        return self.encode(self.enter(torch.from_numpy(rows.indices), torch.from_numpy(rows.indptr[:-1])))

    def loss(self, adjacency: sp.csr_array, a: np.ndarray, b: np.ndarray) -> Tensor:
        """An estimate from some edges. A row is drawn once per neighbour, so its zeros are divided by its degree."""
        nodes, place = np.unique(np.r_[a, b], return_inverse=True)
        codes, size = self(adjacency[nodes])[place], adjacency.shape[1]
        decoded, degree = self.decode(codes), torch.from_numpy(np.diff(adjacency.indptr)[np.r_[a, b]])
        ones = ((self.leave(torch.from_numpy(np.r_[b, a])) * decoded).sum(1) - 1).square()
        zeros = (decoded @ self.leave(torch.randint(size, (COLUMNS,))).T).square().mean(1)
        near, far = codes.chunk(2)
        return (NONZERO_WEIGHT * ones + size * zeros / degree).mean() + PULL * (near - far).square().sum(1).mean()


def sdne(graph: Graph, steps: int, seed: int) -> PairScores:
    torch.manual_seed(seed)
    rng, adjacency, model = np.random.default_rng(seed), graph.adjacency, AutoEncoder(graph.size)
    optimiser = torch.optim.AdamW(model.parameters(), RATE, fused=True)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, steps)
    a, b = adjacency.nonzero()
    for batch in rng.integers(len(a), size=(steps, BATCH)):
        optimiser.zero_grad()
        model.loss(adjacency, a[batch], b[batch]).backward()
        optimiser.step()
        schedule.step()
    with torch.no_grad():
        decoded, columns = model.decode(model(adjacency)).numpy(), model.leave.weight.detach().numpy()
    return lambda a, b: dot(decoded[a], columns[b]) + dot(decoded[b], columns[a])


SDNE = transductive(sdne, [STEPS])
