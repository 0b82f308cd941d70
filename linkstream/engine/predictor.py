"""Turns the rows that events left behind into the figures of their records."""

from typing import NamedTuple

import numpy as np

from linkstream.encoders.bins import AMOUNT, COUNT, LAST, Sides
from linkstream.encoders.kernels import take
from linkstream.encoders.model import Model
from linkstream.schemas.times import SECOND

FIGURES = ("probability", "prior", "count", "amount_sum", "seconds_since_last")
WORTH_A_CALL = 2048  # events


class Question(NamedTuple):
    sent: Sides
    rows: tuple[np.ndarray, ...]  # each event's edge before it, that edge after it, and its sender after it
    figures: np.ndarray  # float64 `[FIGURES, events]`, with NaN for null. It gets the answers,
    places: np.ndarray  # in these columns


class Predictor:
    """A call of the networks has a fixed cost, so small questions wait for each other. A worker's shards share one."""

    def __init__(self, model: Model) -> None:
        self.model, self.network, self._waiting = model, model.local(), list[Question]()

    def ask(self, question: Question) -> None:
        """Threads may ask at once."""
        if len(question.places) < WORTH_A_CALL:
            self._waiting.append(question)
        else:
            question.figures[:, question.places] = self._figures(question.sent, *question.rows)

    def answer(self, at_least: int = 1) -> None:
        """Answer the waiting questions, if they have so many events."""
        if sum(counts := [len(each.places) for each in self._waiting]) < at_least:
            return
        asked, self._waiting = self._waiting, []
        sent = Sides(*map(np.concatenate, zip(*(each.sent for each in asked), strict=True)))
        found = self._figures(sent, *map(np.concatenate, zip(*(each.rows for each in asked), strict=True)))
        for each, figures in zip(asked, np.split(found, np.cumsum(counts[:-1], dtype=int), axis=1), strict=True):
            each.figures[:, each.places] = figures

    def _figures(self, sent: Sides, before: np.ndarray, edges: np.ndarray, nodes: np.ndarray) -> np.ndarray:
        known, (prior, seconds) = np.flatnonzero(before[:, LAST] > 0), np.full((2, len(before)), np.nan)
        before = take(before, known)
        prior[known] = self.network.prior(before, sent.at[known], sent.relation[known])
        seconds[known] = (sent.at[known] - before[:, LAST]) / SECOND
        return np.stack([self.network.predict(edges, nodes, sent), prior, edges[:, COUNT], edges[:, AMOUNT], seconds])
