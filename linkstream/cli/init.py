from pathlib import Path
from typing import Annotated

import typer

from linkstream.cli.options import Config
from linkstream.schemas.errors import LinkstreamError
from linkstream.schemas.times import clock


def init(
    files: Annotated[
        list[str], typer.Argument(metavar="[RELATION=]PATH...", help="Exports of transfers or card transactions.")
    ],
    encoding: Annotated[str | None, typer.Option(help="For text that is not UTF-8, such as cp1252.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace existing settings.")] = False,
    config: Config = None,
) -> None:
    """Look at your files, write the settings that read them, and try those settings."""

    from linkstream.schemas.proposal import TO_DO, name_relations, propose_settings
    from linkstream.schemas.settings import DEFAULT_FILE

    target = config or DEFAULT_FILE
    if target.exists() and not force:
        raise LinkstreamError(f"{target} already exists. Pass --force to replace it, or -c FILE to write another")
    relations = name_relations(files)
    target.write_text(proposed := propose_settings(relations, encoding, clock()), "utf-8")
    print(f"Wrote {target}. Check the columns that it proposes.")
    for number, line in enumerate(proposed.split("\n"), 1):
        if line.startswith(TO_DO):
            print(f"{target}, line {number}:{line.removeprefix(TO_DO)}")
    for name, paths in relations.items():
        for path in paths:
            print(_outcome(f"{name}={path}", target))


def _outcome(argument: str, config: Path) -> str:
    from linkstream.schemas.files import ASK_INIT, read_events
    from linkstream.schemas.settings import load_settings
    from linkstream.schemas.times import format_time

    try:
        times = read_events([argument], load_settings(config))["ts"].sort()
    except LinkstreamError as error:
        return f"{argument} does not load yet: {str(error).removesuffix(ASK_INIT)}"
    period = f" from {format_time(times[0])} to {format_time(times[-1])}" if len(times) else ""
    return f"{argument}: {len(times):,} events{period}"
