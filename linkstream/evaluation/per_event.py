"""The question that each event's record answers: does this pair meet again within the horizon?"""

import numpy as np
import polars as pl

from linkstream.evaluation.boosting import boost
from linkstream.evaluation.counters import event_counters
from linkstream.evaluation.questions import EVENT, some
from linkstream.evaluation.views import View, by_part

LEARNT = 200_000  # the latest events per relation, for LightGBM


class EventQuestion:
    """Events from the first third of the horizon after the cutoff, as far as their own horizon is seen."""

    def __init__(self, whole: View, cutoff: int, horizon: int, most: int, seed: int) -> None:
        self.events = whole.until(min(cutoff + horizon // 3, whole.at - horizon)).events
        rows = _labelled(whole.events, horizon)[: len(self.events)].with_row_index("row")
        rows = rows.filter(pl.col("a") != pl.col("b"))
        in_relation = pl.int_range(pl.len()).over("relation")
        self._learnt = rows.filter(pl.col("ts") + horizon < cutoff).reverse().filter(in_relation < LEARNT).reverse()
        later = rows.filter(pl.col("ts") >= cutoff)
        asked = some(later, len(later), np.random.default_rng(seed)).filter(in_relation < most).sort("row")
        # A pair's events share their fate, so the bootstrap takes them together.
        self.pairs = asked.with_columns(question=pl.lit(EVENT), weight=1.0, unit="pair")
        self.rows, self._seed = asked["row"].to_numpy(), seed

    def recency(self) -> np.ndarray:
        """The shorter the pause before the event, the higher."""
        pause = self.events.select(pl.col("ts").diff().over("relation", "pair").fill_null(2**62)).to_series()
        return -pause.to_numpy()[self.rows]

    def boosted(self) -> np.ndarray:
        """LightGBM on running counters, fitted to events whose horizon ended before the cutoff."""

        def answer(part: pl.DataFrame, relation: str) -> np.ndarray:
            learnt = self._learnt.filter(pl.col("relation") == relation)
            inputs = event_counters(self.events, np.r_[learnt["row"], part["row"]])
            return boost(inputs[: len(learnt)], learnt["label"].to_numpy(), self._seed)(inputs[len(learnt) :])

        return by_part(self.pairs, ["relation"], answer)


def _labelled(events: pl.DataFrame, horizon: int) -> pl.DataFrame:
    moment = ["relation", "pair", "ts"]
    wait = (pl.col("ts").shift(-1) - pl.col("ts")).over("relation", "pair")
    moments = events.select(moment).unique(maintain_order=True).with_columns(label=(wait <= horizon).fill_null(False))
    return events.select(*moment, "a", "b").join(moments, moment, "left", maintain_order="left")
