"""The command that fits a model."""

from pathlib import Path
from typing import Annotated

import typer

from linkstream.cli.options import Config, Inputs, LabelFile, LabelHorizon, Seed, output
from linkstream.schemas.errors import LinkstreamError


def train(
    inputs: Inputs,
    folder: Annotated[Path, output("MODEL", "The model's folder. An earlier model there is replaced.")],
    horizon: Annotated[str, typer.Option(metavar="DURATION", help="How far ahead probabilities look.")] = "90d",
    until: Annotated[str | None, typer.Option(metavar="TIME", help="Read only the events before this time.")] = None,
    label_file: LabelFile = None,
    label_horizon: LabelHorizon = None,
    seed: Seed = 0,
    config: Config = None,
) -> None:
    """Fit and calibrate a model on a history of events."""
    from linkstream.offline.outputs import staged
    from linkstream.schemas.files import read_in_order
    from linkstream.schemas.labels import Labels
    from linkstream.schemas.settings import load_settings
    from linkstream.schemas.times import format_time, parse_duration, parse_time

    settings, length, end = load_settings(config), parse_duration(horizon), parse_time(until) if until else None
    _check_replaceable(folder)
    labels = Labels.given(label_file, label_horizon, length)
    events = read_in_order(inputs, settings)

    from linkstream.training.report import describe
    from linkstream.training.score_stage import train_with_labels

    model = train_with_labels(events, settings, length, end, seed, labels)
    _check_replaceable(folder)
    with staged(folder.resolve()) as draft:
        model.save(draft)
    print(*describe(model.report), sep="\n")
    trained_until = format_time(model.spec.trained_until)
    print(f"{folder}: model {model.fingerprint}, with a horizon of {horizon}, trained until {trained_until}")


def _check_replaceable(folder: Path) -> None:
    from linkstream.encoders.model import DESCRIPTION, WEIGHTS

    if not folder.exists():
        return
    if not folder.is_dir() or {path.name for path in folder.iterdir()} not in (set(), {DESCRIPTION, WEIGHTS}):
        raise LinkstreamError(
            f"expected {folder} to be new, empty or a model's folder, and it holds something else. Choose another -o"
        )
