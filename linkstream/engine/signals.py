"""Laundering and collusion signals, from the lists of recent edges alone.

Every kernel goes through the lists in their order, so no figure depends on slot numbers. One with nothing to
describe is 0.
"""

import numpy as np

from linkstream.engine.cycles import shapes
from linkstream.engine.flows import IN, OUT, RECENT, Lists, both_ways, one_way
from linkstream.engine.snapshot import Snapshot
from linkstream.schemas.times import format_duration

# The kernels' columns, in order, with their types. Amounts can exceed float32.
ONE_WAY = {
    "fan_{way}": np.int64,
    "fan_{way}_" + format_duration(RECENT): np.float32,
    "one_off_{way}": np.float32,
    "top_share_{way}": np.float32,
    "least_amount_{way}": np.float64,
    "most_amount_{way}": np.float64,
    "{them}_fan_out": np.float32,
    "{them}_fan_in": np.float32,
    "{them}_count": np.float32,
    "{them}_amount": np.float64,
    "{them}_days_idle": np.float32,
}
BOTH_WAYS = {"reciprocity": np.float32, "pass_through": np.float32, "relayed": np.float32}
SHARING = {"most_shared": np.int64}
CYCLES = {
    "clustering": np.float32,
    "scatter_gather": np.int64,
    "cycles_3": np.int64,
    "cycles_4": np.int64,
    "shortest_cycle": np.int64,
}


class Signals:
    """Reads each node's lists once per snapshot, however many of its neighbours are asked about."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._relations = snapshot.adjacency.tracks.spec.relations
        nodes, relations, _ = snapshot.lists.shape
        self._marks = np.zeros((nodes, 4), np.int32)
        self._lists = Lists(
            int(snapshot.at),
            snapshot.lists,
            snapshot.other,
            snapshot.edges.rows,
            snapshot.nodes.rows,
            is_read=np.zeros(nodes, bool),
            steps=np.empty(snapshot.lists.shape, np.int32),
            fans=np.empty((nodes, relations, 3), np.int32),
            habits=np.empty((nodes, 3), np.float32),
        )

    def of(self, nodes: np.ndarray) -> dict[str, np.ndarray]:
        """Named columns `[nodes]`. Money can come back only in a relation between nodes of one type."""
        nodes, columns = nodes.astype(np.int64), dict[str, np.ndarray]()
        for code, (relation, (src, dst)) in enumerate(self._relations.items()):
            found = _named(ONE_WAY, one_way(self._lists, nodes, code, OUT), way="out", them="payees")
            found |= _named(ONE_WAY, one_way(self._lists, nodes, code, IN), way="in", them="payers")
            around = shapes(self._lists, nodes, code, src == dst, self._marks)
            found |= _named(SHARING | CYCLES if src == dst else SHARING, around)
            if src == dst:
                found |= _named(BOTH_WAYS, both_ways(self._lists, nodes, code))
            columns |= {f"{relation}_{name}": column for name, column in found.items()}
        return columns


def _named(types: dict, figures: np.ndarray, **words: str) -> dict[str, np.ndarray]:
    return {name.format(**words): figures[:, place].astype(kind) for place, (name, kind) in enumerate(types.items())}
