"""Measures the node score beside its baselines, on labels that none of them learnt from."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from linkstream.encoders.model import Model
from linkstream.evaluation.metrics import measure
from linkstream.evaluation.node_methods import NODE_GRU, PLAIN_GCN, Cases, answers
from linkstream.evaluation.results import MODEL
from linkstream.evaluation.served import horizon_of
from linkstream.evaluation.splits import OUT_OF_TIME
from linkstream.offline.progress import with_progress
from linkstream.schemas.errors import LinkstreamError
from linkstream.schemas.events import check_some, without_attributes
from linkstream.schemas.labels import FEWEST, Labels, check_enough
from linkstream.schemas.settings import Settings
from linkstream.schemas.times import format_duration, format_time
from linkstream.training.score_samples import sampled
from linkstream.training.score_stage import node_folds, node_types
from linkstream.training.train import HORIZONS_NEEDED, repeatable, train

NODE_FOLDS, LABELS = "node-folds", "labels"
FOLDS, RESAMPLES = 4, 500
TESTED = 0.3  # the share of the labels that the default cutoff aims to leave after it
EACH_SIDE = 4 * FEWEST  # labels of each value that the default cutoff needs, both before and after it


def evaluate_labels(
    events: pl.DataFrame,
    source: pl.DataFrame | Path | None,
    label_horizon: str | None,
    settings: Settings,
    horizon: int | None = None,
    cutoff: int | None = None,
    model: Model | None = None,
    seed: int = 0,
    resamples: int = RESAMPLES,
) -> dict[str, Any]:
    """The content of `metrics.json`, from events that are `in_order`.

    No weight has seen an event from after the cutoff, and only labels from the cutoff on are tested.
    """
    horizon = horizon_of(model, horizon)
    if not (labels := Labels.given(source, label_horizon, horizon)):
        raise LinkstreamError("expected labels of node, ts and label")
    check_some(without_attributes(events))
    labels.check(model.spec.types if model else node_types(events, settings), None)
    protocol, cutoff = _plan(events, labels, horizon, cutoff, model)
    model = model or train(events, settings, horizon, cutoff, seed)
    rng = np.random.default_rng(seed)
    with repeatable(rng):
        cases = Cases.of(model, events, sampled(labels.rows, rng), cutoff)
        rows = cases.samples.rows
        splits = _splits(rows, protocol, cutoff, labels.horizon, rng)
        found = [answers(cases, *split, seed) for split in with_progress(splits, "Scoring the methods")]
    tested = rows[np.concatenate([asked for _, asked in splits])].with_columns(unit="node").with_row_index()
    scores = {name: np.concatenate([each[name] for each in found]).astype(float) for name in found[0]}
    return {
        "protocol": protocol,
        "static": False,
        "model": model.fingerprint,
        "seed": seed,
        "resamples": resamples,
        "cutoff": format_time(cutoff),
        "horizon": format_duration(model.spec.horizon),
        LABELS: {"given": len(labels.rows), "used": len(rows), "horizon": format_duration(labels.horizon)},
        "types": {
            kind: {LABELS: _result(part, scores, resamples, seed)}
            for (kind,), part in sorted(tested.partition_by("type", as_dict=True).items())
        },
    }


def _plan(
    events: pl.DataFrame, labels: Labels, horizon: int, cutoff: int | None, model: Model | None
) -> tuple[str, int]:
    """Out of time if some cutoff has enough labels on both sides. Else folds, from the first label that can be."""
    ts, label = labels.rows["ts"].to_numpy(), labels.rows["label"].to_numpy()
    times = without_attributes(events)["ts"].to_numpy()
    enough = min(np.searchsorted(times, times[0] + HORIZONS_NEEDED * horizon), len(times) - 1)
    earliest = model.spec.trained_until if model else int(times[enough]) + 1
    if model and cutoff is not None and cutoff < earliest:
        raise LinkstreamError(f"the model was trained until {format_time(earliest)}. Choose a later --cutoff")
    if cutoff is not None:
        return OUT_OF_TIME, cutoff
    which = f" from {format_time(earliest)} on, as the model learns from the events before that"
    check_enough(pl.Series(label[ts >= earliest]), which, "Give later labels, or train with a shorter --horizon")
    cutoffs = np.unique(ts[ts >= earliest])
    counts = np.r_[[[0, 0]], np.c_[~label, label].cumsum(axis=0)]
    first = np.searchsorted(ts, cutoffs)
    known = counts[np.searchsorted(ts, cutoffs - labels.horizon, "right")]
    usable = np.c_[known, counts[-1] - counts[first]].min(axis=1) >= EACH_SIDE
    if not usable.any():
        return NODE_FOLDS, int(cutoffs[0])
    return OUT_OF_TIME, int(cutoffs[usable][np.argmin(abs(1 - first[usable] / len(ts) - TESTED))])


def _splits(
    rows: pl.DataFrame, protocol: str, cutoff: int, horizon: int, rng: np.random.Generator
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Pairs of the samples to learn from and those to test."""
    ts = rows["ts"].to_numpy()
    if protocol == OUT_OF_TIME:
        masks, advice = [(ts + horizon <= cutoff, ts >= cutoff)], "Choose another --cutoff or --label-horizon"
    else:
        fold, advice = node_folds(rows, FOLDS, rng), "Give more labels"
        masks = [(fold != each, (fold == each) & (ts >= cutoff)) for each in range(FOLDS)]
    for learnt, _ in masks:
        check_enough(rows["label"].filter(learnt), " to learn from", advice)
    check_enough(rows["label"].filter(ts >= cutoff), f" to test from {format_time(cutoff)} on", advice)
    return [(np.flatnonzero(learnt), np.flatnonzero(asked)) for learnt, asked in masks if asked.any()]


def _result(rows: pl.DataFrame, scores: dict[str, np.ndarray], resamples: int, seed: int) -> dict[str, Any]:
    """A node's labels are resampled together."""
    label, own = rows["label"].to_numpy(), {name: score[rows["index"].to_numpy()] for name, score in scores.items()}
    mixed = label.any() and not label.all()
    return {
        "rows": len(rows),
        "positives": int(label.sum()),
        "base_rate": float(np.average(label, weights=rows["weight"].to_numpy())),
        "methods": measure(rows, own, (MODEL, PLAIN_GCN, NODE_GRU), False, resamples, seed) if mixed else {},
    }
