"""The command that makes training rows for a downstream model."""

from pathlib import Path
from typing import Annotated

import typer

from linkstream.cli.options import Config, Inputs, ModelFolder, output


def features(
    inputs: Inputs,
    model: ModelFolder,
    rows: Annotated[Path, typer.Option(metavar="FILE", help="Rows of node and ts, or of relation, src, dst and ts.")],
    target: Annotated[Path, output("FILE", "Parquet, CSV or JSON Lines, by its ending.")],
    in_sample: Annotated[
        bool, typer.Option("--in-sample", help="Accept rows from the period that the model was trained on.")
    ] = False,
    config: Config = None,
) -> None:
    """Add to each row the features that the live topics held at its time, as flat columns."""
    from linkstream.cli.reading import model_and_events
    from linkstream.offline.features import IDS, features
    from linkstream.offline.outputs import table_writer
    from linkstream.schemas.settings import load_settings
    from linkstream.schemas.tables import read_table

    settings, write = load_settings(config), table_writer(target)
    asked = read_table(rows, text=IDS)
    found = features(*model_and_events(model, inputs, settings), asked, settings, in_sample)
    write(found)
    unknown = found.select("^(src_|dst_)?as_of$").null_count().sum_horizontal().item()
    print(
        f"{target}: {len(found):,} rows with {found.width - asked.width} new columns; {unknown:,} nodes had no record"
    )
