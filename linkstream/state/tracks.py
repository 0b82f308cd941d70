"""The edges and nodes that one shard, one backfill or the refresh holds in memory."""

from itertools import chain

import numpy as np

from linkstream.encoders.bins import LAST, Layout
from linkstream.encoders.spec import Spec
from linkstream.state.keys import ATTRIBUTE, FIRST_ROW, SEPARATOR
from linkstream.state.store import Store
from linkstream.state.table import KEY_OVERHEAD, Table


class Tracks:
    """With a `store`, the tables are a cache of it."""

    def __init__(self, spec: Spec, store: Store | None = None) -> None:
        self.spec, self.forgot_at, self._store = spec, 0, store
        fetch = store.get if store else None
        self.edges = Table(Layout.of_edges(spec).width, fetch)
        self.nodes = Table(Layout.of_nodes(spec).width, fetch)
        self.attributes = Table(LAST + 1 + (spec.attribute_width + 1) // 2, fetch)
        self.tables = (self.edges, self.nodes, self.attributes)

    @property
    def bytes_used(self) -> int:
        return sum(len(table) * (table.row_bytes + KEY_OVERHEAD) for table in self.tables)

    def forget(self, nodes: set[bytes], at: int) -> None:
        """Blank the nodes, their attributes and both views of their edges. This reads every key."""
        stored = (key for key, _ in self._store.items(FIRST_ROW)) if self._store else ()
        parts = (key.partition(SEPARATOR) for key in chain(self.edges.keys, stored))
        found = [near + mark + rest for near, mark, rest in parts if mark and (near in nodes or rest[1:] in nodes)]
        edges, slots = self.edges.locate(found), self.nodes.locate(list(nodes))
        slots = slots[self.nodes.rows[slots, LAST] > 0]
        self.edges.rows[edges] = self.nodes.rows[slots] = 0
        self.nodes.rows[slots, LAST] = at - self.spec.window  # it expires now, which gets it a tombstone
        self.edges.touch(edges)
        self.nodes.touch(slots)
        if self.spec.attribute_width:
            self.attributes.assign([ATTRIBUTE + node for node in sorted(nodes)], [None] * len(nodes))
        self.forgot_at = at

    def evict(self, limit: int) -> None:
        """If over `limit` bytes, keep only the most recently active rows. All must already be in the store."""
        used = self.bytes_used
        if used <= limit:
            return
        for table in filter(len, self.tables):
            kept = int(len(table) * limit / used / 2)
            keep = np.zeros(len(table), bool)
            keep[np.argpartition(-table.rows[: len(table), LAST], kept)[:kept]] = True
            table.retain(keep)
