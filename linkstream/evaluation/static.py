"""Dresses a static graph as events, as the model reads nothing else.

Edges get times in a random order, so training learns to find later edges from earlier ones. Each attribute value
becomes a node, tied to its holders by a relation of its own, as a device is by logins.
"""

import numpy as np
import polars as pl

from linkstream.schemas.errors import LinkstreamError
from linkstream.schemas.events import EVENT, in_order
from linkstream.schemas.input_settings import Relation
from linkstream.schemas.rules import as_text
from linkstream.schemas.settings import Settings
from linkstream.schemas.tables import check_filled
from linkstream.schemas.times import DAY

START, SPAN, HORIZON = 10_957 * DAY, 100 * DAY, 10 * DAY  # from 2000-01-01
ATTRIBUTE = "attribute"
DISTINCT_NUMBERS, BANDS = 32, 10  # a column with more distinct numbers is cut into bands of equal size


def static_events(
    edges: dict[str, pl.DataFrame], nodes: pl.DataFrame | None, settings: Settings, seed: int
) -> tuple[pl.DataFrame, Settings]:
    """Events that are `in_order`, and settings that know the attributes' relations."""
    rng = np.random.default_rng([seed, 1])  # unrelated to the draws that hide edges
    parts = [_timed(rows, name, settings.relation(name), rng) for name, rows in sorted(edges.items())]
    relations = dict(settings.relations)
    if nodes is not None:
        members = pl.concat(
            part.select(type=pl.lit(getattr(relations[part["relation"][0]], end)), node=end)
            for part in parts
            for end in ("src", "dst")
        )
        for (kind,), held in _attributes(nodes, members).group_by("type"):
            name = f"{kind}_{ATTRIBUTE}"
            if name in edges:
                raise LinkstreamError(f"the relation {name!r} is needed for the attributes. Give yours another name")
            relations[name] = Relation(topic=name, src=kind, dst=ATTRIBUTE)
            parts.append(held.select(src="node", dst="value", ts=pl.lit(START, pl.Int64), relation=pl.lit(name)))
    events = pl.concat(parts).with_columns(id=None, amount=0.0, category=None).select(EVENT.names()).cast(EVENT)
    return in_order(events), settings.model_copy(update={"relations": relations})


def _timed(rows: pl.DataFrame, name: str, relation: Relation, rng: np.random.Generator) -> pl.DataFrame:
    src, dst = (_ids(rows, relation.fields.names()[end], f"the {name} edges") for end in ("src", "dst"))
    edges, swap = pl.DataFrame({"src": src, "dst": dst}), pl.col("src") > pl.col("dst")
    if one_sided := relation.src == relation.dst:
        edges = _swapped(edges.filter(pl.col("src") != pl.col("dst")), swap)
    edges = edges.unique().sort("src", "dst")
    if edges.is_empty():
        raise LinkstreamError(f"expected edges between different nodes in {name}, got none")
    if one_sided:  # a list's order of ends is often that of their ids, which is nothing to learn from
        edges = _swapped(edges, pl.lit(pl.Series(rng.random(len(edges)) < 0.5)))
    return edges.with_columns(ts=START + DAY + rng.integers(SPAN, size=len(edges)), relation=pl.lit(name))


def _swapped(edges: pl.DataFrame, swap: pl.Expr) -> pl.DataFrame:
    return edges.select(src=pl.when(swap).then("dst").otherwise("src"), dst=pl.when(swap).then("src").otherwise("dst"))


def _ids(table: pl.DataFrame, column: str, source: str) -> pl.Series:
    if column not in table.columns or table[column].dtype.is_nested():
        raise LinkstreamError(f"expected a column {column!r} of ids in {source}, got {', '.join(table.columns)}")
    ids = as_text(table[column])
    check_filled(ids.to_frame(column), [column], source)
    return ids


def _attributes(nodes: pl.DataFrame, members: pl.DataFrame) -> pl.DataFrame:
    """Rows of `type`, `node` and `value`, for the values that some nodes of the graph share."""
    kind = _ids(nodes, "type", "the nodes") if "type" in nodes.columns else pl.lit(members["type"][0])
    nodes = nodes.with_columns(node=_ids(nodes, "node", "the nodes"), type=kind).join(members, members.columns, "semi")
    values = [_values(nodes, column) for column in nodes.columns if column not in members.columns]
    held = pl.concat(values).drop_nulls().unique().filter(pl.len().over("value") > 1) if values else pl.DataFrame()
    if held.is_empty():
        raise LinkstreamError(
            f"expected attributes that nodes of the graph share, and found none among the {len(nodes):,} rows of the "
            "nodes that name one. Check that `node` holds the edges' ids, and `type`, if there is one, their node types"
        )
    return held


def _values(nodes: pl.DataFrame, column: str) -> pl.DataFrame:
    rows, value = nodes.select("type", "node", value=pl.nth(nodes.columns.index(column))), pl.col("value")
    if rows["value"].dtype == pl.List:
        rows = rows.explode("value")
    elif rows["value"].dtype.is_numeric() and rows["value"].n_unique() > DISTINCT_NUMBERS:
        rows = rows.with_columns((value.rank("min").cast(pl.Int64) - 1) * BANDS // value.count())
    if rows["value"].dtype.is_nested() or rows["value"].dtype in (pl.Binary, pl.Object, pl.Duration):
        raise LinkstreamError(f"expected text, numbers or lists of them in {column!r}, got {nodes[column].dtype}")
    return rows.with_columns(value=f"{column}=" + value.cast(pl.String))
