"""Nodes' attributes as stored rows, and as inputs to the networks.

A row has the record's `ts` in the column LAST. After that it is read as float32: per number its rank and whether it
is given, then per category or token list a column for each known word and one for all others.
"""

from collections.abc import Collection, Iterable

import numpy as np
import polars as pl

from linkstream.encoders.bins import LAST
from linkstream.encoders.spec import Spec
from linkstream.schemas.attributes import Values, values_of
from linkstream.schemas.columns import column
from linkstream.schemas.errors import LinkstreamError
from linkstream.schemas.events import ATTRIBUTES
from linkstream.state.keys import ATTRIBUTE
from linkstream.state.tracks import Tracks

START = 2 * (LAST + 1)  # the first float32 column


def set_attributes(tracks: Tracks, events: pl.DataFrame) -> None:
    """Apply attribute records that are in order. One older than its node's stored record changes nothing."""
    values, table = values_of(events), tracks.attributes
    keys = [ATTRIBUTE + f"{each.type}:{node}".encode() for each, node in zip(values, events["src"], strict=True)]
    latest = np.array(list({key: place for place, key in enumerate(keys)}.values()), np.int64)
    slots, ts = table.locate([keys[place] for place in latest]), events["ts"].to_numpy()[latest]
    newer = ts >= table.rows[slots, LAST]
    rows = np.zeros((newer.sum(), table.rows.shape[1]))
    rows[:, LAST] = ts[newer]
    _encode(tracks.spec, [values[place] for place in latest[newer]], rows.view(np.float32)[:, START:])
    table.rows[slots[newer]] = rows
    table.touch(slots[newer])


def attribute_inputs(tracks: Tracks, nodes: np.ndarray) -> np.ndarray:
    """Float32 `[nodes, attribute_width]`, and 0 for a node that has no record."""
    if not (width := tracks.spec.attribute_width):
        return np.zeros((len(nodes), 0), np.float32)
    rows = tracks.attributes.peek(column([ATTRIBUTE]) + tracks.nodes.keys(nodes))
    return rows.view(np.float32)[:, START : START + width]


def check_declared(spec: Spec, numbers: Collection[str], words: Collection[str]) -> None:
    """An attribute that the settings leave out would silently read as missing for every node."""
    for kind, wanted, declared in (("numbers", spec.numbers, numbers), ("categories or tokens", spec.words, words)):
        for name in sorted(set(wanted) - set(declared)):
            raise LinkstreamError(f"the model reads the attribute {name!r}. List it among the {kind} of [attributes]")


def check_given(spec: Spec, inputs: Iterable[str]) -> None:
    """As would every attribute, if their file were left out. `inputs` are RELATION=PATH, or the relations alone."""
    if spec.attribute_width and ATTRIBUTES not in (each.partition("=")[0] for each in inputs):
        raise LinkstreamError(
            "the model reads node attributes, and the inputs have none. Add attributes=PATH, "
            "with only a header if no node has any"
        )


def _encode(spec: Spec, values: list[Values], out: np.ndarray) -> None:
    start = 0
    for name, quantiles in spec.numbers.items():
        numbers = np.array([each.numbers.get(name) for each in values], float)
        given = ~np.isnan(numbers)
        out[given, start] = np.interp(numbers[given], quantiles, np.linspace(-2, 2, len(quantiles)))
        out[:, start + 1], start = given, start + 2
    for name, known in spec.words.items():
        places = {word: place for place, word in enumerate(known)}
        for row, each in zip(out, values, strict=True):
            for word in (words := each.words.get(name, ())):
                row[start + places.get(word, len(known))] = 2 / len(words) ** 0.5
        start += len(known) + 1
