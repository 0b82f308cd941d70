"""The commands that feed, run and watch the Kafka pipeline."""

import os
from enum import StrEnum
from typing import Annotated

import typer

from linkstream.cli.options import Config, Inputs, ModelFolder
from linkstream.cli.talking import talk


class Role(StrEnum):
    ALL = "all"
    STREAM = "stream"
    REFRESH = "refresh"


def run(
    model: ModelFolder,
    role: Annotated[Role, typer.Option(help="stream routes and updates; refresh embeds and links.")] = Role.ALL,
    config: Config = None,
) -> None:
    """Start a worker. It creates missing topics and reads a new input from its start. Start more to scale."""
    os.environ.setdefault("POLARS_MAX_THREADS", "1")  # workers scale as processes
    from linkstream.schemas.settings import load_settings
    from linkstream.streams import service

    roles = [Role.STREAM, Role.REFRESH] if role is Role.ALL else [role]
    service.run(load_settings(config), model, [each.value for each in roles])


def publish(inputs: Inputs, config: Config = None) -> None:
    """Send files to the input topics in event order, creating the topics if they are missing."""

    from linkstream.offline.progress import with_progress
    from linkstream.schemas.events import ORDER
    from linkstream.schemas.files import read_events
    from linkstream.schemas.settings import load_settings
    from linkstream.streams.publish import EVENTS_PER_COMMIT, publish

    settings = load_settings(config)
    events = read_events(inputs, settings).sort(ORDER)
    chunks = with_progress(list(events.iter_slices(EVENTS_PER_COMMIT)), "Publishing")
    talk(settings, publish(settings, events["relation"].unique().to_list(), chunks))
    for relation, count in events["relation"].value_counts().sort("relation").iter_rows():
        print(f"{settings.input_topic(relation)}: {count:,} events")


def tail(
    topic: Annotated[
        str, typer.Argument(help="edge-probabilities, node-embeddings, link-scores or dead-letters.")
    ] = "edge-probabilities",
    from_start: Annotated[bool, typer.Option("--from-start", help="Begin with the oldest record.")] = False,
    count: Annotated[int | None, typer.Option("-n", "--count", min=0, help="Stop after this many.")] = None,
    config: Config = None,
) -> None:
    """Print a topic's committed records as JSON lines, as they arrive."""
    import json
    from itertools import islice

    from linkstream.schemas.settings import load_settings
    from linkstream.streams.tail import follow

    for record in islice(follow(load_settings(config), topic, from_start), count):
        print(record.value.decode() if record.value else json.dumps({"tombstone": record.key.decode()}), flush=True)
