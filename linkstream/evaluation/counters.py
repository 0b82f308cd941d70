"""The figures that an analyst would hand to gradient boosting."""

import numpy as np
import polars as pl
from numba import njit

from linkstream.evaluation.graphs import Graph, ends, pair_key
from linkstream.evaluation.heuristics import STRUCTURAL, adamic_adar
from linkstream.evaluation.views import View
from linkstream.schemas.times import DAY

HALF_LIVES = (1.0, 7.0, 30.0, 120.0)  # days


def node_counters(view: View) -> np.ndarray:
    """Every node's activity and degree in each relation: `[nodes, columns]`, NaN where it has none."""
    columns, nodes = [], np.arange(len(view.names))
    for graph in view.graphs.values():
        sides = pl.concat(graph.events.select("ts", "amount", key=end, sent=end == "a") for end in "ab")
        fresh = graph.events.group_by("pair").agg(pl.col("a", "b", "ts").first()).sort("pair")
        novelty = graph.matrix(0.5 ** ((view.at - fresh["ts"].to_numpy()) / (30 * DAY))).sum(axis=1)
        columns += [_summaries(sides, view.at, nodes), graph.degree, novelty]
    return np.column_stack(columns).astype(np.float32)


def pair_counters(view: View, relation: str, pairs: pl.DataFrame) -> np.ndarray:
    """The pair's own activity, both ends' counters and their shared structure: `[pairs, columns]`."""
    (a, b), nodes, own = ends(pairs), node_counters(view), view.graphs[relation]
    columns = [nodes[a], nodes[b], _edge_summaries(own, view.at, a, b), *(f(own, a, b) for f in STRUCTURAL.values())]
    columns += [adamic_adar(graph, a, b, steps=2) for graph in view.graphs.values() if graph is not own]
    return np.column_stack(columns).astype(np.float32)


def event_counters(events: pl.DataFrame, rows: np.ndarray) -> np.ndarray:
    """Running figures of the edge and the payer, up to and including each of the sorted `rows`: `[rows, columns]`."""
    (a, b), day = ends(events), events["ts"].to_numpy() / DAY
    edge = events.select(pl.struct("relation", "pair").rank("dense").cast(pl.Int64)).to_series().to_numpy()
    wanted, lives = np.zeros(len(events), bool), np.array(HALF_LIVES)
    wanted[rows] = True
    of_edge = _running(edge, day, a < b, wanted, lives)
    sent = np.tile([True, False], len(events))
    of_payer = _running(np.c_[a, b].ravel(), np.repeat(day, 2), sent, np.repeat(wanted, 2) & sent, lives)
    amount = np.arcsinh(events["amount"].to_numpy()[rows])
    return np.column_stack([of_edge, of_payer, amount, day[rows] % 1, day[rows] % 7]).astype(np.float32)


def _edge_summaries(graph: Graph, at: int, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    sides = graph.events.select("ts", "amount", key="pair", sent=pl.col("a") < pl.col("b"))
    found = _summaries(sides, at, pair_key(a, b))
    found[:, 0] = np.where(a < b, found[:, 0], 1 - found[:, 0])
    return found


def _summaries(sides: pl.DataFrame, at: int, keys: np.ndarray) -> np.ndarray:
    """Rows of `key`, `ts`, `amount` and `sent`, summed up for each of `keys`. The share sent comes first."""
    age = pl.col("age")
    summed = (
        sides.with_columns(age=(at - pl.col("ts")) / DAY)
        .group_by("key")
        .agg(
            pl.col("sent").mean(),
            *((0.5 ** (age / life)).sum().alias(f"decayed_{life}") for life in HALF_LIVES),
            count=pl.len(),
            size=pl.col("amount").abs().log1p().mean(),
            silence=age.min(),
            tenure=age.max(),
            days=age.floor().n_unique(),
        )
    )
    found = pl.DataFrame({"key": keys}).join(summed, "key", "left", maintain_order="left").drop("key")
    return found.cast(pl.Float32).to_numpy(writable=True)


@njit(cache=True, nogil=True)
def _running(key, day, forward, wanted, half_lives):  # type: ignore[no-untyped-def]
    """Per wanted row: the pause, tenure, events, those in its direction, days, and decayed events and days."""
    state = np.zeros((key.max() + 1, 5 + 2 * len(half_lives)))
    found, kept = np.empty((wanted.sum(), state.shape[1]), np.float32), 0
    for i in range(len(key)):
        row = state[key[i]]
        pause, new_day = day[i] - row[0], np.floor(day[i]) > row[0]
        row[0], row[1] = day[i], row[1] if row[2] else day[i]
        row[2], row[3], row[4] = row[2] + 1, row[3] + forward[i], row[4] + new_day
        for place, half_life in enumerate(half_lives):
            factor = 0.5 ** (pause / half_life)
            row[5 + 2 * place] = row[5 + 2 * place] * factor + 1
            row[6 + 2 * place] = row[6 + 2 * place] * factor + new_day
        if wanted[i]:
            for column in range(len(row)):  # a slice assignment takes seconds to compile
                found[kept, column] = row[column]
            found[kept, 0], found[kept, 1] = pause if row[2] > 1 else np.inf, day[i] - row[1]
            found[kept, 3] = (row[3] if forward[i] else row[2] - row[3]) / row[2]
            kept += 1
    return found
