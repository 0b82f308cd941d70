"""Models with random weights, for tests of the machinery rather than of the predictions."""

from functools import cache

import torch

from linkstream.encoders.graph import GraphNetwork
from linkstream.encoders.local import LocalNetwork
from linkstream.encoders.model import Model
from linkstream.encoders.spec import Spec

RELATIONS = {"card": ("account", "merchant"), "transfer": ("account", "account")}


@cache
def random_model(seed=0, **shape):
    torch.manual_seed(seed)
    spec = Spec(RELATIONS, categories=("rent", "food"), **shape)
    local = LocalNetwork(spec)
    graph = GraphNetwork(spec, local)
    with torch.no_grad():
        for weights in (*local.parameters(), *graph.parameters()):
            weights += 0.05 * torch.randn_like(weights)
    return Model.of(spec, local, graph, {})
