"""The keys of stored rows, and hashes that never change between versions or machines.

A node is `type:id`. Its view of an edge is the node's key, 0xFF, the relation's code and the other node's key.
UTF-8 never holds 0xFF, so no two ids share a key, and a node's edges form one range.
Keys that start below `FIRST_ROW` are a shard's bookkeeping, or `ATTRIBUTE` and a node's key.
"""

import numpy as np
import polars as pl
from numba import njit

SEPARATOR = b"\xff"
FIRST_ROW = b"a"
ATTRIBUTE = b"\x03"  # below FIRST_ROW, so that no sweep expires these rows


def node_key(node_type: pl.Expr, node: pl.Expr) -> pl.Expr:
    return pl.concat_str(node_type, node, separator=":").cast(pl.Binary)


def edge_prefixes(relations: int) -> list[bytes]:
    """What stands between the two node keys, for each relation code."""
    return [SEPARATOR + bytes([code]) for code in range(relations)]


def split_edges(keys: list[bytes]) -> tuple[list[bytes], np.ndarray, list[bytes]]:
    """The owners' keys, the relation codes and the other ends' keys."""
    parts = SEPARATOR.join(keys).split(SEPARATOR) if keys else []
    rests = parts[1::2]
    return parts[::2], np.array([rest[0] for rest in rests], np.int64), [rest[1:] for rest in rests]


def partition_of(keys: list[bytes], partitions: int) -> np.ndarray:
    """Where Kafka's Java client would put each key. The shard of a node is that of its id."""
    return _murmur2(*_packed(keys)) % partitions


def fingerprints(keys: list[bytes]) -> np.ndarray:
    """A non-negative 63-bit hash of each key."""
    return _fnv1a(*_packed(keys))


def _packed(keys: list[bytes]) -> tuple[np.ndarray, np.ndarray]:
    return np.frombuffer(b"".join(keys), np.uint8), np.fromiter(map(len, keys), np.int64, len(keys))


@njit(cache=True, nogil=True)
def _murmur2(data: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    factor, low, start = 0x5BD1E995, 0xFFFFFFFF, 0
    hashes = np.empty(len(lengths), np.int64)
    for i, length in enumerate(lengths):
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
        start += length
    return hashes


@njit(cache=True, nogil=True)
def _fnv1a(data: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    hashes, start = np.empty(len(lengths), np.int64), 0
    for i, length in enumerate(lengths):
        value = np.uint64(0xCBF29CE484222325)
        for place in range(start, start + length):
            value = (value ^ np.uint64(data[place])) * np.uint64(0x100000001B3)
        hashes[i] = (value ^ value >> np.uint64(32)) >> np.uint64(1)
        start += length
    return hashes
