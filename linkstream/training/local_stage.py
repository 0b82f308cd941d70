"""Fits what a shard computes: both GRUs, the edge head and the event head."""

import numpy as np
import torch
from torch import Tensor, nn

from linkstream.encoders.layers import Head
from linkstream.encoders.local import LocalNetwork
from linkstream.offline.progress import with_progress
from linkstream.training.descent import Descent, Pace
from linkstream.training.heads import fit_head
from linkstream.training.history import History
from linkstream.training.sampling import take
from linkstream.training.track_samples import Chains, TrackSamples, track_samples

ENCODERS = Pace(batch=256, passes=1, steps=600)  # a batch has this many events, and as many quiet times
EVENT_HEAD, EDGE_HEAD = Pace(batch=384, passes=15, steps=2000), Pace(batch=384, passes=5, steps=800)
UNROLLS = 6


def fit_local(history: History, rng: np.random.Generator) -> LocalNetwork:
    local = LocalNetwork(history.spec)
    samples = track_samples(history, local.edge, local.node, rng)
    if len(samples.at):
        for chains in (samples.edges, samples.nodes):
            chains.encoder.standardise.fit(chains.reading.figures)
        _fit_encoders(local, samples, len(history.spec.relations))
        _fit_heads(local, samples)
    return local.requires_grad_(False).eval()


def _fit_encoders(local: LocalNetwork, samples: TrackSamples, relations: int) -> None:
    """A spare head reads the edge and its node at quiet times, or the node GRU would learn from senders only."""
    spare = Head(local.edge.width + local.node.width, 32, relations)
    events, quiet = len(samples.context), len(samples.at) - len(samples.context)
    pace = ENCODERS.over(events)
    descent = Descent(nn.ModuleList([local, spare]), pace)
    work = zip(pace.batches(events), pace.batches(quiet), strict=True)
    for step, (sent, idle) in zip(with_progress(range(pace.steps), "Fitting the GRUs"), work, strict=True):
        idle = idle + events
        both, sizes = torch.cat([sent, idle]), [len(sent), len(idle)]
        edge, idle_edge = samples.edges.encode(both).split(sizes)
        node, idle_node = samples.nodes.encode(both).split(sizes)
        at_events = local.event_logits(edge, node, samples.context[sent], samples.relation[sent])
        alone = local.edge_head(idle_edge, samples.relation[idle])
        with_node = spare(torch.cat([idle_edge, idle_node], dim=1), samples.relation[idle])
        later = take(samples.outcomes, idle)
        descent.step(take(samples.outcomes, sent).loss(at_events) + later.loss(alone) + later.loss(with_node))
        if (pace.steps - 1 - step) % max(pace.steps // UNROLLS, 40) == 0:
            samples.edges.unroll()
            samples.nodes.unroll()


def _fit_heads(local: LocalNetwork, samples: TrackSamples) -> None:
    sent, idle = torch.arange(len(samples.at)).tensor_split([len(samples.context)])
    at_events = torch.cat([_encoded(samples.edges, sent), _encoded(samples.nodes, sent), samples.context], dim=1)
    _fit(local.event_head, at_events, samples, sent, EVENT_HEAD, "Fitting the event head")
    _fit(local.edge_head, _encoded(samples.edges, idle), samples, idle, EDGE_HEAD, "Fitting the edge head")


def _fit(head: Head, inputs: Tensor, samples: TrackSamples, chosen: Tensor, pace: Pace, description: str) -> None:
    relation, outcomes, at = samples.relation[chosen], take(samples.outcomes, chosen), samples.at[chosen.numpy()]

    def logits(batch: Tensor) -> Tensor:
        return head(take(inputs, batch), relation[batch])

    fit_head(head, logits, outcomes, relation, at, pace, description)


@torch.no_grad()
def _encoded(chains: Chains, chosen: Tensor) -> Tensor:
    return torch.cat([chains.encode(part, depth=0) for part in chosen.split(4096)])
