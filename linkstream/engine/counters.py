"""The named, readable figures in a node's record."""

import numpy as np
import polars as pl

from linkstream.encoders import bins
from linkstream.engine.signals import Signals
from linkstream.engine.snapshot import Snapshot
from linkstream.schemas.times import DAY, format_duration


def counters(snapshot: Snapshot, signals: Signals, nodes: np.ndarray) -> pl.DataFrame:
    """One row per live node. A name that ends in a duration is a sum that decays with that half-life."""
    layout = snapshot.local.node.layout
    spec, rows = layout.spec, snapshot.nodes.rows.take(nodes, axis=0)
    soft = rows.view(np.float32)
    elapsed = (snapshot.at // spec.bin - rows[:, bins.LAST] // spec.bin) * spec.bin
    columns = {
        "days_since_last": (snapshot.at - rows[:, bins.LAST]) / DAY,
        "days_since_first": (snapshot.at - rows[:, bins.FIRST]) / DAY,
        "active_bins": soft[:, bins.BINS].astype(np.int64),
    }
    for side, way in enumerate(("out", "in")):
        recent = rows[:, bins.RECENT_AMOUNT + side] * np.exp2(-elapsed / bins.RECENT_HALF_LIFE)
        columns[f"count_{way}"] = rows[:, bins.COUNT + side].astype(np.int64)
        columns[f"amount_{way}"] = rows[:, bins.AMOUNT + side]
        columns[f"amount_{way}_{format_duration(bins.RECENT_HALF_LIFE)}"] = recent
        for code, relation in enumerate(spec.relations):
            for name, measure in (("count", bins.EVENTS), ("new_counterparties", bins.NEW_EDGES)):
                column = code * bins.NODE_MEASURES + measure + side
                for level, half_life in enumerate(spec.half_lives):
                    total = (
                        soft[:, bins.OPEN + column] + soft[:, layout.decayed + level * (layout.measures + 1) + column]
                    )
                    decayed = (total * np.exp2(-elapsed / half_life)).astype(np.float32)
                    columns[f"{relation}_{name}_{way}_{format_duration(half_life)}"] = decayed
    return pl.DataFrame(columns | signals.of(nodes))
