"""Sends each event to the shards of both its ends."""

from collections.abc import Iterator

import numpy as np

from linkstream.engine.packed_events import PackedEvents
from linkstream.state.keys import partition_of


def by_shard(events: PackedEvents, shards: int) -> Iterator[tuple[int, PackedEvents]]:
    """Each shard's share of `events`, with the ends that it owns marked. A forget goes to every shard."""
    ends = [partition_of(events[end], shards) for end in ("src", "dst")]
    src, dst, is_forget = *(each.astype(np.min_scalar_type(shards)) for each in ends), events.is_forget
    for shard in range(shards):
        sends, receives = src == shard, dst == shard
        if len(rows := np.flatnonzero(sends | receives | is_forget)):
            share = events.take(rows)
            share["sends"][:], share["receives"][:] = sends.take(rows), receives.take(rows)
            yield shard, PackedEvents.joined([share])
