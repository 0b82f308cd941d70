"""Adds a node score to a trained model, whose other weights stay as they are."""

from dataclasses import replace

import numpy as np
import polars as pl
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from linkstream.encoders.model import SCORER, Model
from linkstream.encoders.scorer import MEMBERS, ScoreNetwork
from linkstream.schemas.events import without_attributes
from linkstream.schemas.labels import Labels
from linkstream.schemas.settings import Settings
from linkstream.schemas.times import format_duration
from linkstream.training.descent import Pace
from linkstream.training.score_samples import ScoreSamples, moments, sampled
from linkstream.training.train import repeatable, train

BATCH, RATE = 256, 0.01
ROUNDS, PATIENCE = 30, 4  # a round is a pass over the labels, and no fewer than ROUND_STEPS
ROUND_STEPS = 10
SPARSITY = 0.2  # the group lasso on each input; divided by the root of the number of labels of the rarer value


def train_with_labels(
    events: pl.DataFrame, settings: Settings, horizon: int, until: int | None, seed: int, labels: Labels | None
) -> Model:
    """As `train`, with a node score if there are `labels`. Those not yet known at `until` are left out."""
    if labels is None:
        return train(events, settings, horizon, until, seed)
    labels.check(node_types(events, settings, until), until)
    return with_scores(train(events, settings, horizon, until, seed), events, labels.known_by(until), seed)


def node_types(events: pl.DataFrame, settings: Settings, until: int | None = None) -> set[str]:
    read = without_attributes(events).filter(until is None or pl.col("ts") < until)
    relations = list(map(settings.relation, read["relation"].unique())) or settings.relations.values()
    return {kind for relation in relations for kind in (relation.src, relation.dst)}


def with_scores(model: Model, events: pl.DataFrame, labels: Labels, seed: int) -> Model:
    rng, last = np.random.default_rng(seed), labels.rows["ts"][-1]
    with repeatable(rng):
        found = moments(model, events.filter(pl.col("ts") < last), sampled(labels.rows, rng))
        samples = ScoreSamples.joined([ScoreSamples.of(each.snapshot, nodes, rows) for each, nodes, rows in found])
        network, _ = fit_scores(samples, np.arange(len(samples.rows)), len(model.spec.relations), rng)
    spec = replace(
        model.spec,
        scored=tuple(samples.rows["type"].unique().sort()),
        trained_until=max(model.spec.trained_until, last + labels.horizon),
    )
    weights = model.weights | {SCORER + name: tensor.clone() for name, tensor in network.state_dict().items()}
    counts = {"known": len(labels.rows), "used": len(samples.rows), "ones": int(samples.rows["label"].sum())}
    return Model(spec, weights, model.report | {"labels": counts | {"horizon": format_duration(labels.horizon)}})


def node_folds(rows: pl.DataFrame, folds: int, rng: np.random.Generator) -> np.ndarray:
    """Each row's fold. A node's rows share one, and the nodes that have a label of 1 are dealt out evenly."""
    nodes = rows.group_by("type", "node", maintain_order=True).agg(pl.col("label").any())
    dealt = nodes.sort("label", pl.Series(rng.permutation(len(nodes)))).with_columns(fold=np.arange(len(nodes)) % folds)
    return rows.select("type", "node").join(dealt, ["type", "node"], maintain_order="left")["fold"].to_numpy().copy()


def fit_scores(
    samples: ScoreSamples, chosen: np.ndarray, relations: int, rng: np.random.Generator
) -> tuple[ScoreNetwork, np.ndarray]:
    """A network fitted to the `chosen` samples, and their probabilities from members that did not learn them.

    Each member leaves out one fold of the nodes. That fold tells it when to stop, and then calibrates the whole.
    """
    rows, places = samples.rows[chosen], torch.from_numpy(chosen)
    label, weight = (torch.tensor(rows[name].to_numpy(), dtype=torch.float32) for name in ("label", "weight"))
    left_out = torch.from_numpy(node_folds(rows, MEMBERS, rng))[:, None] == torch.arange(MEMBERS)
    network = ScoreNetwork(samples.inputs.shape[1], relations)
    own = samples.inputs[samples.own[places]]
    network.mean, network.scale = own.mean(0), 1 / own.std(0, correction=0).clamp(min=0.25)
    network.base = (label @ weight / weight.sum()).logit(1e-6)
    _descend(network, samples, places, label, weight / weight.mean(), left_out)
    unseen = samples.logits(network, places)[left_out][:, None]
    network.calibration = _calibration(unseen.numpy(), label.numpy(), weight.numpy())
    return network, network.probability(unseen).numpy()


def _descend(
    network: ScoreNetwork, samples: ScoreSamples, places: Tensor, label: Tensor, weight: Tensor, left_out: Tensor
) -> None:
    """Leaves each member with the weights that did best on its own fold."""

    def losses(logits: Tensor, batch: Tensor | slice) -> Tensor:
        target = label[batch, None].expand_as(logits)
        return binary_cross_entropy_with_logits(logits, target, weight[batch, None], reduction="none")

    parameters = list(network.parameters())
    optimiser = torch.optim.AdamW(parameters, RATE, fused=True)
    sparsity = SPARSITY / max(min(float(label.sum()), float((1 - label).sum())), 1) ** 0.5
    best, least, waited = [each.detach().clone() for each in parameters], torch.full((MEMBERS,), torch.inf), 0
    for _ in range(ROUNDS):
        for batch in Pace(BATCH, 1, max(len(places) // BATCH, ROUND_STEPS)).batches(len(places)):
            whole, alone = samples.run(network.train(), places[batch])
            loss = ((losses(whole, batch) + losses(alone, batch) / 2) * ~left_out[batch]).mean(0).sum()
            optimiser.zero_grad()
            (loss + sparsity * (network.enter.weight.square().sum(2) + 1e-6).sqrt().sum()).backward()
            optimiser.step()
        found = (losses(samples.logits(network, places), slice(None)) * left_out).sum(0)
        better, least = found < least, found.minimum(least)
        for kept, each in zip(best, parameters, strict=True):
            kept[better] = each.detach()[better]
        if (waited := 0 if better.any() else waited + 1) == PATIENCE:
            break
    for kept, each in zip(best, parameters, strict=True):
        each.requires_grad_(False).copy_(kept)


def _calibration(logits: np.ndarray, label: np.ndarray, weight: np.ndarray) -> Tensor:
    """Platt scaling. Scores that do no better than chance all become the base rate, and are never turned round."""
    from sklearn.linear_model import LogisticRegression  # slow to import, and only labels need it

    fitted = LogisticRegression().fit(logits, label, weight)
    if fitted.coef_.item() > 0:
        return torch.tensor([fitted.coef_.item(), fitted.intercept_.item()])
    return torch.tensor([0.0, np.log(weight @ label / (weight @ (1 - label)))], dtype=torch.float32)
