"""One plain PyG pass of linkstream's model: every node's inputs at once, then `GATConv` over every edge at once."""

import numpy as np
import torch

from linkstream.encoders.graph import GraphNetwork
from linkstream.engine.snapshot import Snapshot


@torch.inference_mode()
def whole_graph(snapshot: Snapshot, network: GraphNetwork) -> np.ndarray:
    """The GRUs' inputs and the edge lists come from linkstream's own code."""
    nodes = np.arange(len(snapshot.nodes))
    vectors = network.start(*snapshot.node_inputs(nodes))
    neighbours, blocks = snapshot.blocks(nodes)
    parts = network.layers[0].by_relation(torch.from_numpy(neighbours), blocks)
    edges = [(torch.stack([sources, block.place]), block.attributes) for _, sources, block in parts]
    for layer in network.layers:
        heard = [conv(vectors, *each) for conv, each in zip(layer.attend, edges, strict=True)]
        vectors = vectors + layer.mix(torch.cat([vectors, *heard], dim=1).relu())
    return vectors.numpy()
