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
from linkstream.training.descent import calibrate, descend, step_count
from linkstream.training.heads import calibrate_head, fit_head, latest
from linkstream.training.history import History
from linkstream.training.outcomes import Outcomes
from linkstream.training.pairs import GROUP, Contrasts, Pairs, PairSampler, snapshots
from linkstream.training.sampling import cutoffs, stack, take

CUTOFFS = 32  # at most
KNOWN, NEW = 8_000, 800  # pairs and groups per cutoff
KNOWN_STEPS = 1200
BATCH, PASSES, STEPS = 48, 3, 600  # of groups


class Links(NamedTuple):
    """The link heads' inputs, in half precision to save memory."""

    a: End
    b: End
    relation: Tensor
    at: Tensor

    @classmethod
    def of(cls, inference: Inference, pairs: Pairs, known: bool) -> "Links":
        a, b = (End(*(part.half() for part in end)) for end in inference.ends(*pairs, known))
        return cls(a, b, torch.from_numpy(pairs.relation), torch.full((len(pairs.a),), inference.snapshot.at))

    def logits(self, network: GraphNetwork, known: bool, batch: Tensor) -> Tensor:
        a, b = (End(*(part.float() for part in take(end, batch))) for end in (self.a, self.b))
        return network.link_logits(a, b, self.relation[batch], known)


class LinkSamples(NamedTuple):
    known: list[tuple[Links, Outcomes]]
    new: list[tuple[Links, Contrasts]]
    new_rate: np.ndarray  # [relations]: the share of unlinked pairs that meet within the horizon


def link_samples(history: History, model: Model, rng: np.random.Generator) -> LinkSamples:
    network, relations = model.graph(), len(history.spec.relations)
    times = cutoffs(history, min(6 + len(history.at) // 2_000, CUTOFFS), rng)
    known, new, rates = [], [], np.zeros((relations, 2))
    for _, snapshot in zip(with_progress(times, "Sampling links"), snapshots(history, model, times), strict=True):
        sampler, inference = PairSampler(history, snapshot, rng), Inference(snapshot, network)
        pairs, outcomes = sampler.known(KNOWN)
        known.append((Links.of(inference, pairs, True), outcomes))
        for code in range(relations):
            rates[code] += sampler.new_rate(code)
            if drawn := sampler.new(code, NEW // relations + 1):
                new.append((Links.of(inference, drawn[0], False), drawn[1]))
    return LinkSamples(known, new, (rates[:, 0] + 0.5) / (rates.sum(1) + 100))


def fit_links(network: GraphNetwork, samples: LinkSamples) -> None:
    links, outcomes = _stacked(samples.known)
    logits = partial(links.logits, network, True)
    fit_head(network.known_head, logits, outcomes, links.at.numpy(), KNOWN_STEPS, "Fitting known links")
    calibrate_head(network.known_head, logits, outcomes, links.relation, links.at.numpy())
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

    count, relation = len(contrasts.met), links.relation[::GROUP].numpy()
    network.new_head.level.data[:] = contrasts.level()
    descend(network.new_head, loss, count, BATCH, step_count(count, BATCH, PASSES, STEPS), "Fitting new links")
    for code in np.unique(relation).tolist():
        recent = latest(relation == code, links.at[::GROUP].numpy())
        with torch.no_grad():
            found = torch.cat([logits(part).mean(0, keepdim=True) for part in recent.split(512)], dim=1)
        calibrate(network.new_head, code, partial(_corrected_loss, take(contrasts, recent), found), len(recent))


def _corrected_loss(contrasts: Contrasts, logits: Tensor, slope: Tensor, intercept: Tensor) -> Tensor:
    return contrasts.odds_loss(logits * slope + intercept)


def _stacked(samples: list) -> tuple:
    return tuple(stack(column) for column in zip(*samples, strict=True))
