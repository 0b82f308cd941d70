"""Turns a frame of events into the arrays and keys that the tracks at their ends take."""

from functools import cache
from typing import NamedTuple

import numpy as np
import polars as pl

from linkstream.encoders.bins import Sides
from linkstream.encoders.spec import Spec
from linkstream.schemas.columns import Packed, is_given
from linkstream.state.index import Index
from linkstream.state.keys import node_key, side_keys


class KeyedSides(NamedTuple):
    sides: Sides
    nodes: Packed  # the key of the end that sees each side
    edges: Packed  # the key of that end's view of the edge


def end_key(spec: Spec, end: str) -> pl.Expr:
    """The node key of the column `src` or `dst`, whose type follows from the column `relation`."""
    types = {name: ends[end == "dst"] for name, ends in spec.relations.items()}
    return node_key(pl.col("relation").replace_strict(types, return_dtype=pl.String), pl.col(end)).alias(end)


def relation_codes(spec: Spec, events: pl.DataFrame) -> np.ndarray:
    """A control event gets -1."""
    return _codes(events["relation"], *spec.relations)


def split_sides(spec: Spec, events: pl.DataFrame, at: np.ndarray, owned: np.ndarray) -> KeyedSides:
    """The sides marked in `owned`, bool `[events, 2]`: each event's sender, then its receiver."""
    event, incoming = np.divmod(np.flatnonzero(owned), 2)
    relation, category = relation_codes(spec, events)[event], _codes(events["category"], *spec.categories) + 1
    types = [kind for ends in spec.relations.values() for kind in ends]
    near, far = (np.stack([2 * relation + end, event + end * len(events)]) for end in (incoming, 1 - incoming))
    keys = side_keys(events["src"].clone().append(events["dst"]), types, near, far, relation)
    is_alike = np.array([src == dst for src, dst in spec.relations.values()])[relation]
    amount, loop = events["amount"].to_numpy()[event], (events["src"] == events["dst"]).to_numpy()[event] & is_alike
    return KeyedSides(Sides(at[event], incoming, relation, category[event], amount, loop), *keys)


def _codes(names: pl.Series, *known: str) -> np.ndarray:
    """Each name's place among the `known`, or -1. A null may hide bytes that spell one of them."""
    return np.where(is_given(names), _index(*known).slots(names, add=False), -1)


@cache
def _index(*names: str) -> Index:
    (index := Index()).slots([name.encode() for name in names], add=True)
    return index
