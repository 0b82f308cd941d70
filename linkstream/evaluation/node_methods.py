"""The ways of scoring labelled nodes that `evaluate --labels` compares."""

import warnings
from typing import NamedTuple

import numpy as np
import polars as pl
import torch
from sklearn.exceptions import ConvergenceWarning
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import StandardScaler

from linkstream.encoders.model import Model
from linkstream.encoders.scorer import Heard
from linkstream.engine.scores import node_traits
from linkstream.evaluation.boosting import boost
from linkstream.evaluation.results import LIGHTGBM, MODEL
from linkstream.state.keys import node_key
from linkstream.training.score_samples import ScoreSamples, moments
from linkstream.training.score_stage import fit_scores

PLAIN_GCN, NODE_GRU, COMBINED = "Plain GCN", "Node GRU alone", "LightGBM on counters and linkstream"
NEAREST, NETWORK, PROPAGATION = "Nearest neighbours on counters", "Small network on counters", "Label propagation"
NEIGHBOURS = 50
STEPS, DAMPING = 10, 0.8  # of label propagation


class Cases(NamedTuple):
    """Labelled nodes, each as of its label's time."""

    model: Model
    samples: ScoreSamples
    counters: np.ndarray  # the record's, and what the score network reads besides the node GRU
    embeddings: np.ndarray
    slots: np.ndarray  # [samples]: the nodes' places in `graph`
    graph: torch.Tensor  # [2, edges]: the listed edges as of the first label that is tested

    @classmethod
    def of(cls, model: Model, events: pl.DataFrame, rows: pl.DataFrame, tested_from: int) -> Cases:
        parts, counters, embeddings, graph = [], [], [], np.zeros((2, 0), np.int64)
        is_before = True
        for refresh, nodes, part in moments(model, events, rows):
            snapshot, records = refresh.snapshot, refresh.embeddings(nodes)
            parts.append(ScoreSamples.of(snapshot, nodes, part))
            figures = np.nan_to_num(records["counters"].struct.unnest().cast(pl.Float64).to_numpy())
            counters.append(np.c_[np.arcsinh(figures), node_traits(snapshot, nodes)])
            embeddings.append(refresh.inference.embed(nodes))
            if is_before and part["ts"][-1] >= tested_from:
                edges, owner = snapshot.listed(np.arange(len(snapshot.nodes)))
                graph, is_before = np.stack([snapshot.other[edges], owner]), False
        samples = ScoreSamples.joined(parts)
        keys = samples.rows.select(node_key(pl.col("type"), pl.col("node"))).to_series()
        slots = snapshot.nodes.locate(keys)
        return cls(model, samples, np.vstack(counters), np.vstack(embeddings), slots, torch.from_numpy(graph))

    @property
    def labels(self) -> np.ndarray:
        return self.samples.rows["label"].to_numpy()


def answers(cases: Cases, learnt: np.ndarray, asked: np.ndarray, seed: int) -> dict[str, np.ndarray]:
    """Every method's scores for the samples `asked`, having learnt from those in `learnt`. Ours comes first."""
    samples, heard, label = cases.samples, cases.samples.heard, cases.labels[learnt]
    unseen, ours = _network(cases, samples, learnt, asked, seed)
    plain = samples._replace(heard=heard._replace(probability=torch.ones_like(heard.probability)))
    alone = samples._replace(heard=Heard(*(column[:0] for column in heard)))
    both = np.c_[cases.counters, cases.embeddings]
    published = cases.model.scorer()
    return {
        MODEL: published.probability(samples.logits(published, torch.from_numpy(asked))).numpy() if published else ours,
        PLAIN_GCN: _network(cases, plain, learnt, asked, seed)[1],
        NODE_GRU: _network(cases, alone, learnt, asked, seed)[1],
        COMBINED: boost(np.c_[both[learnt], unseen], label, seed)(np.c_[both[asked], ours]),
        LIGHTGBM: boost(cases.counters[learnt], label, seed)(cases.counters[asked]),
        **_on_scaled_counters(cases.counters[learnt], label, cases.counters[asked], seed),
        PROPAGATION: _propagated(cases, learnt, asked),
    }


def _network(
    cases: Cases, samples: ScoreSamples, learnt: np.ndarray, asked: np.ndarray, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """The held-out probabilities of `learnt`, and the probabilities of `asked`."""
    network, unseen = fit_scores(samples, learnt, len(cases.model.spec.relations), np.random.default_rng(seed))
    return unseen, network.probability(samples.logits(network, torch.from_numpy(asked))).numpy()


def _on_scaled_counters(learnt: np.ndarray, label: np.ndarray, asked: np.ndarray, seed: int) -> dict[str, np.ndarray]:
    scale = StandardScaler().fit(learnt).transform
    models = {
        NEAREST: KNeighborsClassifier(min(NEIGHBOURS, len(label) // 2)),
        NETWORK: MLPClassifier((32,), alpha=1.0, learning_rate_init=0.003, max_iter=40, random_state=seed % 2**32),
    }
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # few passes keep it from overfitting
        return {name: each.fit(scale(learnt), label).predict_proba(scale(asked))[:, 1] for name, each in models.items()}


def _propagated(cases: Cases, learnt: np.ndarray, asked: np.ndarray) -> np.ndarray:
    """The share of 1s among the labels that reach a node, or the base rate where none does."""
    from torch_geometric.nn import LabelPropagation  # after the model has imported it, which silences its warning

    label, seeds = cases.labels[learnt], np.zeros((max(cases.slots.max(), cases.graph.numpy().max(initial=0)) + 1, 2))
    np.add.at(seeds, (cases.slots[learnt], label.astype(int)), 1)
    spread = LabelPropagation(STEPS, DAMPING)(torch.from_numpy(seeds).float(), cases.graph, post_step=lambda same: same)
    reached = spread.numpy()[cases.slots[asked]]
    return (reached[:, 1] + 1e-6 * label.mean()) / (reached.sum(axis=1) + 1e-6)
