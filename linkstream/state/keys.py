"""The keys of stored rows, and hashes that never change between versions or machines.

A node is `type:id`. Its view of an edge is the node's key, 0xFF, the relation's code and the other node's key.
UTF-8 never holds 0xFF, so no two ids share a key, and a node's edges form one range.
Keys that start below `FIRST_ROW` are a shard's bookkeeping, or `ATTRIBUTE` and a node's key.
"""

import numpy as np
import polars as pl
from numba import njit

from linkstream.encoders.kernels import copy, kernel
from linkstream.schemas.columns import Bytes, Packed, packed
from linkstream.state.index import same

SEPARATOR = b"\xff"
FIRST_ROW = b"a"
ATTRIBUTE = b"\x03"  # below FIRST_ROW, so that no sweep expires these rows


def node_key(node_type: pl.Expr, node: pl.Expr) -> pl.Expr:
    return pl.concat_str(node_type, node, separator=":").cast(pl.Binary)


def side_keys(
    types: Packed, src: Packed, dst: Packed, event: np.ndarray, incoming: np.ndarray, relation: np.ndarray
) -> tuple[Packed, Packed, np.ndarray]:
    """For each side, its node's key, that of its view of the edge, and whether both ends are one node.

    `types` has `type:` for each end of each relation.
    """
    most = 2 * (len(src.data) + len(dst.data)) + 2 * len(event) * (len(types.data) + 1)
    nodes, edges = (Packed(np.empty(most, np.uint8), np.zeros(len(event) + 1, np.int64)) for _ in range(2))
    _side_keys(types, src, dst, event, incoming, relation, nodes, edges, loop := np.empty(len(event), bool))
    return nodes.frozen(), edges.frozen(), loop


@kernel
def _side_keys(types, src, dst, event, incoming, relation, nodes, edges, loop):  # type: ignore[no-untyped-def]
    data = edges.data
    for i, row in enumerate(event):
        start, side, code = edges.bounds[i], incoming[i], relation[i]
        middle = _put(dst if side else src, row, data, _put(types, 2 * code + side, data, start))
        data[middle], data[middle + 1] = SEPARATOR[0], code
        end = _put(src if side else dst, row, data, _put(types, 2 * code + 1 - side, data, middle + 2))
        copy(data[start:middle], nodes.data[nodes.bounds[i] :])
        edges.bounds[i + 1], nodes.bounds[i + 1] = end, nodes.bounds[i] + middle - start
        loop[i] = same(data[start:middle], data[middle + 2 : end])


@kernel
def _put(items: Packed, item: int, data: np.ndarray, at: int) -> int:
    text = items.data[items.bounds[item] : items.bounds[item + 1]]
    copy(text, data[at:])
    return at + len(text)


def is_edge(keys: pl.Series) -> np.ndarray:
    return _separators(*packed(keys)) >= 0


def first_bytes(keys: pl.Series) -> np.ndarray:
    data, bounds = packed(keys)
    return data[bounds[:-1]]


def split_edges(keys: pl.Series) -> tuple[pl.Series, np.ndarray, pl.Series]:
    """The owners' keys, the relation codes and the other ends' keys."""
    data, bounds = packed(keys)
    places = _separators(data, bounds)
    relation = data[bounds[:-1] + places + 1].astype(np.int64)
    key, place = pl.lit(keys), pl.lit(pl.Series(places))
    owners, others = pl.select(owner=key.bin.head(place), other=key.bin.slice(place + 2))
    return owners, relation, others


def partition_of(keys: Bytes, partitions: int) -> np.ndarray:
    """Where Kafka's Java client would put each key. The shard of a node is that of its id."""
    return _murmur2(*packed(keys)) % partitions


def fingerprints(*parts: Bytes, after_each: bytes = b"") -> np.ndarray:
    """A non-negative 63-bit hash of each key, which may come as columns of parts to be joined."""
    columns = list(map(packed, parts))
    hashes = np.full(len(columns[0].bounds) - 1, 0xCBF29CE484222325, np.uint64)
    for part in columns:
        _fnv1a(*part, np.frombuffer(after_each, np.uint8), hashes)
    return ((hashes ^ hashes >> 32) >> 1).view(np.int64)


@njit(cache=True, nogil=True)
def _separators(data: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Where in each edge's key the owner's ends. Any other key gets -1."""
    places = np.full(len(bounds) - 1, -1)
    for i in range(len(places)):
        if data[bounds[i]] >= FIRST_ROW[0]:
            for place in range(bounds[i], bounds[i + 1]):
                if data[place] == SEPARATOR[0]:
                    places[i] = place - bounds[i]
                    break
    return places


@njit(cache=True, nogil=True)
def _murmur2(data: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    factor, low = 0x5BD1E995, 0xFFFFFFFF
    hashes = np.empty(len(bounds) - 1, np.int64)
    for i in range(len(hashes)):
        start, length = bounds[i], bounds[i + 1] - bounds[i]
        value = 0x9747B28C ^ length
        for offset in range(0, length, 4):
            word = 0
            for place in range(min(4, length - offset)):
                word |= int(data[start + offset + place]) << (8 * place)
            if length - offset >= 4:
                word = word * factor & low
                value = (value * factor ^ (word ^ word >> 24) * factor) & low
            else:
                value = (value ^ word) * factor & low
        value = (value ^ value >> 13) * factor & low
        hashes[i] = (value ^ value >> 15) & 0x7FFFFFFF
    return hashes


@kernel
def _fnv1a(data: np.ndarray, bounds: np.ndarray, ending: np.ndarray, hashes: np.ndarray) -> None:
    for i, value in enumerate(hashes):
        for text in (data[bounds[i] : bounds[i + 1]], ending):
            for octet in text:
                value = (value ^ np.uint64(octet)) * np.uint64(0x100000001B3)
        hashes[i] = value
