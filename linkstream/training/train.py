"""Fits a model to a history of events."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import polars as pl
import torch

from linkstream.encoders.graph import GraphNetwork
from linkstream.encoders.model import Model
from linkstream.encoders.spec import Spec
from linkstream.schemas.errors import LinkstreamError
from linkstream.schemas.events import check_some, split_attributes
from linkstream.schemas.settings import Settings
from linkstream.schemas.times import DAY, SECOND, format_duration, format_time
from linkstream.training.attributes import with_attributes
from linkstream.training.graph_stage import fit_graph
from linkstream.training.history import History
from linkstream.training.link_stage import fit_links, link_samples
from linkstream.training.local_stage import fit_local
from linkstream.training.reference import reference
from linkstream.training.report import summarise

HORIZONS_NEEDED = 1.25
CATEGORIES, CATEGORY_EVENTS = 255, 20  # the most that a model knows, and the fewest events that one needs


def train(
    events: pl.DataFrame, settings: Settings, horizon: int = 90 * DAY, until: int | None = None, seed: int = 0
) -> Model:
    """A calibrated model from events that are `in_order`. Nothing at or after `until` is read, even as a label."""
    history = read_history(events, settings, horizon, until)
    spec, rng = history.spec, np.random.default_rng(seed)
    with repeatable(rng):
        local = fit_local(history, rng)
        graph = fit_graph(history, Model.of(spec, local, GraphNetwork(spec, local), {}), rng)
        fit_links(graph, link_samples(history, Model.of(spec, local, graph, {}), rng))
        bands = reference(Model.of(spec, local, graph, {}), history.events)
    return Model.of(spec, local, graph, summarise(history) | {"seed": seed, "reference": bands})


def read_history(events: pl.DataFrame, settings: Settings, horizon: int, until: int | None) -> History:
    """The events before `until`, with the shape of a model for them."""
    if horizon < SECOND:
        raise LinkstreamError(f"expected a horizon of 1s or more, got {horizon}ms")
    events, attributes = split_attributes(events)
    if until is not None:
        events = events[: events["ts"].search_sorted(until, "left")]
    check_some(events, "" if until is None else f" before {format_time(until)}")
    start, end = events["ts"][0], events["ts"][-1] + 1
    if end - start < HORIZONS_NEEDED * horizon:
        raise LinkstreamError(
            f"a horizon of {format_duration(horizon)} needs {HORIZONS_NEEDED * horizon / DAY:.4g} days of history, "
            f"and the events span {(end - 1 - start) / DAY:.4g}, from {format_time(start)} to {format_time(end - 1)}. "
            "Give more history or a shorter --horizon"
        )
    relations = {name: settings.relation(name) for name in sorted(events["relation"].unique())}
    types = {name: (relation.src, relation.dst) for name, relation in relations.items()}
    spec = with_attributes(Spec(types, _categories(events), horizon, trained_until=end), attributes)
    return History(spec, events, end, attributes)


@contextmanager
def repeatable(rng: np.random.Generator) -> Iterator[None]:
    """Seeds torch for the block, and holds it to one thread, as sums otherwise depend on the number of cores."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.random.fork_rng(devices=[]), torch.enable_grad():
            torch.default_generator.manual_seed(int(rng.integers(2**63)))
            yield
    finally:
        torch.set_num_threads(threads)


def _categories(events: pl.DataFrame) -> tuple[str, ...]:
    counts = events["category"].drop_nulls().value_counts().filter(pl.col("count") >= CATEGORY_EVENTS)
    return tuple(counts.sort("count", "category", descending=[True, False])["category"][:CATEGORIES])
