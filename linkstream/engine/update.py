"""Applies events to the tracks at their ends, and gives each event's edge record."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from linkstream.encoders.bins import Scan, Sides
from linkstream.encoders.model import Model
from linkstream.encoders.tracks import TrackEncoder
from linkstream.engine.attributes import set_attributes
from linkstream.engine.cores import ONE_CORE, Cores
from linkstream.engine.packed_events import NO_EVENTS, PackedEvents
from linkstream.engine.predictor import FIGURES, WORTH_A_CALL, Predictor, Question
from linkstream.engine.sides import relation_codes, split_sides
from linkstream.schemas.columns import column, constant
from linkstream.schemas.events import ORDER
from linkstream.schemas.records import NO_RECORDS
from linkstream.state.table import Table
from linkstream.state.tracks import Tracks

CHUNK = 8192  # events: their rows and activations stay in the processor's cache


class Applied(NamedTuple):
    events: PackedEvents  # at either end, and without control events
    figures: np.ndarray  # of those whose sender is owned, once the predictor has answered
    is_late: bool


NONE_APPLIED = Applied(NO_EVENTS, np.zeros((len(FIGURES), 0)), False)


def edge_records(model: Model, parts: Sequence[Applied]) -> pl.DataFrame:
    """One for each event whose sender is owned."""
    if not parts:
        return NO_RECORDS
    sent = [part.events.filter(part.events["sends"]) for part in parts]
    probability, prior, count, amount_sum, seconds = np.concatenate([part.figures for part in parts], axis=1)
    return pl.DataFrame(
        [
            *(PackedEvents.joined(sent) if sent[1:] else sent[0]).frame("id", "ts", "relation", "src", "dst"),
            pl.Series("probability", probability.astype(np.float32)),
            pl.Series("prior", prior.astype(np.float32), nan_to_null=True),
            pl.Series("count", count.astype(np.int64)),
            pl.Series("amount_sum", amount_sum),
            pl.Series("seconds_since_last", seconds, nan_to_null=True),
            pl.Series("late", np.repeat([part.is_late for part in parts], list(map(len, sent)))),
            constant("model", model.fingerprint, len(count)),
        ]
    )


class Updater:
    def __init__(self, predictor: Predictor, tracks: Tracks, cores: Cores = ONE_CORE) -> None:
        self._predictor, self._tracks, self._cores = predictor, tracks, cores

    def records(self, events: pl.DataFrame, predict: bool = True) -> pl.DataFrame:
        """Apply a frame at both its ends. Without `predict` only the state changes, and there are no records."""
        parts = self.apply(PackedEvents.of(events), predict=predict)
        self._predictor.answer()
        return edge_records(self._predictor.model, parts if predict else [])

    def apply(self, events: PackedEvents, late_at: int | None = None, predict: bool = True) -> list[Applied]:
        """Apply events that are in order, at their owned ends. Late ones are applied at the time `late_at`."""
        at, forgets = events["ts"] if late_at is None else np.full(len(events), late_at), events.is_forget
        cuts = np.flatnonzero(np.diff(forgets) | (forgets[1:] & (np.diff(at) > 0))) + 1
        parts = []
        for start, end in pairwise([0, *cuts, len(events)] if len(events) else []):
            if forgets[start]:
                self._tracks.forget(column(events.between(start, end)["src"]), int(at[start]))
            else:
                parts.append(self._apply(events.between(start, end), at[start:end], late_at is not None, predict))
                self._predictor.answer(at_least=2 * WORTH_A_CALL)
        return parts

    def _apply(self, events: PackedEvents, at: np.ndarray, is_late: bool, predict: bool) -> Applied:
        spec = self._tracks.spec
        if spec.attribute_width and (marked := relation_codes(spec, events) < 0).any():
            set_attributes(self._tracks, events.filter(marked).frame(*ORDER))  # no event reads them, so they go first
            events, at = events.filter(~marked), at[~marked]
        owned = np.stack([events["sends"], events["receives"]], axis=1)
        sides, node_keys, edge_keys = split_sides(spec, events, at, owned)
        edges, nodes = self._tracks.edges.locate(edge_keys), self._tracks.nodes.locate(node_keys)
        is_sent = sides.incoming == 0
        figures, record = np.empty((len(FIGURES), np.count_nonzero(is_sent))), np.cumsum(is_sent) - 1

        def advance(lane: int) -> None:
            """A side changes only its own node and that node's edges, so lanes share no row."""
            own = np.flatnonzero(nodes % self._cores.lanes == lane)
            for part in (own[start : start + 2 * CHUNK] for start in range(0, len(own), 2 * CHUNK)):
                some, keep = Sides(*(array.take(part) for array in sides)), is_sent.take(part) & predict
                rows = self._step(some, edges.take(part), nodes.take(part), keep)
                if len(kept := np.flatnonzero(keep)):  # a mask is slow to apply when it follows no pattern
                    sent = Sides(*(array.take(kept) for array in some))
                    self._predictor.ask(Question(sent, rows, figures, record.take(part.take(kept))))

        list(self._cores.map(advance, range(self._cores.lanes)))
        return Applied(events, figures, is_late)

    def _step(self, sides: Sides, edges: np.ndarray, nodes: np.ndarray, keep: np.ndarray) -> tuple[np.ndarray, ...]:
        network = self._predictor.network
        edge = _advance(network.edge, self._tracks.edges, edges, sides, sides.loop, keep)
        node = _advance(network.node, self._tracks.nodes, nodes, sides, edge.fresh, keep)
        return edge.before, edge.after, node.after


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
