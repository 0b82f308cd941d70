"""Turns a frame of events into the arrays and keys that the tracks at their ends take."""

from typing import NamedTuple

import numpy as np
import polars as pl

from linkstream.encoders.bins import Sides
from linkstream.encoders.spec import Spec
from linkstream.state.keys import edge_prefixes, node_key


class KeyedSides(NamedTuple):
    sides: Sides
    nodes: pl.Series  # the key of the end that sees each side
    edges: pl.Series  # the key of that end's view of the edge


def end_key(spec: Spec, end: str) -> pl.Expr:
    """The node key of the column `src` or `dst`, whose type follows from the column `relation`."""
    types = {name: ends[end == "dst"] for name, ends in spec.relations.items()}
    return node_key(pl.col("relation").replace_strict(types, return_dtype=pl.String), pl.col(end)).alias(end)


def relation_code(spec: Spec) -> pl.Expr:
    return pl.col("relation").cast(pl.Enum(list(spec.relations))).to_physical().cast(pl.Int64)


def split_sides(spec: Spec, events: pl.DataFrame, at: np.ndarray, owned: np.ndarray) -> KeyedSides:
    """The sides marked in `owned`, bool `[events, 2]`: each event's sender, then its receiver."""
    category = pl.col("category").cast(pl.Enum(spec.categories), strict=False).to_physical().cast(pl.Int64) + 1
    columns = events.select(end_key(spec, "src"), end_key(spec, "dst"), relation_code(spec), category.fill_null(0))
    event, incoming = np.divmod(np.flatnonzero(owned), 2)
    relation = columns["relation"].to_numpy()[event]
    ends = pl.concat([columns["src"], columns["dst"]], rechunk=True)
    near, far = ends.gather(event + incoming * len(events)), ends.gather(event + (1 - incoming) * len(events))
    edges = near + pl.Series(edge_prefixes(len(spec.relations))).gather(relation) + far
    amount, loop = events["amount"].to_numpy()[event], (near == far).to_numpy()
    sides = Sides(at[event], incoming, relation, columns["category"].to_numpy()[event], amount, loop)
    return KeyedSides(sides, near, edges)
