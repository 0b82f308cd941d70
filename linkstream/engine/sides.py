"""Turns a frame of events into the arrays and keys that the tracks at their ends take."""

from functools import cache
from typing import NamedTuple

import numpy as np
import polars as pl

from linkstream.encoders.bins import Sides
from linkstream.encoders.spec import Spec
from linkstream.schemas.columns import codes, column, places
from linkstream.state.keys import edge_prefixes, node_key


class KeyedSides(NamedTuple):
    sides: Sides
    nodes: pl.Series  # the key of the end that sees each side
    edges: pl.Series  # the key of that end's view of the edge


def end_key(spec: Spec, end: str) -> pl.Expr:
    """The node key of the column `src` or `dst`, whose type follows from the column `relation`."""
    types = {name: ends[end == "dst"] for name, ends in spec.relations.items()}
    return node_key(pl.col("relation").replace_strict(types, return_dtype=pl.String), pl.col(end)).alias(end)


def relation_codes(spec: Spec, events: pl.DataFrame) -> np.ndarray:
    """A control event gets -1."""
    return codes(events["relation"], _enum(*spec.relations))


def split_sides(spec: Spec, events: pl.DataFrame, at: np.ndarray, owned: np.ndarray) -> KeyedSides:
    """The sides marked in `owned`, bool `[events, 2]`: each event's sender, then its receiver."""
    event, incoming = np.divmod(np.flatnonzero(owned), 2)
    relation, category = relation_codes(spec, events)[event], codes(events["category"], _enum(*spec.categories)) + 1
    types = column([f"{kind}:".encode() for ends in spec.relations.values() for kind in ends])
    ids = column(events["src"]).append(column(events["dst"])).rechunk()
    near, far = (
        types[places(2 * relation + end)] + ids[places(event + end * len(events))] for end in (incoming, 1 - incoming)
    )
    edges = near + (column(edge_prefixes(len(spec.relations)))[places(relation)] + far)
    amount, loop = events["amount"].to_numpy()[event], (near == far).to_numpy()
    return KeyedSides(Sides(at[event], incoming, relation, category[event], amount, loop), near, edges)


@cache
def _enum(*names: str) -> pl.Enum:
    return pl.Enum(names)
