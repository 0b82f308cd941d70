from typing import Annotated

import typer

from linkstream.cli.options import Config


def demo(
    events: Annotated[int, typer.Option(min=10_000, help="How many events to simulate.")] = 150_000,
    config: Config = None,
) -> None:
    """Simulate a bank, train, and stream it through Kafka with a live view. It uses none of your settings."""
    import os
    import signal
    import tempfile
    from pathlib import Path

    for name in [name for name in os.environ if name.upper().startswith("LINKSTREAM_")]:
        del os.environ[name]  # they may name a real cluster
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    from linkstream.cli.demo_run import run_demo

    with tempfile.TemporaryDirectory(prefix="linkstream-demo-") as folder:
        run_demo(Path(folder), events)
