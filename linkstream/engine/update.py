"""Applies events to the tracks at their ends, and gives each event's edge record."""

from itertools import pairwise

import numpy as np
import polars as pl

from linkstream.encoders.bins import AMOUNT, COUNT, LAST, Scan, Sides
from linkstream.encoders.kernels import take
from linkstream.encoders.model import Model
from linkstream.encoders.tracks import TrackEncoder
from linkstream.engine.attributes import set_attributes
from linkstream.engine.cores import ONE_CORE, Cores
from linkstream.engine.sides import split_sides
from linkstream.schemas.columns import constant, places
from linkstream.schemas.events import ATTRIBUTES, FORGET
from linkstream.schemas.records import NO_RECORDS
from linkstream.schemas.times import SECOND
from linkstream.state.table import Table
from linkstream.state.tracks import Tracks

CHUNK = 8192  # events: their rows and activations stay in the processor's cache


class Updater:
    def __init__(self, model: Model, tracks: Tracks, cores: Cores = ONE_CORE) -> None:
        self._model, self._network, self._tracks, self._cores = model, model.local(), tracks, cores

    def apply(
        self, events: pl.DataFrame, owned: np.ndarray | None = None, late_at: int | None = None, predict: bool = True
    ) -> pl.DataFrame:
        """Apply events that are in order, and return the records of those whose sender is owned.

        `owned` is bool `[events, 2]` for the sender and the receiver; by default all are. Late events are applied at
        the time `late_at`. Without `predict` only the state changes, and there are no records.
        """
        owned = np.ones((len(events), 2), bool) if owned is None else owned
        at = events["ts"].to_numpy() if late_at is None else np.full(len(events), late_at)
        forgets = (events["relation"] == FORGET).to_numpy()
        cuts = np.flatnonzero(np.diff(forgets) | (forgets[1:] & (np.diff(at) > 0))) + 1
        records = NO_RECORDS
        for start, end in pairwise([0, *cuts.tolist(), len(events)] if len(events) else []):
            if forgets[start]:
                self._tracks.forget(events["src"][start:end].cast(pl.Binary), int(at[start]))
            else:
                records = records.vstack(
                    self._apply(events[start:end], owned[start:end], at[start:end], late_at, predict)
                )
        return records

    def _apply(
        self, events: pl.DataFrame, owned: np.ndarray, at: np.ndarray, late_at: int | None, predict: bool
    ) -> pl.DataFrame:
        if self._model.spec.attribute_width and (marked := (events["relation"] == ATTRIBUTES).to_numpy()).any():
            set_attributes(self._tracks, events.filter(marked))  # no event reads them, so they can go first
            events, owned, at = events.filter(~marked), owned[~marked], at[~marked]
        sides, node_keys, edge_keys = split_sides(self._model.spec, events, at, owned)
        edges, nodes = self._tracks.edges.locate(edge_keys), self._tracks.nodes.locate(node_keys)
        figures = np.empty((5, len(events)))
        event, lane = np.flatnonzero(owned) // 2, nodes % self._cores.lanes

        def advance(own_lane: int) -> None:
            """A side changes only its own node and that node's edges, so lanes share no row."""
            own = np.flatnonzero(lane == own_lane)
            for part in (own[start : start + 2 * CHUNK] for start in range(0, len(own), 2 * CHUNK)):
                some = Sides(*(array.take(part) for array in sides))
                keep = (some.incoming == 0) & predict
                figures[:, event[part.compress(keep)]] = self._step(some, edges[part], nodes[part], keep)

        list(self._cores.map(advance, range(self._cores.lanes)))
        if not predict:
            return NO_RECORDS
        probability, prior, count, amount_sum, seconds = figures.compress(owned[:, 0], axis=1)
        sent = places(owned[:, 0])
        return pl.DataFrame(
            [
                *(events[name][sent] for name in ("id", "ts", "relation", "src", "dst")),
                pl.Series("probability", probability.astype(np.float32)),
                pl.Series("prior", prior.astype(np.float32), nan_to_null=True),
                pl.Series("count", count.astype(np.int64)),
                pl.Series("amount_sum", amount_sum),
                pl.Series("seconds_since_last", seconds, nan_to_null=True),
                constant("late", late_at is not None, len(sent)),
                constant("model", self._model.fingerprint, len(sent)),
            ]
        )

    def _step(self, sides: Sides, edges: np.ndarray, nodes: np.ndarray, keep: np.ndarray) -> np.ndarray:
        """The five figures of each kept side's record, float64 `[5, kept]`, with NaN for null."""
        edge = _advance(self._network.edge, self._tracks.edges, edges, sides, sides.loop, keep)
        node = _advance(self._network.node, self._tracks.nodes, nodes, sides, edge.fresh, keep)
        if not keep.any():
            return np.empty((5, 0))
        kept = np.flatnonzero(keep)  # a mask is slow to apply when it follows no pattern
        sent = Sides(*(array.take(kept) for array in sides))
        known, (prior, seconds) = np.flatnonzero(~edge.fresh[kept]), np.full((2, len(sent.at)), np.nan)
        before = take(edge.before, known)
        prior[known] = self._network.prior(before, sent.at[known], sent.relation[known])
        seconds[known] = (sent.at[known] - before[:, LAST]) / SECOND
        probability = self._network.predict(edge.after, node.after, sent)
        return np.stack([probability, prior, edge.after[:, COUNT], edge.after[:, AMOUNT], seconds])


def _advance(
    encoder: TrackEncoder, table: Table, slots: np.ndarray, sides: Sides, new_edge: np.ndarray, keep: np.ndarray
) -> Scan:
    scan = encoder.layout.scan(table.rows, slots, sides, new_edge, keep)
    table.touch(slots)
    if len(scan.closed):
        states = encoder.unroll(scan.closed)
        encoder.settle(table.rows, states, slots)
        encoder.settle(scan.before, states)
        encoder.settle(scan.after, states)
    return scan
