"""The commands that look after a deployment's state."""

from typing import Annotated

import typer

from linkstream.cli.options import Config, ModelFolder, OptionalInputs
from linkstream.cli.talking import talk
from linkstream.schemas.errors import LinkstreamError


def status(as_json: Annotated[bool, typer.Option("--json")] = False, config: Config = None) -> None:
    """Show each shard's owner, lag, watermark, late events and state size, and the last dead letter and refresh."""
    import json

    from linkstream.cli.tables import print_table
    from linkstream.schemas.settings import load_settings
    from linkstream.streams.status import status

    settings = load_settings(config)
    tables = talk(settings, status(settings))
    if as_json:
        print(json.dumps(tables))
        return
    for name, rows in tables.items():
        if rows:
            print_table(list(rows[0]), [list(row.values()) for row in rows])
        print("" if rows else f"No {name.replace('_', ' ')} yet.")


def audit(model: ModelFolder, inputs: OptionalInputs = None, config: Config = None) -> None:
    """Compare the published records with a backfill of the same events.

    Give the files of any history that the input topics no longer hold. Fails on what late events do not explain.
    """

    import polars as pl

    from linkstream.cli.tables import print_table
    from linkstream.encoders.model import Model
    from linkstream.engine.schedule import Schedule
    from linkstream.offline.audit import audit
    from linkstream.offline.replay import Replay
    from linkstream.schemas.events import EVENT, merged
    from linkstream.schemas.files import read_events
    from linkstream.schemas.settings import load_settings
    from linkstream.streams.history import published

    settings, loaded = load_settings(config), Model.load(model)
    files = read_events(inputs, settings) if inputs else EVENT.to_frame()
    found = talk(settings, published(settings, loaded))
    if not (found.is_whole or inputs):
        raise LinkstreamError("the state goes back further than the input topics. Give its files as RELATION=PATH")
    replay = Replay(loaded, merged(files, found.events.drop("settled")), settings.refresh.device)
    required = merged(files.filter(pl.col("ts") <= found.reached), found.events.filter("settled").drop("settled"))
    required = required.filter(pl.col("ts") >= found.edges_from)
    schedule = Schedule.of(settings)
    findings = audit(replay, schedule, found.edges, required, found.nodes, found.refreshed, found.late)
    print_table(
        ["topic", "checked", "pending", "missing", "extra", "differing", "explained by late events"],
        [(t, f.checked, f.pending, f.missing, f.extra, f.differing, f.explained) for t, f in findings.items()],
    )
    for topic, each in findings.items():
        for example in each.examples:
            print(f"{topic}: {example!a}")
    if not all(each.is_clean for each in findings.values()):
        raise typer.Exit(1)


def forget(
    nodes: Annotated[list[str], typer.Argument(metavar="NODE...")],
    node_type: Annotated[str, typer.Option("--type")] = "account",
    config: Config = None,
) -> None:
    """Remove nodes and their edges from the state and the compacted topics, for good."""

    from linkstream.schemas.settings import load_settings
    from linkstream.schemas.times import format_time
    from linkstream.streams.forgetting import forget

    settings = load_settings(config)
    ts = talk(settings, forget(settings, node_type, nodes))
    boundary = ts - ts % settings.refresh.every + settings.refresh.every
    print(f"Forgotten as of {format_time(ts)}. The node topics follow once the events reach {format_time(boundary)}.")
