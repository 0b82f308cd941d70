"""The `linkstream` command."""

import sys

import typer

from linkstream.cli import (
    backfill,
    broker,
    demo,
    evaluate,
    feast,
    features,
    groups,
    init,
    investigate,
    live,
    operate,
    schemas,
    score,
    simulate,
    train,
)
from linkstream.cli.allocators import keep_freed_memory
from linkstream.schemas.errors import LinkstreamError

app = typer.Typer(
    help="Real-time graph features from payment streams.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.callback()(lambda: None)
app.command()(demo.demo)
app.command()(init.init)
app.command()(broker.broker)
app.command()(simulate.simulate)
app.command()(train.train)
app.command()(evaluate.evaluate)
app.command()(live.run)
app.command()(live.publish)
app.command()(live.tail)
app.command()(operate.status)
app.command()(operate.audit)
app.command()(operate.forget)
app.command()(backfill.backfill)
app.command()(score.score)
app.command()(features.features)
app.command()(groups.groups)
app.command()(schemas.schemas)
app.command()(investigate.similar)
app.command()(investigate.explain)
app.add_typer(feast.app, name="feast")


def main() -> None:
    keep_freed_memory()
    try:
        app()
    except (LinkstreamError, OSError) as error:
        sys.exit(f"error: {error}")
