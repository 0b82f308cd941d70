from pathlib import Path
from typing import Annotated

import typer

from linkstream.cli.options import Config, Inputs, ModelFolder, output


def score(
    inputs: Inputs,
    model: ModelFolder,
    at: Annotated[str, typer.Option(metavar="TIME", help="Only events before this time are used.")],
    pairs: Annotated[Path, typer.Option(metavar="FILE", help="Rows of relation, src and dst.")],
    target: Annotated[Path, output("FILE", "Parquet, CSV or JSON Lines, by its ending.")],
    config: Config = None,
) -> None:
    """Give any pairs their graph-aware probability of an event within the horizon."""
    from linkstream.cli.reading import model_and_events
    from linkstream.offline.outputs import table_writer
    from linkstream.offline.score import PAIR, score
    from linkstream.schemas.settings import load_settings
    from linkstream.schemas.tables import read_table
    from linkstream.schemas.times import parse_time

    settings, time, write = load_settings(config), parse_time(at), table_writer(target)
    asked = read_table(pairs, text=PAIR)
    write(score(*model_and_events(model, inputs, settings), asked, time, settings.refresh.device))
    print(f"{target}: {len(asked):,} pairs")
