"""Sends each event to the shards of both its ends."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from linkstream.schemas.columns import column, pick
from linkstream.schemas.events import EVENT, FORGET
from linkstream.state.keys import partition_of


def by_shard(events: pl.DataFrame, shards: int) -> Iterator[tuple[int, pl.DataFrame]]:
    """Each shard's share of `events`, which start with the EVENT columns and `raw`.

    `raw` is kept only in the sender's shard, and `receives` marks the receiver's. A forget goes to every shard.
    """
    src, dst = (partition_of(events[end], shards) for end in ("src", "dst"))
    row, shard = np.arange(len(events)).repeat(2), np.stack([src, dst], axis=1).ravel()
    is_sent = np.stack([np.ones(len(events), bool), src != dst], axis=1).ravel()
    if (forgets := (events["relation"] == FORGET).to_numpy()).any():
        is_sent = np.append(is_sent & ~forgets[row], np.ones(forgets.sum() * shards, bool))
        row = np.append(row, np.flatnonzero(forgets).repeat(shards))
        shard = np.append(shard, np.tile(np.arange(shards), forgets.sum()))
    row, shard = row[is_sent], shard[is_sent]
    order = np.argsort(shard.astype(np.min_scalar_type(shards)), kind="stable")  # NumPy sorts small types by radix
    row, shard = row[order], shard[order]
    spread = pick(events, row)
    raw = spread["raw"].zip_with(pl.Series(shard == src[row]), column([None]).new_from_index(0, len(row)))
    spread.replace_column(len(EVENT), raw).insert_column(len(EVENT) + 1, pl.Series("receives", shard == dst[row]))
    bounds = np.searchsorted(shard, np.arange(shards + 1))
    for index in np.flatnonzero(np.diff(bounds)).tolist():
        yield index, spread[bounds[index] : bounds[index + 1]]
