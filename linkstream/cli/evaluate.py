"""The command that measures the model beside its baselines."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from linkstream.cli.options import Config, Inputs, LabelFile, LabelHorizon, Seed, output
from linkstream.schemas.errors import LinkstreamError

if TYPE_CHECKING:
    from linkstream.schemas.settings import Settings


def evaluate(
    inputs: Inputs,
    folder: Annotated[Path, output("DIR", "Gets metrics.json and report.html.")],
    protocol: Annotated[
        str | None, typer.Option(metavar="NAME", help="out-of-time or edge-sampling.", show_default="out-of-time")
    ] = None,
    horizon: Annotated[
        str | None, typer.Option(metavar="DURATION", help="How far ahead probabilities look.", show_default="90d")
    ] = None,
    cutoff: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="Learn before this time.", show_default="4/3 horizons from the end"),
    ] = None,
    model: Annotated[
        Path | None, typer.Option("-m", "--model", metavar="MODEL", help="Judge this model instead of a new one.")
    ] = None,
    without: Annotated[
        list[str] | None, typer.Option(metavar="RELATION", help="Also train without this relation. May be repeated.")
    ] = None,
    static: Annotated[
        bool, typer.Option("--static", help="Edge sampling on lists of src and dst, with no times.")
    ] = False,
    nodes: Annotated[Path | None, typer.Option(metavar="FILE", help="Node attributes. Implies --static.")] = None,
    label_file: LabelFile = None,
    label_horizon: LabelHorizon = None,
    seed: Seed = 0,
    config: Config = None,
) -> None:
    """Measure the model beside the baselines, on events that none of them learnt from."""
    from linkstream.schemas.settings import load_settings

    settings = load_settings(config)
    if folder.exists() and not folder.is_dir():
        raise LinkstreamError(f"expected {folder} to be a folder, and it is a file. Choose another -o")
    if label_file or label_horizon:
        if protocol or without or static or nodes:
            raise LinkstreamError(
                "labels have their own protocol. Leave out --protocol, --without, --static and --nodes"
            )
        evaluation = _of_labels(inputs, settings, label_file, label_horizon, horizon, cutoff, model, seed)
    elif not (static or nodes):
        evaluation = _of_events(
            inputs, settings, protocol or "out-of-time", horizon, cutoff, model, without or [], seed
        )
    elif horizon or cutoff or model or without or protocol not in (None, "edge-sampling"):
        raise LinkstreamError(
            "a static graph has no times, and is judged by edge sampling. "
            "Leave out --protocol, --horizon, --cutoff, --model and --without"
        )
    else:
        evaluation = _of_static_graph(inputs, nodes, settings, seed)

    from linkstream.evaluation.report import REPORT, describe, write_report

    write_report(evaluation, folder)
    print(*describe(evaluation), folder / REPORT, sep="\n")


def _of_events(
    inputs: list[str],
    settings: "Settings",
    protocol: str,
    horizon: str | None,
    cutoff: str | None,
    model: Path | None,
    without: list[str],
    seed: int,
) -> dict[str, Any]:
    from linkstream.schemas.events import in_order
    from linkstream.schemas.files import read_events
    from linkstream.schemas.times import parse_duration, parse_time

    length, at = parse_duration(horizon) if horizon else None, parse_time(cutoff) if cutoff else None
    try:
        events = in_order(read_events(inputs, settings))
    except LinkstreamError as error:
        hint = ". For an edge list without times, add --static" if "a column 'ts'" in str(error) else ""
        raise LinkstreamError(f"{error}{hint}") from None

    from linkstream.encoders.model import Model
    from linkstream.evaluation.evaluate import evaluate

    return evaluate(events, settings, protocol, length, at, Model.load(model) if model else None, without, seed)


def _of_labels(
    inputs: list[str],
    settings: "Settings",
    label_file: Path | None,
    label_horizon: str | None,
    horizon: str | None,
    cutoff: str | None,
    model: Path | None,
    seed: int,
) -> dict[str, Any]:
    from linkstream.encoders.model import Model
    from linkstream.evaluation.node_scores import evaluate_labels
    from linkstream.schemas.events import in_order
    from linkstream.schemas.files import read_events
    from linkstream.schemas.times import parse_duration, parse_time

    length, at = parse_duration(horizon) if horizon else None, parse_time(cutoff) if cutoff else None
    events, given = in_order(read_events(inputs, settings)), Model.load(model) if model else None
    return evaluate_labels(events, label_file, label_horizon, settings, length, at, given, seed)


def _of_static_graph(inputs: list[str], nodes: Path | None, settings: "Settings", seed: int) -> dict[str, Any]:
    import polars as pl

    from linkstream.schemas.files import read_table, split_input

    tables: dict[str, list[pl.DataFrame]] = {}
    for relation, path in (split_input(argument, settings) for argument in inputs):
        columns = settings.relation(relation).fields.names()
        tables.setdefault(relation, []).append(read_table(path, text=[columns["src"], columns["dst"]]))
    edges = {relation: pl.concat(parts, how="diagonal_relaxed") for relation, parts in tables.items()}
    attributes = read_table(nodes, text=["node", "type"]) if nodes else None

    from linkstream.evaluation.evaluate import evaluate_static

    return evaluate_static(edges, attributes, settings, seed)
