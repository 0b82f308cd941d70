"""The model's answers, from the code that serves it, and the answers of its parts alone."""

import numpy as np
import polars as pl
import torch
from torch import Tensor

from linkstream.encoders.bins import LAST
from linkstream.encoders.model import Model
from linkstream.encoders.spec import Spec
from linkstream.encoders.tracks import TrackEncoder
from linkstream.engine.packed_events import PackedEvents
from linkstream.engine.sides import KeyedSides, split_sides
from linkstream.evaluation.boosting import boosted
from linkstream.evaluation.splits import Method, Scorer, Split
from linkstream.evaluation.views import View, by_part
from linkstream.offline.replay import Replay
from linkstream.offline.score import score
from linkstream.schemas.columns import Packed
from linkstream.schemas.errors import LinkstreamError
from linkstream.schemas.events import EVENT
from linkstream.schemas.times import format_duration
from linkstream.state.table import Table


def model_events(model: Model, events: pl.DataFrame) -> pl.DataFrame:
    """What `run` would read of numbered events: the relations that its model knows."""
    return events.filter(pl.col("relation").is_in(list(model.spec.relations))).select(EVENT.names())


def horizon_of(model: Model | None, asked: int | None) -> int:
    if model and asked not in (None, model.spec.horizon):
        raise LinkstreamError(f"the model's horizon is {format_duration(model.spec.horizon)}. Leave out --horizon")
    return model.spec.horizon if model else Spec.horizon if asked is None else asked


def served(model: Model, device: str = "cpu") -> Method:
    """The probability that `score` and `link-scores` give."""

    def scorer(view: View, pairs: pl.DataFrame) -> np.ndarray:
        def answer(part: pl.DataFrame, trained_on: bool) -> np.ndarray | float:
            if not trained_on:
                return np.nan
            events = model_events(model, view.events)
            events = view.with_attributes(events) if model.spec.attribute_width else events
            return score(model, events, view.named(part), view.at, device)["probability"].to_numpy()

        return by_part(
            pairs.with_columns(trained_on=pl.col("relation").is_in(list(model.spec.relations))), ["trained_on"], answer
        )

    return lambda _: scorer


def served_events(model: Model, events: pl.DataFrame, since: int) -> np.ndarray:
    """The `probability` of each event's record, or NaN before `since` and where the model lacks the relation."""
    replay, found = Replay(model, model_events(model, events)), np.full(len(events), np.nan)
    replay.advance(since)
    published = events.select(pl.col("relation").is_in(list(model.spec.relations)) & (pl.col("ts") >= since))
    if records := list(replay.records()):
        found[published.to_series().to_numpy()] = pl.concat(records)["probability"].to_numpy()
    return found


def edge_gru(model: Model) -> Method:
    """The edge's own probability, which is published as `prior` and weights the graph. Only known pairs have one."""
    return lambda _: Parts(model).edge_probability


def node_grus(model: Model) -> Method:
    """The model has no head that reads only the two nodes, so LightGBM is fitted on their frozen encodings."""

    def fit(split: Split) -> Scorer:
        return boosted(Parts(model).node_encodings)(split)

    return fit


class Parts:
    """Reads the GRUs' states. The replay of the latest view is kept."""

    def __init__(self, model: Model) -> None:
        self._model, self._local = model, model.local()
        self._view: View | None = None

    @torch.inference_mode()
    def edge_probability(self, view: View, pairs: pl.DataFrame) -> np.ndarray:
        """The mean of both ends' views of each pair's edge, or NaN where there is none."""

        def answer(part: pl.DataFrame, relation: str) -> np.ndarray | float:
            if relation not in self._model.spec.relations:
                return np.nan
            keyed, edges = self._keyed(view, part), self._replayed(view).tracks.edges
            encoded, live = _encode(self._local.edge, edges, keyed.edges, view.at)
            found = self._local.edge_probability(encoded, torch.from_numpy(keyed.sides.relation)).numpy()
            return np.where(live, found, np.nan).reshape(-1, 2).mean(axis=1)

        return by_part(pairs, ["relation"], answer)

    @torch.inference_mode()
    def node_encodings(self, view: View, relation: str, pairs: pl.DataFrame) -> np.ndarray:
        """Both ends side by side: `[pairs, 2 * node width]`."""
        nodes = self._replayed(view).tracks.nodes
        encoded, _ = _encode(self._local.node, nodes, self._keyed(view, pairs).nodes, view.at)
        return encoded.numpy().reshape(len(pairs), -1)

    def _keyed(self, view: View, pairs: pl.DataFrame) -> KeyedSides:
        events = PackedEvents.of(view.named(pairs).with_columns(ts=view.at, id=None, amount=0.0, category=None))
        return split_sides(self._model.spec, events, events["ts"], np.ones((len(pairs), 2), bool))

    def _replayed(self, view: View) -> Replay:
        if view is not self._view:
            self._view, self._replay = view, Replay(self._model, model_events(self._model, view.events))
            self._replay.advance(view.at)
        return self._replay


def _encode(encoder: TrackEncoder, table: Table, keys: Packed, at: int) -> tuple[Tensor, np.ndarray]:
    """Each key's encoded track, and whether it is live. One that is not reads as never seen."""
    slots, place = np.unique(table.locate(keys), return_inverse=True)
    rows = table.rows[slots]
    live = encoder.layout.is_live(rows[:, LAST], at)
    rows[~live] = 0
    return encoder(encoder.read(rows, at))[place], live[place]
