"""The commands that put the features into Feast."""

from pathlib import Path
from typing import Annotated

import typer

from linkstream.cli.options import Config, output
from linkstream.schemas.errors import LinkstreamError

app = typer.Typer(help="Serve the features from the Feast feature store.", no_args_is_help=True, rich_markup_mode=None)


@app.command()
def define(
    backfill: Annotated[Path, typer.Argument(metavar="DIR", help="The folder that `backfill` wrote.")],
    repository: Annotated[Path, output("REPO", "A new or existing Feast repository.")],
    in_sample: Annotated[
        bool, typer.Option("--in-sample", help="Keep records from the period that the model was trained on.")
    ] = False,
    config: Config = None,
) -> None:
    """Write a feature view for each topic of a backfill, with the flat files that it reads."""
    from linkstream.offline.feast import write_repository
    from linkstream.schemas.settings import load_settings

    for view, rows in write_repository(backfill, repository, load_settings(config), in_sample).items():
        print(f"{view}: {rows:,} rows")
    print(f"Now run `feast apply` in {repository}")


@app.command()
def push(
    repository: Annotated[Path, typer.Argument(metavar="REPO", help="Where the views were defined and applied.")],
    once: Annotated[bool, typer.Option("--once", help="Stop after the records that the topics hold now.")] = False,
    config: Config = None,
) -> None:
    """Follow the topics into Feast's online store, from where the last push stopped."""
    from importlib.util import find_spec

    from linkstream.schemas.settings import load_settings

    if not find_spec("feast"):
        raise LinkstreamError("this needs Feast. Install it with `pip install feast`")
    from linkstream.streams.feast import push

    for view, rows in push(load_settings(config), repository, once):
        print(f"{view}: pushed {rows:,} rows", flush=True)
