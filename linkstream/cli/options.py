"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

Config = Annotated[
    Path | None, typer.Option("-c", "--config", metavar="FILE", help="Settings.", show_default="linkstream.toml")
]
_INPUT = "A CSV, JSON Lines or Parquet file, or a folder of them."
Inputs = Annotated[list[str], typer.Argument(metavar="RELATION=PATH...", help=_INPUT)]
OptionalInputs = Annotated[list[str] | None, typer.Argument(metavar="[RELATION=PATH]...", help=_INPUT)]
ModelFolder = Annotated[Path, typer.Option("-m", "--model", metavar="MODEL", help="The folder that `train` wrote.")]
LabelFile = Annotated[
    Path | None, typer.Option("--labels", metavar="FILE", help="Rows of node, ts and label, for a node score.")
]
LabelHorizon = Annotated[
    str | None,
    typer.Option(
        metavar="DURATION", help="How long after its ts a label is known.", show_default="--horizon, or 90d if more"
    ),
]
Seed = Annotated[int, typer.Option(min=0, help="The same seed repeats the result.")]


def output(metavar: str, text: str) -> typer.models.OptionInfo:
    return typer.Option("-o", "--output", metavar=metavar, help=text)
