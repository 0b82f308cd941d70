"""The model beside its baselines. Arguments are as in commands.py."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from linkstream.api.frames import (
    Events,
    Frame,
    ModelSource,
    Time,
    as_model,
    as_polars,
    as_time,
    label_source,
    ordered_events,
)
from linkstream.evaluation import evaluate as evaluating
from linkstream.evaluation.node_scores import evaluate_labels
from linkstream.evaluation.report import write_report
from linkstream.schemas.errors import LinkstreamError
from linkstream.schemas.settings import SettingsSource, as_settings
from linkstream.schemas.times import parse_duration


def evaluate(
    events: Events,
    *,
    protocol: str = "out-of-time",
    horizon: str | None = None,
    cutoff: Time | None = None,
    model: ModelSource | None = None,
    without: str | Sequence[str] = (),
    labels: Frame | str | Path | None = None,
    label_horizon: str | None = None,
    seed: int = 0,
    output: str | Path | None = None,
    settings: SettingsSource = None,
) -> dict[str, Any]:
    """The model beside the baselines, as in `metrics.json`. The folder `output` gets that file and `report.html`."""
    config, length = as_settings(settings), parse_duration(horizon) if horizon else None
    loaded, left_out = None if model is None else as_model(model), [without] if isinstance(without, str) else without
    ordered = ordered_events(events, config)
    if labels is not None or label_horizon:
        if left_out or protocol != "out-of-time":
            raise LinkstreamError("labels have their own protocol. Leave out `protocol` and `without`")
        source = label_source(labels)
        return _reported(
            evaluate_labels(ordered, source, label_horizon, config, length, as_time(cutoff), loaded, seed), output
        )
    return _reported(
        evaluating.evaluate(ordered, config, protocol, length, as_time(cutoff), loaded, left_out, seed), output
    )


def evaluate_static(
    edges: Mapping[str, Frame],
    nodes: Frame | None = None,
    *,
    seed: int = 0,
    output: str | Path | None = None,
    settings: SettingsSource = None,
) -> dict[str, Any]:
    """`evaluate` by edge sampling, on each relation's frame of `src, dst`. `nodes` has `node` and its attributes."""
    if not isinstance(edges, Mapping):
        raise LinkstreamError(
            f'expected edges by relation, such as {{"transfer": frame}}, got a {type(edges).__name__}'
        )
    tables = {relation: as_polars(frame) for relation, frame in edges.items()}
    attributes = None if nodes is None else as_polars(nodes)
    return _reported(evaluating.evaluate_static(tables, attributes, as_settings(settings), seed), output)


def _reported(evaluation: dict[str, Any], output: str | Path | None) -> dict[str, Any]:
    if output is not None:
        write_report(evaluation, Path(output))
    return evaluation
