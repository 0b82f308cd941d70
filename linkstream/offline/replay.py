"""Runs the engine over a history, in one process and with no broker."""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

import polars as pl

from linkstream.encoders.model import Model
from linkstream.encoders.spec import Spec
from linkstream.engine.attributes import check_declared
from linkstream.engine.cores import ONE_CORE, Cores
from linkstream.engine.predictor import Predictor
from linkstream.engine.update import Updater
from linkstream.offline.progress import with_progress
from linkstream.schemas.attributes import values_of
from linkstream.schemas.errors import LinkstreamError
from linkstream.schemas.events import FORGET, split_attributes
from linkstream.state.tracks import Tracks

if TYPE_CHECKING:
    from linkstream.engine.refresh import Graph, Refresh

EVENTS_PER_CHUNK = 250_000
LARGEST_ROOM = 2 << 30


def check_relations(spec: Spec, rows: pl.DataFrame) -> None:
    if unknown := set(rows["relation"].unique()) - {*spec.relations, FORGET}:
        raise LinkstreamError(
            f"the model knows the relations {', '.join(spec.relations)}, and got {', '.join(sorted(unknown))}. "
            "Leave those out, or train a model on them"
        )


def checked(spec: Spec, events: pl.DataFrame) -> pl.DataFrame:
    """`events`, unless the model cannot read them."""
    others, attributes = split_attributes(events) if spec.attribute_width else (events, events.clear())
    check_relations(spec, others)
    for values in values_of(attributes.head(1)):
        check_declared(spec, values.numbers, values.words)
    return events


class Replay:
    """Moves forward through events that are `in_order`."""

    def __init__(
        self, model: Model, events: pl.DataFrame, device: str = "cpu", cores: Cores = ONE_CORE, to_come: int = 0
    ) -> None:
        """`to_come` is about how many more events `extend` will bring."""
        self.model, self.tracks = model, Tracks(model.spec, room=min((len(events) + to_come) << 9, LARGEST_ROOM))
        self._updater, self._device = Updater(Predictor(model), self.tracks, cores), device
        self._events = events.clear()
        self.extend(events)

    def extend(self, events: pl.DataFrame) -> None:
        """Add later events."""
        checked(self.model.spec, events)
        self._events = self._events.vstack(events) if len(self._events) else events

    def records(self, until: int | None = None, predict: bool = True) -> Iterator[pl.DataFrame]:
        """Apply the events before `until`, or all that remain, and yield their edge records in chunks."""
        count = len(self._events) if until is None else self._events["ts"].search_sorted(until, "left")
        due, self._events = self._events[:count], self._events[count:]
        chunks = list(due.iter_slices(EVENTS_PER_CHUNK))
        for chunk in with_progress(chunks, "Replaying events") if len(chunks) > 1 else chunks:
            yield self._updater.records(chunk, predict)

    def advance(self, until: int) -> None:
        for _ in self.records(until, predict=False):
            pass

    def as_of(self, at: int) -> Refresh:
        self.advance(at)
        return self._graph.as_of(at)

    @cached_property
    def _graph(self) -> Graph:
        from linkstream.engine.refresh import Graph  # PyTorch Geometric takes seconds to import

        return Graph(self.model, self.tracks, self._device)
