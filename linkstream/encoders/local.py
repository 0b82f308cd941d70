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
    def predict(self, edges: np.ndarray, nodes: np.ndarray, sent: Sides) -> np.ndarray:
        """Each event's `probability`, from its edge's row and its sender's just after it."""
        relation, context = torch.from_numpy(sent.relation), torch.from_numpy(event_context(sent))
        edge, node = self.edge(self.edge.read(edges, sent.at)), self.node(self.node.read(nodes, sent.at))
        return self.event_head.probability(self.event_logits(edge, node, context, relation), relation).numpy()

    @torch.inference_mode()
    def prior(self, edges: np.ndarray, at: np.ndarray, relation: np.ndarray) -> np.ndarray:
        """Each event's `prior`, from its edge's row just before it."""
        return self.edge_probability(self.edge(self.edge.read(edges, at)), torch.from_numpy(relation)).numpy()
