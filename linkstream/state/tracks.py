"""The edges and nodes that one shard, one backfill or the refresh holds in memory."""

import numpy as np

from linkstream.encoders.bins import LAST, Layout
from linkstream.encoders.spec import Spec
from linkstream.state.table import KEY_OVERHEAD, Fetch, Table


class Tracks:
    def __init__(self, spec: Spec, fetch: Fetch | None = None) -> None:
        self.spec = spec
        self.edges = Table(Layout.of_edges(spec).width, fetch)
        self.nodes = Table(Layout.of_nodes(spec).width, fetch)

    @property
    def bytes_used(self) -> int:
        return sum(len(table) * (table.row_bytes + KEY_OVERHEAD) for table in (self.edges, self.nodes))

    def evict(self, limit: int) -> None:
        """If over `limit` bytes, keep only the most recently active rows. All must already be in the store."""
        used = self.bytes_used
        if used <= limit:
            return
        for table in (self.edges, self.nodes):
            kept = int(len(table) * limit / used / 2)
            keep = np.zeros(len(table), bool)
            keep[np.argpartition(-table.rows[: len(table), LAST], kept)[:kept]] = True
            table.retain(keep)
