"""One function per offline command.

`events` maps each relation to a frame or a path. `model` is a `Model` or its folder. `settings` is a `Settings` or
its file, by default `linkstream.toml` if there is one. A result is in pandas when its input was.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from linkstream.api.frames import (
    Events,
    Frame,
    ModelSource,
    Time,
    as_model,
    as_time,
    extended,
    label_source,
    like,
    ordered_events,
)
from linkstream.encoders.model import Model
from linkstream.engine.attributes import check_given
from linkstream.offline import backfill as backfilling
from linkstream.offline import explain as explaining
from linkstream.offline import simulator
from linkstream.offline.features import IDS
from linkstream.offline.features import features as add_features
from linkstream.offline.groups import recurring_groups
from linkstream.offline.score import PAIR
from linkstream.offline.score import score as add_scores
from linkstream.offline.similar import similar as find_similar
from linkstream.offline.timeline import Timeline
from linkstream.schemas.flat import DEFAULT_TYPE
from linkstream.schemas.labels import Labels
from linkstream.schemas.records import FEATURE_TOPICS
from linkstream.schemas.settings import Settings, SettingsSource, as_settings
from linkstream.schemas.times import parse_duration, parse_time
from linkstream.training.score_stage import train_with_labels


def simulate(events: int = 200_000, accounts: int = 2_000, days: int = 365, seed: int = 0) -> simulator.Bank:
    """A simulated bank as Polars frames, with the truth about what was planted in it."""
    return simulator.simulate(events, accounts, days, seed)


def train(
    events: Events,
    *,
    horizon: str = "90d",
    until: Time | None = None,
    labels: Frame | str | Path | None = None,
    label_horizon: str | None = None,
    seed: int = 0,
    settings: SettingsSource = None,
) -> Model:
    """Fit and calibrate a model on the events before `until`. Keep it with `model.save(Path("model"))`.

    `labels` of `node, ts, label` add a node score. Each is taken to be known `label_horizon` after its `ts`.
    """
    config = as_settings(settings)
    given = Labels.given(label_source(labels), label_horizon, length := parse_duration(horizon))
    return train_with_labels(ordered_events(events, config), config, length, as_time(until), seed, given)


def backfill(
    model: ModelSource,
    events: Events,
    *,
    only: str | Sequence[str] = FEATURE_TOPICS,
    every: str | None = None,
    settings: SettingsSource = None,
) -> dict[str, Frame]:
    """The records that a live run would publish, by topic suffix."""
    loaded, ordered, config = _inputs(model, events, settings)
    topics, parts = [only] if isinstance(only, str) else only, dict[str, list[pl.DataFrame]]()
    period = parse_duration(every) if every else None
    for topic, records in backfilling.backfill(loaded, Timeline([ordered]), config, topics, period):
        parts.setdefault(topic, []).append(records)
    return {topic: like(events, pl.concat(frames)) for topic, frames in parts.items()}


def score(model: ModelSource, events: Events, pairs: Frame, *, at: Time, settings: SettingsSource = None) -> Frame:
    """`pairs` of `relation, src, dst` with their graph-aware `probability`, from the events before `at`."""
    loaded, ordered, config = _inputs(model, events, settings)
    return extended(
        pairs, PAIR, lambda asked: add_scores(loaded, ordered, asked, parse_time(at), config.refresh.device)
    )


def features(
    model: ModelSource, events: Events, rows: Frame, *, in_sample: bool = False, settings: SettingsSource = None
) -> Frame:
    """`rows` of `node, ts` or of `relation, src, dst, ts`, with the features that the live topics held at each `ts`."""
    loaded, ordered, config = _inputs(model, events, settings)
    return extended(rows, IDS, lambda asked: add_features(loaded, ordered, asked, config, in_sample))


def groups(
    events: Events, *, within: str = "30m", min_meetings: int = 4, max_size: int = 12, settings: SettingsSource = None
) -> Frame:
    """Small sets of accounts that keep transacting together, with their rhythm and next date."""
    config = as_settings(settings)
    limits = {"within": parse_duration(within), "min_meetings": min_meetings, "max_size": max_size}
    return like(events, recurring_groups(ordered_events(events, config), config, **limits))


def similar(
    model: ModelSource,
    events: Events,
    nodes: str | Sequence[str] | None = None,
    *,
    type: str = DEFAULT_TYPE,
    top: int = 10,
    at: Time | None = None,
    settings: SettingsSource = None,
) -> Frame:
    """The `top` nodes most like each of `nodes`, by default like every node of the type."""
    loaded, ordered, config = _inputs(model, events, settings)
    ids = None if nodes is None else [nodes] if isinstance(nodes, str) else list(map(str, nodes))
    return like(events, find_similar(loaded, ordered, ids, type, top, as_time(at), config.refresh.device))


def explain(
    model: ModelSource,
    events: Events,
    node: str,
    other: str | None = None,
    *,
    relation: str | None = None,
    at: Time | None = None,
    settings: SettingsSource = None,
) -> explaining.Explanation:
    """Which neighbours shape a node's embedding, or a pair's probability. A notebook shows the result's picture."""
    loaded, ordered, _ = _inputs(model, events, settings)
    found = explaining.explain(loaded, ordered, str(node), None if other is None else str(other), relation, as_time(at))
    return replace(found, table=like(events, found.table))


def _inputs(model: ModelSource, events: Events, settings: SettingsSource) -> tuple[Model, pl.DataFrame, Settings]:
    loaded, config = as_model(model), as_settings(settings)
    ordered = ordered_events(events, config)
    check_given(loaded.spec, events)
    return loaded, ordered, config
