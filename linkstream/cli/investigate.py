"""The commands that look into particular nodes."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from linkstream.cli.options import Config, ModelFolder, output
from linkstream.cli.tables import print_table
from linkstream.schemas.errors import LinkstreamError
from linkstream.schemas.times import parse_time

if TYPE_CHECKING:
    import polars as pl

    from linkstream.schemas.settings import Settings

At = Annotated[str | None, typer.Option(metavar="TIME", help="Only events before this time are used.")]
Target = Annotated[Path | None, output("FILE", "Write the table as Parquet, CSV or JSON Lines instead of showing it.")]


def similar(
    words: Annotated[list[str], typer.Argument(metavar="[NODE]... RELATION=PATH...", help="Ids, then the events.")],
    model: ModelFolder,
    node_type: Annotated[str, typer.Option("--type", help="The type of the nodes.")] = "account",
    top: Annotated[int, typer.Option(help="How many to list for each node.")] = 10,
    at: At = None,
    target: Target = None,
    config: Config = None,
) -> None:
    """List the accounts most like given ones, or like every one, by counterparties, devices and embedding."""
    from linkstream.cli.reading import model_and_events
    from linkstream.offline.similar import similar
    from linkstream.schemas.settings import load_settings

    settings, time, write = load_settings(config), parse_time(at) if at else None, _writer(target)
    ids, inputs = _split(words, settings)
    if not (ids or target):
        raise LinkstreamError("expected some ids before the inputs, or -o FILE to compare every node")
    loaded, events = model_and_events(model, inputs, settings)
    found = similar(loaded, events, ids or None, node_type, top, time, settings.refresh.device)
    write(found)
    if target:
        print(f"{target}: {len(found):,} rows")


def explain(
    words: Annotated[
        list[str],
        typer.Argument(metavar="NODE [OTHER] RELATION=PATH...", help="An account's id or TYPE:ID, then the events."),
    ],
    model: ModelFolder,
    relation: Annotated[str | None, typer.Option(help="Of the pair, if several fit its types.")] = None,
    at: At = None,
    picture: Annotated[Path | None, typer.Option(metavar="FILE.svg", help="Also draw the neighbourhood.")] = None,
    target: Target = None,
    config: Config = None,
) -> None:
    """Show who influences a node and its likely hidden links, or the neighbours behind a pair's probability."""
    from linkstream.cli.reading import model_and_events
    from linkstream.offline.explain import explain
    from linkstream.offline.outputs import staged
    from linkstream.offline.picture import printable
    from linkstream.schemas.settings import load_settings

    settings, time, write = load_settings(config), parse_time(at) if at else None, _writer(target)
    nodes, inputs = _split(words, settings)
    if len(nodes) not in (1, 2):
        raise LinkstreamError(f"expected one or two nodes before the inputs, got {len(nodes)}")
    if picture and picture.suffix.lower() != ".svg":
        raise LinkstreamError(f"expected a picture file that ends in .svg, got {picture}")
    loaded, events = model_and_events(model, inputs, settings)
    found = explain(loaded, events, nodes[0], nodes[1] if nodes[1:] else None, relation, time)
    if picture:
        with staged(picture) as draft:
            draft.write_text(found.svg, "utf-8")
    print(printable(found.summary))
    write(found.table if target or nodes[1:] else found.table.drop("of"))


def _split(words: list[str], settings: Settings) -> tuple[list[str], list[str]]:
    """The ids and the inputs. An id may hold `=`, so the inputs start at the first word that names a relation."""
    for place, word in enumerate(words):
        if word.startswith(tuple(f"{name}=" for name in (*settings.relations, "attributes"))):
            return words[:place], words[place:]
    raise LinkstreamError(
        f"expected RELATION=PATH after the ids, with a relation among {', '.join(settings.relations)}"
    )


def _writer(target: Path | None) -> Callable[[pl.DataFrame], None]:
    from linkstream.offline.outputs import table_writer

    return table_writer(target) if target else lambda table: print_table(table.columns, table.rows())
