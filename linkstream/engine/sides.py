"""Turns events into the arrays and keys that the tracks at their ends take."""

from functools import cache
from typing import NamedTuple

import numpy as np
import polars as pl

from linkstream.encoders.bins import Sides
from linkstream.encoders.spec import Spec
from linkstream.engine.packed_events import PackedEvents
from linkstream.schemas.columns import Packed, packed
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


def relation_codes(spec: Spec, events: pl.DataFrame | PackedEvents) -> np.ndarray:
    """A control event gets -1."""
    return _index(*spec.relations).slots(events["relation"], add=False)


def split_sides(spec: Spec, events: PackedEvents, at: np.ndarray, owned: np.ndarray) -> KeyedSides:
    """The sides marked in `owned`, bool `[events, 2]`: each event's sender, then its receiver."""
    event, incoming = (marked := np.flatnonzero(owned)) >> 1, marked & 1
    category = _index(*spec.categories).slots(events["category"], add=False).take(event) + 1
    relation = relation_codes(spec, events).take(event)
    types = _prefixes(*(kind for ends in spec.relations.values() for kind in ends))
    nodes, edges, loop = side_keys(types, events["src"], events["dst"], event, incoming, relation)
    return KeyedSides(Sides(at[event], incoming, relation, category, events["amount"][event], loop), nodes, edges)


@cache
def _prefixes(*types: str) -> Packed:
    return packed([f"{kind}:".encode() for kind in types])


@cache
def _index(*names: str) -> Index:
    (index := Index()).slots([name.encode() for name in names], add=True)
    return index
