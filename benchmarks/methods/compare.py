"""Runs the methods on one data set, and keeps each one's scores and cost."""

import hashlib
import time
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.methods import embedders
from benchmarks.methods.als import ALS, als_on_all_history
from benchmarks.methods.deepwalk import DEEPWALK
from benchmarks.methods.pagerank import PAGERANK
from benchmarks.methods.sdne import SDNE
from benchmarks.methods.seal import BothEnds, SortPooling, seal
from benchmarks.methods.sets import DataSet
from linkstream.encoders.model import Model
from linkstream.evaluation.boosting import boosted
from linkstream.evaluation.counters import pair_counters
from linkstream.evaluation.evaluate import train_for
from linkstream.evaluation.heuristics import adamic_adar, jaccard, untrained
from linkstream.evaluation.results import LIGHTGBM, MODEL, Answers, summarise
from linkstream.evaluation.served import served
from linkstream.evaluation.splits import Method, Split
from linkstream.offline.outputs import staged

WITH_MODEL: dict[str, Callable[[Model], Method]] = {
    MODEL: served,
    "2-SEAL + GRU": lambda model: seal(BothEnds, model),
    "SEAL + GRU": lambda model: seal(SortPooling, model),
}
STANDALONE: dict[str, Method] = {
    "2-SEAL": seal(BothEnds),
    "SEAL": seal(SortPooling),
    "Two-sided GAT": embedders.two_sided_gat,
    "R-GCN": embedders.rgcn,
    "GraphSAGE": embedders.graphsage,
    "GCN": embedders.gcn,
    "SGC": embedders.sgc,
    "SDNE": SDNE,
    "DeepWalk": DEEPWALK,
    "ALS": ALS,
    "ALS, all history": als_on_all_history,
    "Personalised PageRank": PAGERANK,
    LIGHTGBM: boosted(pair_counters),
    "Adamic-Adar": untrained(adamic_adar),
    "Jaccard": untrained(jaccard),
}
METHODS = [*WITH_MODEL, *STANDALONE]


class Run(NamedTuple):
    scores: np.ndarray
    fit_seconds: float  # of CPU time, like the next
    pair_seconds: float


def compare(data: DataSet, names: Collection[str], kept: Path, resamples: int) -> dict[str, Any]:
    """The results as in `metrics.json`, with `costs`. What `kept` holds for the same split is not run again."""
    split, runs = data.split, {}
    kept = kept / _fingerprint(split)
    model = cache(lambda: _model(data, kept / "model"))
    for name in (name for name in METHODS if name in names):
        path = kept / (f"{name} {model().fingerprint}.npz" if name in WITH_MODEL else f"{name}.npz")
        if not path.exists():
            run = _run(WITH_MODEL[name](model()) if name in WITH_MODEL else STANDALONE[name], split)
            if name == MODEL:
                run = run._replace(fit_seconds=model().report["cpu_seconds"])
            with staged(path) as draft:
                np.savez(draft, **run._asdict())
        with np.load(path) as stored:
            runs[name] = Run(**stored)
    answers = Answers(split.test.pairs, {name: run.scores for name, run in runs.items()})
    costs = {name: (float(run.fit_seconds), float(run.pair_seconds)) for name, run in runs.items()}
    return summarise([answers], [MODEL], resamples, split.seed) | {"costs": costs}


def _model(data: DataSet, folder: Path) -> Model:
    if not folder.exists():
        started = time.process_time()
        model = train_for(data.split, data.settings, data.horizon)
        with staged(folder) as draft:
            replace(model, report=model.report | {"cpu_seconds": time.process_time() - started}).save(draft)
    return Model.load(folder)


def _run(method: Method, split: Split) -> Run:
    """Scoring is timed from the events on, with no graph built yet, once compiled code is loaded."""
    view, pairs = split.test.view, split.test.asked
    started = time.process_time()
    scorer = method(split)
    fit_seconds = time.process_time() - started
    scorer(view, pairs[:1])
    started = time.process_time()
    scores = scorer(replace(view), pairs)
    return Run(scores.astype(np.float64), fit_seconds, (time.process_time() - started) / len(pairs))


def _fingerprint(split: Split) -> str:
    parts = split.test.pairs["a", "b", "label"], split.test.view.events["ts", "a", "b", "amount"]
    return hashlib.sha256(b"".join(part.to_numpy().tobytes() for part in parts)).hexdigest()[:12]
