"""The commands that replay files through a model."""

from pathlib import Path
from typing import Annotated

import typer

from linkstream.cli.options import Config, Inputs, ModelFolder, output


def backfill(
    inputs: Inputs,
    model: ModelFolder,
    folder: Annotated[Path, output("DIR", "Gets one folder of Parquet files per topic.")],
    only: Annotated[
        list[str] | None,
        typer.Option(metavar="TOPIC", help="edge-probabilities, node-embeddings or link-scores. May be repeated."),
    ] = None,
    every: Annotated[str | None, typer.Option(metavar="30d", help="Also write node records this often.")] = None,
    config: Config = None,
) -> None:
    """Compute from files, with no broker, the records that a live run would publish."""
    from linkstream.encoders.model import Model
    from linkstream.offline.backfill import backfill, write_backfill
    from linkstream.schemas.events import in_order
    from linkstream.schemas.files import read_events
    from linkstream.schemas.records import FEATURE_TOPICS
    from linkstream.schemas.settings import load_settings
    from linkstream.schemas.times import parse_duration

    settings, loaded = load_settings(config), Model.load(model)
    topics = [topic.removeprefix(f"{settings.name}.") for topic in only or FEATURE_TOPICS]
    period = parse_duration(every) if every else None
    events = in_order(read_events(inputs, settings))
    for topic, rows in write_backfill(backfill(loaded, events, settings, topics, period), folder).items():
        print(f"{folder / topic}: {rows:,} records")


def score(
    inputs: Inputs,
    model: ModelFolder,
    at: Annotated[str, typer.Option(metavar="TIME", help="Only events before this time are used.")],
    pairs: Annotated[Path, typer.Option(metavar="FILE", help="Rows of relation, src and dst.")],
    target: Annotated[Path, output("FILE", "Parquet, CSV or JSON Lines, by its ending.")],
    config: Config = None,
) -> None:
    """Give any pairs their graph-aware probability of an event within the horizon."""
    from linkstream.encoders.model import Model
    from linkstream.offline.outputs import table_writer
    from linkstream.offline.score import PAIR, score
    from linkstream.schemas.events import in_order
    from linkstream.schemas.files import read_events, read_table
    from linkstream.schemas.settings import load_settings
    from linkstream.schemas.times import parse_time

    settings, loaded, time, write = load_settings(config), Model.load(model), parse_time(at), table_writer(target)
    asked = read_table(pairs, text=PAIR)
    write(score(loaded, in_order(read_events(inputs, settings)), asked, time, settings.refresh.device))
    print(f"{target}: {len(asked):,} pairs")
