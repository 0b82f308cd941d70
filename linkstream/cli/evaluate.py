"""The command that measures the model beside its baselines."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from linkstream.cli.options import Config, Inputs, LabelFile, LabelHorizon, Seed, output
from linkstream.schemas.errors import LinkstreamError
from linkstream.schemas.times import parse_duration, parse_time

if TYPE_CHECKING:
    import polars as pl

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
    labels = (label_file, label_horizon) if label_file or label_horizon else None
    if labels and (protocol or without or static or nodes):
        raise LinkstreamError("labels have their own protocol. Leave out --protocol, --without, --static and --nodes")
    if not (static or nodes):
        terms = parse_duration(horizon) if horizon else None, parse_time(cutoff) if cutoff else None
        events = _events(inputs, settings)

        from linkstream.encoders.model import Model
        from linkstream.evaluation.evaluate import evaluate
        from linkstream.evaluation.node_scores import evaluate_labels

        given = Model.load(model) if model else None
        if labels:
            evaluation = evaluate_labels(events, *labels, settings, *terms, given, seed)
        else:
            evaluation = evaluate(events, settings, protocol or "out-of-time", *terms, given, without or [], seed)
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


def _events(inputs: list[str], settings: Settings) -> pl.DataFrame:
    from linkstream.schemas.files import read_in_order

    try:
        return read_in_order(inputs, settings)
    except LinkstreamError as error:
        hint = ". For an edge list without times, add --static" if "a column 'ts'" in str(error) else ""
        raise LinkstreamError(f"{error}{hint}") from None


def _of_static_graph(inputs: list[str], nodes: Path | None, settings: Settings, seed: int) -> dict[str, Any]:
    import polars as pl

    from linkstream.schemas.files import split_input
    from linkstream.schemas.tables import read_table

    tables: dict[str, list[pl.DataFrame]] = {}
    for relation, path in (split_input(argument, settings) for argument in inputs):
        columns = settings.relation(relation).fields.names()
        tables.setdefault(relation, []).append(read_table(path, text=[columns["src"], columns["dst"]]))
    edges = {relation: pl.concat(parts, how="diagonal_relaxed") for relation, parts in tables.items()}
    attributes = read_table(nodes, text=["node", "type"]) if nodes else None

    from linkstream.evaluation.evaluate import evaluate_static

    return evaluate_static(edges, attributes, settings, seed)
