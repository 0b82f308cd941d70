"""Trains a model on one side of a split, and measures it beside the baselines on the other."""

from collections.abc import Collection
from typing import Any

import numpy as np
import polars as pl

from linkstream.encoders.model import Model
from linkstream.evaluation import splits, static
from linkstream.evaluation.boosting import boosted
from linkstream.evaluation.counters import pair_counters
from linkstream.evaluation.heuristics import STRUCTURAL, recency, untrained
from linkstream.evaluation.per_event import EventQuestion
from linkstream.evaluation.results import EDGE_GRU, LIGHTGBM, MODEL, NODE_GRUS, RECENCY, Answers, summarise
from linkstream.evaluation.served import edge_gru, horizon_of, node_grus, served, served_events
from linkstream.evaluation.splits import EDGE_SAMPLING, OUT_OF_TIME, Method, Sizes, Split
from linkstream.evaluation.views import View
from linkstream.offline.progress import with_progress
from linkstream.offline.replay import check_relations
from linkstream.schemas.errors import LinkstreamError
from linkstream.schemas.events import EVENT, check_some, without_attributes
from linkstream.schemas.settings import Settings
from linkstream.schemas.times import format_duration, format_time
from linkstream.training.train import train

DEFAULT_SIZES = Sizes()


def evaluate(
    events: pl.DataFrame,
    settings: Settings,
    protocol: str = OUT_OF_TIME,
    horizon: int | None = None,
    cutoff: int | None = None,
    model: Model | None = None,
    without: Collection[str] = (),
    seed: int = 0,
    sizes: Sizes = DEFAULT_SIZES,
) -> dict[str, Any]:
    """The content of `metrics.json`, from events that are `in_order`.

    A given `model` is judged instead of a new one. Each relation in `without` adds a model trained without it.
    """
    _check_request(without_attributes(events), protocol, cutoff, model, without)
    whole = View.of(events, settings)
    horizon, cutoff = horizon_of(model, horizon), _cutoff_for(model, cutoff) if model else cutoff
    if protocol == OUT_OF_TIME:
        cutoff = splits.default_cutoff(whole, horizon) if cutoff is None else cutoff
        split = splits.out_of_time(whole, cutoff, horizon, sizes, seed)
    else:
        split = splits.edge_sampling(whole, whole.relations, sizes, seed)
    models = _models(split, settings, horizon, model, without)
    methods = {name: served(each, settings.refresh.device) for name, each in models.items()}
    answers = [_answers(split, methods | baselines(models[MODEL]))]
    if cutoff is not None:
        rare = splits.at_base_rate(whole, split.test.view, horizon, sizes, seed)
        answers.append(Answers(rare.pairs, {name: fit(split)(rare.view, rare.asked) for name, fit in methods.items()}))
        answers.append(_event_answers(EventQuestion(whole, cutoff, horizon, sizes.pairs, seed), models, cutoff))
    terms = {"cutoff": cutoff and format_time(cutoff), "horizon": format_duration(horizon)}
    return _header(protocol, False, models, sizes, seed) | terms | summarise(answers, models, sizes.resamples, seed)


def evaluate_static(
    edges: dict[str, pl.DataFrame],
    nodes: pl.DataFrame | None,
    settings: Settings,
    seed: int = 0,
    sizes: Sizes = DEFAULT_SIZES,
) -> dict[str, Any]:
    """Edge sampling on each relation's rows of `src` and `dst`. `nodes` has `node` and any columns of attributes."""
    if not edges:
        raise LinkstreamError("the inputs hold no edges")
    events, settings = static.static_events(edges, nodes, settings, seed)
    split = splits.edge_sampling(View.of(events, settings), sorted(edges), sizes, seed)
    models = _models(split, settings, static.HORIZON, None, ())
    methods = {MODEL: served(models[MODEL], settings.refresh.device)} | baselines(models[MODEL])
    timeless = {name: method for name, method in methods.items() if name not in (RECENCY, NODE_GRUS, EDGE_GRU)}
    summary = summarise([_answers(split, timeless)], models, sizes.resamples, seed)
    return _header(EDGE_SAMPLING, True, models, sizes, seed) | {"cutoff": None, "horizon": None} | summary


def baselines(model: Model) -> dict[str, Method]:
    parts = {EDGE_GRU: edge_gru(model), NODE_GRUS: node_grus(model)}
    heuristics = {name: untrained(heuristic) for name, heuristic in (STRUCTURAL | {RECENCY: recency}).items()}
    return {LIGHTGBM: boosted(pair_counters)} | parts | heuristics


def train_for(split: Split, settings: Settings, horizon: int, without: str | None = None) -> Model:
    """A model with the default settings, from nothing but what the split shows."""
    events = split.test.view.events.filter(pl.col("relation").ne_missing(without)).select(EVENT.names())
    return train(split.test.view.with_attributes(events), settings, horizon, seed=split.seed)


def _check_request(
    events: pl.DataFrame, protocol: str, cutoff: int | None, model: Model | None, without: Collection[str]
) -> None:
    if protocol not in (OUT_OF_TIME, EDGE_SAMPLING):
        raise LinkstreamError(f"expected the protocol {OUT_OF_TIME} or {EDGE_SAMPLING}, got {protocol!r}")
    if protocol == EDGE_SAMPLING and (model or cutoff is not None):
        raise LinkstreamError(
            "edge sampling has no cutoff, and trains its own model without the hidden edges. "
            "Leave out --cutoff and --model"
        )
    check_some(events)
    given = sorted(events["relation"].unique())
    for name in without:
        if name not in given or len(given) < 2:
            raise LinkstreamError(
                f"expected --without to name one of several relations in the inputs, got {name!r}, "
                f"and they hold {', '.join(given)}"
            )


def _cutoff_for(model: Model, cutoff: int | None) -> int:
    spec = model.spec
    if cutoff is not None and cutoff < spec.trained_until:
        raise LinkstreamError(
            f"the model was trained until {format_time(spec.trained_until)}, so it has seen what follows the cutoff "
            f"{format_time(cutoff)}. Choose a later --cutoff, or leave out --model"
        )
    return spec.trained_until if cutoff is None else cutoff


def _models(
    split: Split, settings: Settings, horizon: int, given: Model | None, without: Collection[str]
) -> dict[str, Model]:
    if not split.test.pairs["label"].any():
        raise LinkstreamError(
            "there is nothing to find: no edge was hidden, or no pair of known nodes meets in the horizon after the "
            "cutoff. Give more events"
        )
    model = given or train_for(split, settings, horizon)
    check_relations(model.spec, split.test.view.events)
    return {MODEL: model} | {f"{MODEL} without {name}": train_for(split, settings, horizon, name) for name in without}


def _answers(split: Split, methods: dict[str, Method]) -> Answers:
    scores: dict[str, np.ndarray] = {}
    for name in with_progress(list(methods), "Scoring the methods"):
        scores[name] = methods[name](split)(split.test.view, split.test.asked)
    return Answers(split.test.pairs, scores)


def _event_answers(question: EventQuestion, models: dict[str, Model], cutoff: int) -> Answers:
    scores = {name: served_events(model, question.events, cutoff)[question.rows] for name, model in models.items()}
    return Answers(question.pairs, scores | {LIGHTGBM: question.boosted(), RECENCY: question.recency()})


def _header(protocol: str, is_static: bool, models: dict[str, Model], sizes: Sizes, seed: int) -> dict[str, Any]:
    return {
        "protocol": protocol,
        "static": is_static,
        "model": models[MODEL].fingerprint,
        "seed": seed,
        "rivals": sizes.rivals,
        "resamples": sizes.resamples,
    }
