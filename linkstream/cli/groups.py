from pathlib import Path
from typing import Annotated

import typer

from linkstream.cli.history import FromTopics, Since, Until, check_sources, parse_period, with_topics
from linkstream.cli.options import Config, OptionalInputs, output
from linkstream.schemas.errors import LinkstreamError
from linkstream.schemas.times import parse_duration


def groups(
    file: Annotated[Path, output("FILE", "The Parquet file to write, with one row per group.")],
    inputs: OptionalInputs = None,
    within: Annotated[str, typer.Option(metavar="DURATION", help="How far apart members' payments may be.")] = "30m",
    min_meetings: Annotated[int, typer.Option(min=3, help="Leave out groups that met less often.")] = 4,
    max_size: Annotated[int, typer.Option(min=3, help="Leave out larger groups.")] = 12,
    since: Since = None,
    until: Until = None,
    from_topics: FromTopics = False,
    config: Config = None,
) -> None:
    """Find small sets of accounts that keep transacting together, with their rhythm and next date."""
    check_sources(inputs, from_topics)

    import polars as pl

    from linkstream.offline.groups import recurring_groups
    from linkstream.offline.outputs import staged
    from linkstream.schemas.events import EVENT, FORGET, bears_on
    from linkstream.schemas.files import read_events
    from linkstream.schemas.settings import load_settings

    if file.suffix != ".parquet":
        raise LinkstreamError(f"expected an output file that ends in .parquet, got {file}")
    settings, milliseconds = load_settings(config), parse_duration(within)
    in_range = bears_on(*parse_period(since, until))
    events = read_events(inputs, settings).filter(in_range) if inputs else EVENT.to_frame()
    if from_topics:  # a later forget counts too, so that no group names a node that is gone
        from linkstream.offline.forgotten import without_forgotten  # loads Numba, which files do not need

        keep = in_range | (pl.col("relation") == FORGET)
        events = without_forgotten(with_topics(settings, events, list(settings.relations), keep), settings)
    found = recurring_groups(events, settings, within=milliseconds, min_meetings=min_meetings, max_size=max_size)
    with staged(file) as draft:
        found.write_parquet(draft)
    print(f"Wrote {len(found):,} recurring groups, from {len(events):,} events, to {file}")
