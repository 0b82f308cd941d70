"""Graph attention (Veličković et al., arXiv 1710.10903) over the edges of one relation."""

import warnings
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, leaky_relu

with warnings.catch_warnings(action="ignore", category=FutureWarning):  # its own use of torch.jit.script
    from torch_geometric.nn import GATConv
    from torch_geometric.utils import softmax

HEADS = 2
EDGE_ATTRIBUTES = 4  # probability, age, events out, events in


class Block(NamedTuple):
    """The listed edges of one relation that lead into a set of nodes."""

    place: Tensor  # [edges], rising: the node that each informs
    attributes: Tensor  # [edges, EDGE_ATTRIBUTES]


class Attention(GATConv):
    """Computes what `GATConv` does, with less work per edge.

    A head's output, sum_j share_j W x_j, is W sum_j share_j x_j, and its score a . W x is (a W) . x. So no edge's
    vector is multiplied by W. `own` is `[nodes, width]`, and `theirs` `[edges, width]`.
    """

    def __init__(self, width: int) -> None:
        super().__init__(width, width // HEADS, HEADS, edge_dim=EDGE_ATTRIBUTES, add_self_loops=False)

    def _set_jittable_templates(self, raise_on_error: bool = False) -> None:
        """PyG would leave generated code in the temporary folder, for a `forward` that linkstream does not call."""

    def shares(self, own: Tensor, theirs: Tensor, block: Block) -> Tensor:
        """Of its node's attention, for each edge: `[HEADS, edges]`. Few rows multiply faster than few columns."""
        scores = (_folded(self.att_dst, self.lin.weight) @ own.T).index_select(1, block.place)
        scores = scores.addmm_(_folded(self.att_src, self.lin.weight), theirs.T)
        scores = scores.addmm_(_folded(self.att_edge, self.lin_edge.weight), block.attributes.T)
        return softmax(leaky_relu(scores, self.negative_slope), block.place, num_nodes=len(own), dim=1)

    def hear(self, own: Tensor, theirs: Tensor, block: Block) -> Tensor:
        """`[nodes, width]`."""
        edges, sizes = torch.arange(len(theirs), device=own.device), block.place.bincount(minlength=len(own))
        starts, shares = sizes.cumsum(0) - sizes, self.shares(own, theirs, block)
        means = (embedding_bag(edges, theirs, starts, mode="sum", per_sample_weights=share) for share in shares)
        heads = [mean @ weight.T for mean, weight in zip(means, self.lin.weight.chunk(HEADS), strict=True)]
        return torch.cat(heads, 1).add_(self.bias)


def _folded(attention: Tensor, weight: Tensor) -> Tensor:
    """`[1, HEADS, channels]` and `[HEADS * channels, inputs]` to `[HEADS, inputs]`."""
    return (attention.transpose(0, 1) @ weight.unflatten(0, (HEADS, -1))).squeeze(1)
