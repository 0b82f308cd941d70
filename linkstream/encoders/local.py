"""The part of the model that a shard can compute alone: both GRUs, and the heads that read only them."""

import numpy as np
import torch
from torch import Tensor, nn

from linkstream.encoders.bins import Layout, Sides
from linkstream.encoders.figures import CONTEXT, event_context
from linkstream.encoders.layers import Head
from linkstream.encoders.spec import Spec
from linkstream.encoders.tracks import TrackEncoder


class LocalNetwork(nn.Module):
    def __init__(self, spec: Spec) -> None:
        super().__init__()
        self.edge = TrackEncoder(Layout.of_edges(spec))
        self.node = TrackEncoder(Layout.of_nodes(spec))
        self.edge_head = Head(self.edge.width, 32, len(spec.relations))
        self.event_head = Head(self.edge.width + self.node.width + CONTEXT, 48, len(spec.relations))

    def edge_probability(self, encoded: Tensor, relation: Tensor) -> Tensor:
        """The chance that an encoded edge is used again within the horizon, judged from the edge alone."""
        return self.edge_head.probability(self.edge_head(encoded, relation), relation)

    def event_logits(self, edge: Tensor, node: Tensor, context: Tensor, relation: Tensor) -> Tensor:
        return self.event_head(torch.cat([edge, node, context], dim=1), relation)

    @torch.inference_mode()
    def predict(self, before: np.ndarray, edges: np.ndarray, nodes: np.ndarray, sent: Sides) -> np.ndarray:
        """`probability` and `prior` as `[2, events]`, from the edge's row before and after, and the sender's after."""
        relation = torch.from_numpy(sent.relation)
        earlier, edge = self.edge(self.edge.read(np.concatenate([before, edges]), np.tile(sent.at, 2))).tensor_split(2)
        node = self.node(self.node.read(nodes, sent.at))
        logits = self.event_logits(edge, node, torch.from_numpy(event_context(sent)), relation)
        prior = self.edge_probability(earlier, relation)
        return torch.stack([self.event_head.probability(logits, relation), prior]).numpy()
