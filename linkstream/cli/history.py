"""What `backfill` and `groups` share: events from a period of the files, of the input topics, or of both."""

from typing import TYPE_CHECKING, Annotated

import typer

from linkstream.cli.talking import talk
from linkstream.schemas.errors import LinkstreamError
from linkstream.schemas.times import parse_time

if TYPE_CHECKING:
    import polars as pl

    from linkstream.schemas.settings import Settings

Since = Annotated[str | None, typer.Option(metavar="TIME", help="Start from nothing at this time.")]
Until = Annotated[str | None, typer.Option(metavar="TIME", help="Use only the events before this time.")]
FromTopics = Annotated[bool, typer.Option("--from-topics", help="Also read the input topics.")]


def check_sources(inputs: list[str] | None, from_topics: bool) -> None:
    if not (inputs or from_topics):
        raise LinkstreamError("expected inputs as RELATION=PATH, or --from-topics")


def parse_period(since: str | None, until: str | None) -> tuple[int, int]:
    start, end = parse_time(since) if since else 0, parse_time(until) if until else 2**62
    if start >= end:
        raise LinkstreamError(f"expected --since to be before --until, got {since} and {until}")
    return start, end


def with_topics(settings: Settings, files: pl.DataFrame, relations: list[str], keep: pl.Expr) -> pl.DataFrame:
    """`files` in order, with the forgets and the events on those relations' topics that pass `keep`."""
    from linkstream.schemas.events import merged
    from linkstream.streams.history import topic_events

    events, invalid = talk(settings, topic_events(settings, relations, keep))
    if invalid:
        print(f"Left out {invalid:,} records that `run` would make dead letters.")
    return merged(files, events)
