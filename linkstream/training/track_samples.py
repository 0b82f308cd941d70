"""Samples for the GRUs: the rows of edges and nodes at events and at quiet times, with their earlier bins."""

from typing import NamedTuple

import numpy as np
import polars as pl
import torch
from torch import Tensor

from linkstream.encoders.bins import STEP, Layout, Sides
from linkstream.encoders.figures import event_context, step_inputs
from linkstream.encoders.tracks import Reading, TrackEncoder
from linkstream.engine.packed_events import PackedEvents
from linkstream.engine.sides import split_sides
from linkstream.training.history import History
from linkstream.training.outcomes import Outcomes, period_ends
from linkstream.training.sampling import half_life, recency, thin

SIDES = 1_000_000  # scanned at most
EVENT_SAMPLES, QUIET_SAMPLES = 200_000, 100_000
DEPTH = 4  # closed bins that gradients flow through


class Chains:
    """Tracks at chosen sides, each with the chain of closed bins that led to it."""

    def __init__(
        self,
        encoder: TrackEncoder,
        slots: np.ndarray,
        sides: Sides,
        new_edge: np.ndarray,
        chosen: np.ndarray,
        now: np.ndarray,
    ) -> None:
        """Sample `i` is the track of side `chosen[i]` just after that side, read at `now[i]`."""
        layout: Layout = encoder.layout
        keep = np.zeros(len(slots), bool)
        keep[chosen] = True
        scan = layout.scan(np.zeros((slots.max() + 1, layout.width)), slots, sides, new_edge, keep)
        rows = scan.after[np.cumsum(keep)[chosen] - 1]
        self.encoder, self.fresh, self.reading = encoder, scan.fresh, encoder.read(rows, now)
        self._closed = scan.closed
        # Bins are numbered from 1, as in STEP. Bin 0 stands for none, and its state is zero.
        self._latest = torch.from_numpy(rows.view(np.float32)[:, STEP].astype(np.int64))
        self._previous = torch.from_numpy(np.r_[0, scan.closed.view(np.float32)[:, STEP]].astype(np.int64))
        self._steps = _under_a_zero_row(step_inputs(layout, scan.closed))
        self.unroll()

    def unroll(self) -> None:
        """Recompute every bin's state with the encoder's present weights."""
        self._states = _under_a_zero_row(self.encoder.unroll(self._closed))

    def encode(self, samples: Tensor, depth: int = DEPTH) -> Tensor:
        """What the encoder gives in serving, with the last `depth` closed bins stepped afresh."""
        chain = [self._latest[samples]]
        for _ in range(depth):
            chain.append(self._previous[chain[-1]])
        hidden = self._states.index_select(0, chain.pop())
        for bins in reversed(chain):
            hidden = self.encoder.cell(self._steps.index_select(0, bins), hidden) * (bins > 0)[:, None]
        step, _, figures, category = (part.index_select(0, samples) for part in self.reading)
        return self.encoder(Reading(step, hidden, figures, category))


class TrackSamples(NamedTuple):
    """The first `len(context)` samples are senders at their events. The rest are either end at quiet times."""

    edges: Chains
    nodes: Chains
    context: Tensor
    relation: Tensor
    at: np.ndarray
    outcomes: Outcomes


def track_samples(history: History, edge: TrackEncoder, node: TrackEncoder, rng: np.random.Generator) -> TrackSamples:
    owned = _some_nodes(history, rng)[np.stack([history.src, history.dst], axis=1)]
    touched = owned.any(axis=1)
    sides = split_sides(
        history.spec, PackedEvents.of(history.events.filter(touched)), history.at[touched], owned[touched]
    ).sides
    event = np.flatnonzero(owned) // 2
    near = np.where(sides.incoming, history.dst[event], history.src[event])
    far = history.src[event] + history.dst[event] - near
    edges = np.unique(2 * history.pair[event] + (near > far), return_inverse=True)[1]
    nodes = np.unique(near, return_inverse=True)[1]

    labelled = sides.at + 1 + period_ends(history)[0] <= history.end
    sent, weight = thin(recency(history, sides.at) * labelled * (sides.incoming == 0), EVENT_SAMPLES, rng)
    quiet, quiet_at = _quiet_times(history, edges, sides.at, rng)
    chosen, now = np.r_[sent, quiet], np.r_[sides.at[sent], quiet_at]
    since = np.r_[sides.at[sent] + 1, quiet_at]
    wait = history.wait(near[chosen], sides.relation[chosen], far[chosen], since)

    edge_chains = Chains(edge, edges, sides, sides.loop, chosen, now)
    node_sides = np.r_[sent, _last_side(nodes, sides.at, nodes[quiet], quiet_at)]
    return TrackSamples(
        edge_chains,
        Chains(node, nodes, sides, edge_chains.fresh, node_sides, now),
        torch.from_numpy(event_context(Sides(*(array[sent] for array in sides)))),
        torch.from_numpy(sides.relation[chosen]),
        now,
        Outcomes.of(history, since, wait, np.r_[weight, np.ones(len(quiet))]),
    )


def _some_nodes(history: History, rng: np.random.Generator) -> np.ndarray:
    """Marks nodes that have about SIDES sides in all. Their tracks are whole, as on a shard."""
    sides = np.bincount(np.r_[history.src, history.dst])
    order = rng.permutation(len(sides))
    order = order[np.argsort(sides[order] > SIDES // 4, kind="stable")]
    marked = np.zeros(len(sides), bool)
    marked[order[np.cumsum(sides[order]) - sides[order] < SIDES]] = True
    return marked


def _quiet_times(
    history: History, edges: np.ndarray, at: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Times in the edges' lives as cutoffs would meet them, and each edge's last side before its time."""
    following = pl.DataFrame({"edge": edges, "at": at}).select(pl.col("at").shift(-1).over("edge"))
    stop = np.minimum(following.to_series().fill_null(history.end).to_numpy(), at + history.spec.window - 1)
    stop = np.minimum(stop, history.end - period_ends(history)[0])
    low = recency(history, at)
    mass = (recency(history, stop) - low).clip(min=0)
    if not mass.any():
        return np.zeros(0, np.int64), np.zeros(0, np.int64)
    side = rng.choice(len(at), min(QUIET_SAMPLES, 2 * len(at)), p=mass / mass.sum())
    level = low[side] + mass[side] * rng.random(len(side))
    time = (history.end + np.log2(level) * half_life(history)).astype(np.int64)
    return side, time.clip(at[side] + 1, stop[side])


def _last_side(slots: np.ndarray, at: np.ndarray, wanted: np.ndarray, before: np.ndarray) -> np.ndarray:
    stamps = np.sort(slots * len(at) + np.arange(len(at)))
    return stamps[np.searchsorted(stamps, wanted * len(at) + np.searchsorted(at, before)) - 1] % len(at)


def _under_a_zero_row(rows: np.ndarray) -> Tensor:
    return torch.from_numpy(np.pad(rows, ((1, 0), (0, 0))))
