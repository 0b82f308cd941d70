from pathlib import Path
from typing import Annotated

import typer

from linkstream.cli.options import Config, Inputs, output
from linkstream.schemas.errors import LinkstreamError
from linkstream.schemas.times import parse_duration


def groups(
    inputs: Inputs,
    file: Annotated[Path, output("FILE", "The Parquet file to write, with one row per group.")],
    within: Annotated[str, typer.Option(metavar="DURATION", help="How far apart members' payments may be.")] = "30m",
    min_meetings: Annotated[int, typer.Option(min=3, help="Leave out groups that met less often.")] = 4,
    max_size: Annotated[int, typer.Option(min=3, help="Leave out larger groups.")] = 12,
    config: Config = None,
) -> None:
    """Find small sets of accounts that keep transacting together, with their rhythm and next date."""
    from linkstream.offline.groups import recurring_groups
    from linkstream.offline.outputs import staged
    from linkstream.schemas.files import read_events
    from linkstream.schemas.settings import load_settings

    if file.suffix != ".parquet":
        raise LinkstreamError(f"expected an output file that ends in .parquet, got {file}")
    settings, milliseconds = load_settings(config), parse_duration(within)
    events = read_events(inputs, settings)
    found = recurring_groups(events, settings, within=milliseconds, min_meetings=min_meetings, max_size=max_size)
    with staged(file) as draft:
        found.write_parquet(draft)
    print(f"Wrote {len(found):,} recurring groups, from {len(events):,} events, to {file}")
