"""Fits and calibrates the link heads, on inputs that the engine computes exactly as it does in serving."""

from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from linkstream.encoders.graph import End, GraphNetwork
from linkstream.encoders.model import Model
from linkstream.engine.inference import Inference
from linkstream.offline.progress import with_progress
from linkstream.training.calibration import calibrate_new
from linkstream.training.descent import Pace, descend
from linkstream.training.heads import fit_head
from linkstream.training.history import History
from linkstream.training.outcomes import Outcomes
from linkstream.training.pairs import GROUP, Contrasts, Pairs, PairSampler, snapshots
from linkstream.training.sampling import cutoffs, stack, take

CUTOFFS = 32
KNOWN, NEW = 256_000, 25_000  # pairs and groups, over all cutoffs
KNOWN_HEAD = Pace(batch=384, passes=10, steps=1200, rate=0.004, decay=0.7)
NEW_HEAD = Pace(batch=48, passes=3, steps=600)


class Links(NamedTuple):
    """The link heads' inputs, with a row of each end's tensors per pair, in half precision to save memory."""

    a: End
    b: End
    relation: Tensor
    at: Tensor

    @classmethod
    def of(cls, inference: Inference, pairs: Pairs, known: bool) -> Links:
        a, b = (
            _as(torch.half, end._replace(node=end.node[end.place], embedding=end.embedding[end.place]))
            for end in inference.ends(*pairs, known)
        )
        return cls(a, b, torch.from_numpy(pairs.relation), torch.full((len(pairs.a),), inference.snapshot.at))

    def logits(self, network: GraphNetwork, known: bool, batch: Tensor) -> Tensor:
        a, b = (_as(torch.float, take(end, batch)) for end in (self.a, self.b))
        return network.link_logits(a, b, self.relation[batch], known)


def _as(kind: torch.dtype, end: End) -> End:
    return End(*(part.to(kind) for part in end))._replace(place=torch.arange(len(end.place)))


class LinkSamples(NamedTuple):
    known: list[tuple[Links, Outcomes]]
    new: list[tuple[Links, Contrasts]]
    new_rate: np.ndarray  # [relations]: the share of unlinked pairs that meet within the horizon


def link_samples(history: History, model: Model, rng: np.random.Generator) -> LinkSamples:
    network, relations = model.graph(), len(history.spec.relations)
    times = cutoffs(history, CUTOFFS, rng)
    known, new, rates = [], [], np.zeros((relations, 2))
    for _, snapshot in zip(with_progress(times, "Sampling links"), snapshots(history, model, times), strict=True):
        sampler, inference = PairSampler(history, snapshot, rng), Inference(snapshot, network)
        pairs, outcomes = sampler.known(KNOWN // len(times))
        known.append((Links.of(inference, pairs, True), outcomes))
        for code in range(relations):
            rates[code] += sampler.new_rate(code)
            if drawn := sampler.new(code, NEW // len(times) // relations + 1):
                new.append((Links.of(inference, drawn[0], False), drawn[1]))
    return LinkSamples(known, new, (rates[:, 0] + 0.5) / (rates.sum(1) + 100))


def fit_links(network: GraphNetwork, samples: LinkSamples) -> None:
    links, outcomes = _stacked(samples.known)
    logits = partial(links.logits, network, True)
    fit_head(network.known_head, logits, outcomes, links.relation, links.at.numpy(), KNOWN_HEAD, "Fitting known links")
    network.new_rate.copy_(torch.from_numpy(samples.new_rate))
    network.new_head.reset()
    network.new_head.fix(torch.arange(len(samples.new_rate)), network.new_rate)
    if samples.new:
        _fit_new(network, *_stacked(samples.new))


def _fit_new(network: GraphNetwork, links: Links, contrasts: Contrasts) -> None:
    def logits(groups: Tensor) -> Tensor:
        members = (groups[:, None] * GROUP + torch.arange(GROUP)).ravel()
        return links.logits(network, False, members)

    def loss(groups: Tensor) -> Tensor:
        return take(contrasts, groups).loss(logits(groups))

    network.new_head.level.data[:] = contrasts.level()
    descend(network.new_head, loss, len(contrasts.met), NEW_HEAD, "Fitting new links")
    calibrate_new(network.new_head, logits, contrasts, links.relation[::GROUP], links.at[::GROUP].numpy())


def _stacked(samples: list) -> tuple:
    return tuple(stack(column) for column in zip(*samples, strict=True))
