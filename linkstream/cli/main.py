"""The `linkstream` command."""

import sys

import typer

from linkstream.cli import broker, features, groups, init, live, offline, simulate, train
from linkstream.schemas.errors import LinkstreamError

app = typer.Typer(
    help="Real-time graph features from payment streams.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.callback()(lambda: None)
app.command()(init.init)
app.command()(broker.broker)
app.command()(simulate.simulate)
app.command()(train.train)
app.command()(live.run)
app.command()(live.publish)
app.command()(live.tail)
app.command()(offline.backfill)
app.command()(offline.score)
app.command()(features.features)
app.command()(groups.groups)


def main() -> None:
    try:
        app()
    except (LinkstreamError, OSError) as error:
        sys.exit(f"error: {error}")
