"""The two protocols: what methods may learn from, and what they are then asked."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from linkstream.evaluation import questions
from linkstream.evaluation.questions import HIDDEN, KNOWN, NEW
from linkstream.evaluation.views import View
from linkstream.schemas.errors import LinkstreamError
from linkstream.schemas.times import DAY, format_duration, format_time

OUT_OF_TIME, EDGE_SAMPLING = "out-of-time", "edge-sampling"
HIDDEN_SHARE = 0.1
EARLIER_CUTOFFS, FURTHER_HIDINGS = 8, 3  # the folds that baselines learn from


class Sizes(NamedTuple):
    """The most that is asked per relation."""

    pairs: int = 50_000  # known pairs, hidden edges or events
    links: int = 1_000  # new links to rank
    rivals: int = 199  # per ranked link
    unlinked: int = 100_000  # draws for the calibration of new links
    resamples: int = 200

    @property
    def for_training(self) -> Sizes:
        return self._replace(pairs=min(self.pairs, 20_000), links=1_000, rivals=min(self.rivals, 19))


class Fold(NamedTuple):
    view: View
    pairs: pl.DataFrame  # labelled rows, with their `question` and `relation`

    @property
    def asked(self) -> pl.DataFrame:
        """The pairs as a method gets them."""
        return self.pairs.select("question", "relation", "a", "b")


@dataclass(frozen=True)
class Split:
    test: Fold
    draw_training: Callable[[], list[Fold]]
    seed: int

    @cached_property
    def training(self) -> list[Fold]:
        """Oldest first. Their labels, too, come only from the events of the test's view."""
        return [fold for fold in self.draw_training() if len(fold.pairs)]


Scorer = Callable[[View, pl.DataFrame], np.ndarray]  # higher is likelier, and NaN is no answer
Method = Callable[[Split], Scorer]


def default_cutoff(whole: View, horizon: int) -> int:
    """Leaves a third of a horizon of events whose own horizon is seen."""
    cutoff = whole.at - horizon * 4 // 3
    return cutoff - cutoff % DAY if horizon >= 3 * DAY else cutoff


def out_of_time(whole: View, cutoff: int, horizon: int, sizes: Sizes, seed: int) -> Split:
    """Methods read the events before `cutoff`, and are asked about the horizon after it."""
    start = whole.events["ts"][0]
    if not start + horizon < cutoff <= whole.at - horizon:
        raise LinkstreamError(
            f"expected more than a horizon of {format_duration(horizon)} on each side of the cutoff "
            f"{format_time(cutoff)}, and the events span {(whole.at - 1 - start) / DAY:.4g} days, from "
            f"{format_time(start)} to {format_time(whole.at - 1)}. Give more history, a shorter --horizon or another "
            "--cutoff"
        )
    past = whole.until(cutoff)
    earlier = [cutoff - horizon - step * horizon // 3 for step in reversed(range(EARLIER_CUTOFFS))]
    return Split(
        _fold_at(whole, cutoff, horizon, sizes, seed),
        lambda: [_fold_at(past, at, horizon, sizes.for_training, seed) for at in earlier if at > start],
        seed,
    )


def edge_sampling(whole: View, relations: Collection[str], sizes: Sizes, seed: int) -> Split:
    """A tenth of the live edges of `relations` lose all their events, and methods are asked to find them."""
    test = _hiding(whole, relations, sizes, np.random.default_rng(seed))
    streams = np.random.default_rng(seed).spawn(FURTHER_HIDINGS)
    return Split(test, lambda: [_hiding(test.view, relations, sizes.for_training, rng) for rng in streams], seed)


def at_base_rate(whole: View, view: View, horizon: int, sizes: Sizes, seed: int) -> Fold:
    """Weighted pairs that stand for all those without an edge in `view`."""
    rng, later = np.random.default_rng(seed), whole.until(view.at + horizon)
    parts = {
        (questions.UNLINKED, name): questions.unlinked_pairs(graph, later.meetings(name, view.at), sizes.unlinked, rng)
        for name, graph in view.graphs.items()
    }
    return Fold(view, tagged(parts))


def tagged(parts: dict[tuple[str, str], pl.DataFrame]) -> pl.DataFrame:
    return pl.concat(rows.with_columns(question=pl.lit(q), relation=pl.lit(r)) for (q, r), rows in parts.items())


def _fold_at(whole: View, at: int, horizon: int, sizes: Sizes, seed: int) -> Fold:
    view, later, parts = whole.until(at), whole.until(at + horizon), {}
    for name, graph in view.graphs.items():
        coming, rng = later.meetings(name, at), np.random.default_rng([seed, at])
        parts[KNOWN, name] = questions.known_pairs(graph, coming, sizes.pairs, rng)
        parts[NEW, name] = questions.ranked_links(graph, coming, sizes.links, sizes.rivals, rng)
    return Fold(view, tagged(parts))


def _hiding(whole: View, relations: Collection[str], sizes: Sizes, rng: np.random.Generator) -> Fold:
    edges = {name: whole.graphs[name].edges for name in relations}
    hidden = {name: questions.some(rows, round(HIDDEN_SHARE * len(rows)), rng) for name, rows in edges.items()}
    gone = pl.concat(rows.select("pair", relation=pl.lit(name)) for name, rows in hidden.items())
    view, parts = replace(whole, events=whole.events.join(gone, gone.columns, "anti", maintain_order="left")), {}
    for name, rows in hidden.items():
        parts[HIDDEN, name] = questions.hidden_links(whole.graphs[name], rows, sizes.pairs, rng)
        parts[NEW, name] = questions.ranked_links(view.graphs[name], rows, sizes.links, sizes.rivals, rng)
    return Fold(view, tagged(parts))
