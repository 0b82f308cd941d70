"""What the features add to a classifier of nodes, beside IBM's Graph Feature Preprocessor.

FOLDER holds RELATION.parquet files and labels.parquet (`node, ts, label`). MODEL was trained before the labels that
are used. `--gfp` needs labels that all have one time.
"""

import argparse
from pathlib import Path

import lightgbm
import numpy as np
import polars as pl
import polars.selectors as cs
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import PredefinedSplit, StratifiedKFold

import linkstream
from benchmarks.peers import ibm
from linkstream.schemas.times import parse_time

OWN = cs.matches(r"^(days_since_|active_bins|count_|amount_)|_count_(in|out)_")
DAY = 86_400


def preprocessed(transfers: pl.DataFrame, labels: pl.DataFrame) -> np.ndarray:
    """The preprocessor describes payments, so a node gets the mean and the maximum over those sent and received."""
    past = transfers.filter(pl.col("ts") < labels["ts"].unique().item()).sort("ts")
    _, ends = np.unique(np.r_[past["src"], past["dst"]], return_inverse=True)
    edges = np.column_stack([np.arange(len(past)), *np.split(ends, 2), past["ts"].dt.epoch("s"), past["amount"]])
    settings = {"vertex_stats_cols": [3, 4], "vertex_stats_tw": 365 * DAY, "lc-cycle_len": 6}
    settings["vertex_stats_feats"] = list(range(11))
    for pattern in ("fan", "degree", "scatter-gather", "temp-cycle", "lc-cycle"):
        settings |= {pattern: True, f"{pattern}_tw": 30 * DAY, f"{pattern}_bins": [2, 3, 4, 5, 6, 10, 20]}
    settings |= {"time_window": 365 * DAY, "lc-cycle_tw": 10 * DAY}  # its default; 30 days is far slower
    _, features = ibm.preprocess(edges, settings, len(edges))
    found, nodes = pl.DataFrame(features[:, edges.shape[1] :]), labels.select("node")
    for end in ("src", "dst"):
        summary = pl.all().mean().name.suffix(f"_mean_{end}"), pl.all().max().name.suffix(f"_max_{end}")
        nodes = nodes.join(
            found.with_columns(node=past[end]).group_by("node").agg(summary), "node", "left", maintain_order="left"
        )
    return nodes.drop("node").to_numpy()


def held_out_scores(columns: np.ndarray, label: np.ndarray, splits: list) -> np.ndarray:
    settings = {"objective": "binary", "learning_rate": 0.05, "num_leaves": 15, "feature_fraction": 0.5, "verbose": -1}
    fits = ((lightgbm.train(settings, lightgbm.Dataset(columns[fit], label[fit]), 200), test) for fit, test in splits)
    return np.concatenate([booster.predict(columns[test]) for booster, test in fits])


def error_cut(truth: np.ndarray, scores: np.ndarray, baseline: np.ndarray) -> float:
    return 1 - (1 - roc_auc_score(truth, scores)) / (1 - roc_auc_score(truth, baseline))


def main(folder: Path, model_folder: Path, test_from: str | None, gfp: bool) -> None:
    model = linkstream.Model.load(model_folder)
    events = {path.stem: path for path in folder.glob("*.parquet") if path.stem != "labels"}
    labels = pl.read_parquet(folder / "labels.parquet").filter(pl.col("ts").dt.epoch("ms") >= model.spec.trained_until)
    found, label = linkstream.features(model, events, labels.select("node", "ts")), labels["label"].to_numpy()
    inputs = {"own counters": found.select(OWN).to_numpy(), "linkstream": found.select(cs.numeric()).to_numpy()}
    if gfp:
        inputs["preprocessor"] = np.c_[
            inputs["own counters"], preprocessed(pl.read_parquet(events["transfer"]), labels)
        ]
    splitter = StratifiedKFold(5, shuffle=True, random_state=0)
    if test_from:
        splitter = PredefinedSplit(np.where(labels["ts"].dt.epoch("ms") >= parse_time(test_from), 0, -1))
    splits = list(splitter.split(label, label))
    truth = np.concatenate([label[test] for _, test in splits])
    scores = {name: held_out_scores(columns, label, splits) for name, columns in inputs.items()}
    own, samples = scores.pop("own counters"), np.random.default_rng(0).integers(len(truth), size=(200, len(truth)))
    print(f"{len(truth):,} rows. own counters: ROC AUC {roc_auc_score(truth, own):.3f}")
    for name, score in scores.items():
        low, high = np.quantile([error_cut(truth[each], score[each], own[each]) for each in samples], [0.025, 0.975])
        cut = f"{error_cut(truth, score, own):.0%} ({low:.0%} to {high:.0%})"
        print(f"{name}: ROC AUC {roc_auc_score(truth, score):.3f}, error cut {cut}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("model_folder", metavar="model", type=Path)
    parser.add_argument("--test-from", help="Judge on the labels from this time on, instead of by five folds.")
    parser.add_argument("--gfp", action="store_true")
    main(**vars(parser.parse_args()))
