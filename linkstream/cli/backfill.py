from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from linkstream.cli.history import FromTopics, Since, Until, check_sources, parse_period, with_topics
from linkstream.cli.options import Config, ModelFolder, OptionalInputs, output
from linkstream.cli.talking import talk
from linkstream.schemas.errors import LinkstreamError


def backfill(
    model: ModelFolder,
    inputs: OptionalInputs = None,
    folder: Annotated[Path | None, output("DIR", "Gets one folder of Parquet files per topic.")] = None,
    only: Annotated[
        list[str] | None,
        typer.Option(metavar="TOPIC", help="edge-probabilities, node-embeddings or link-scores. May be repeated."),
    ] = None,
    every: Annotated[str | None, typer.Option(metavar="30d", help="Also write node records this often.")] = None,
    since: Since = None,
    until: Until = None,
    from_topics: FromTopics = False,
    forgets: Annotated[
        bool, typer.Option("--forgets", help="Honour `forget`. Implied wherever Kafka is used.")
    ] = False,
    load: Annotated[bool, typer.Option("--load", help="Put the state into Kafka, for `run` to go on from.")] = False,
    publish: Annotated[bool, typer.Option("--publish", help="Load, and publish every edge record too.")] = False,
    config: Config = None,
) -> None:
    """Compute from history the records that a live run would publish. If interrupted, run it again to go on."""
    load |= publish
    check_sources(inputs, from_topics)
    if not (folder or load):
        raise LinkstreamError("expected -o DIR, --load or --publish")

    import polars as pl

    from linkstream.encoders.model import Model
    from linkstream.engine.attributes import check_given
    from linkstream.offline.backfill import write_backfill
    from linkstream.offline.replay import checked
    from linkstream.offline.timeline import Timeline
    from linkstream.schemas.events import EVENT, bears_on
    from linkstream.schemas.files import event_pieces
    from linkstream.schemas.forgets import reached
    from linkstream.schemas.records import EDGE_PROBABILITIES, FEATURE_TOPICS
    from linkstream.schemas.settings import load_settings
    from linkstream.schemas.times import format_time, parse_duration

    settings, loaded = load_settings(config), Model.load(model)
    topics = [topic.removeprefix(f"{settings.name}.") for topic in only or FEATURE_TOPICS]
    if not from_topics and (load or topics != [EDGE_PROBABILITIES]):
        check_given(loaded.spec, inputs or [])
    period = parse_duration(every) if every else None
    start, end = parse_period(since, until)
    in_range = bears_on(start, end)
    pieces: Iterable[pl.DataFrame] = (piece.filter(in_range) for piece in event_pieces(inputs or [], settings))
    if from_topics or forgets or load:
        files = pl.concat([EVENT.to_frame(), *pieces])
        pieces = [reached(with_topics(settings, files, loaded.spec.inputs if from_topics else [], in_range))]
    # Beside the output, as the system's temporary folder may be small, or in memory.
    scratch = next(each for each in (folder, *folder.absolute().parents) if each.is_dir()) if folder else None
    events = Timeline((checked(loaded.spec, piece) for piece in pieces), scratch)
    if folder:
        written = write_backfill(loaded, events, settings, topics, period, folder)
        for topic, (rows, in_sample) in written.items():
            print(f"{folder / topic}: {rows:,} records, {in_sample:,} of them in_sample")
        if any(in_sample for _, in_sample in written.values()):
            print("The model was trained on the period of those: fit and judge your own models on the others.")
    if load:
        from linkstream.offline.progress import with_progress
        from linkstream.streams import loading

        times = range(start, events.end)
        done = talk(settings, loading.load(settings, loaded, files, times, publish, with_progress))
        print(f"{settings.name}: loaded up to {format_time(done.until)}. `linkstream run` goes on from there.")
