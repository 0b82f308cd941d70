"""The edges and nodes that one shard, one backfill or the refresh holds in memory."""

from itertools import chain, islice

import polars as pl

from linkstream.encoders.bins import LAST, Layout
from linkstream.encoders.spec import Spec
from linkstream.schemas.columns import column
from linkstream.state.keys import ATTRIBUTE, FIRST_ROW, is_edge, split_edges
from linkstream.state.store import Store
from linkstream.state.table import KEY_OVERHEAD, Table

SEARCHED_AT_ONCE = 100_000  # stored keys


class Tracks:
    """With a `store`, the tables are a cache of it. Each sets aside `room` bytes of address space."""

    def __init__(self, spec: Spec, store: Store | None = None, room: int = 0) -> None:
        self.spec, self._store = spec, store
        self.forgot_at = self.prunings = 0
        fetch = store.get if store else None
        self.edges = Table(Layout.of_edges(spec).width, fetch, room)
        self.nodes = Table(Layout.of_nodes(spec).width, fetch, room)
        self.attributes = Table(LAST + 1 + (spec.attribute_width + 1) // 2, fetch)
        self.tables = (self.edges, self.nodes, self.attributes)

    @property
    def bytes_used(self) -> int:
        return sum(len(table) * (table.row_bytes + KEY_OVERHEAD) for table in self.tables)

    def forget(self, nodes: pl.Series, at: int) -> None:
        """Blank the nodes, their attributes and both views of their edges. This reads every key."""
        stored = (key for key, _ in self._store.items(FIRST_ROW)) if self._store else iter(())
        found = column([])
        for keys in chain([self.edges.keys()], map(column, iter(lambda: list(islice(stored, SEARCHED_AT_ONCE)), []))):
            owners, _, others = split_edges(keys := keys.filter(is_edge(keys)))
            found.append(keys.filter(owners.is_in(nodes.implode()) | others.is_in(nodes.implode())))
        edges, slots = self.edges.locate(found), self.nodes.locate(nodes)
        slots = slots[self.nodes.rows[slots, LAST] > 0]
        self.edges.rows[edges] = self.nodes.rows[slots] = 0
        self.nodes.rows[slots, LAST] = at - self.spec.window  # it expires now, which gets it a tombstone
        self.edges.touch(edges)
        self.nodes.touch(slots)
        if self.spec.attribute_width:
            self.attributes.assign(column([ATTRIBUTE]) + nodes, [None] * len(nodes))
        self.forgot_at = at

    def prune(self, before: int) -> None:
        """Free the rows that expired before a time, once they are a quarter of all. That changes slots."""
        tables = (self.edges, self.nodes)
        live = [table.rows[: len(table), LAST] + self.spec.window >= before for table in tables]
        if 4 * sum(mask.sum() for mask in live) < 3 * sum(map(len, tables)):
            for table, mask in zip(tables, live, strict=True):
                table.retain(mask)
            self.prunings += 1
