from pathlib import Path
from typing import Annotated

import typer

from linkstream.cli.options import Config


def broker(
    port: Annotated[int, typer.Option(min=1, max=65535)] = 9092,
    folder: Annotated[Path, typer.Option("--dir", metavar="DIR", help="Where Kafka keeps its data.")] = Path(
        "linkstream-broker"
    ),
    config: Config = None,
) -> None:
    """Run Apache Kafka on loopback, for development. Needs Java 25 and, the first time, Maven."""
    import os

    from linkstream.streams.broker import prepare

    command = prepare(port, folder)
    print(f"Starting Apache Kafka on 127.0.0.1:{port} with its data in {folder}. Stop it with Ctrl-C.", flush=True)
    os.execvp(command[0], command)
