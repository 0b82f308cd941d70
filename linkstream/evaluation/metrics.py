"""The figures and curves of one question, with percentile bootstrap intervals.

Every method is measured on the same resamples, so the intervals of their differences are paired.
"""

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
import polars as pl
from sklearn import config_context
from sklearn.metrics import auc, roc_curve

LOWER_IS_BETTER = ("log_loss", "calibration_error")
BINS, POINTS, TOP = 10, 100, 10
SUREST = 1e-15  # how near to 0 or 1 a probability counts in the log loss


class Ordering:
    """How well scores put the links first. Rows that no link's score separates are pooled, to resample quickly."""

    def __init__(self, label: np.ndarray, score: np.ndarray) -> None:
        marks = np.unique(score[label])
        level = np.searchsorted(marks, score, "left") + np.searchsorted(marks, score, "right")
        self._cells, self._cell = np.unique(2 * level + label, return_inverse=True)

    def figures(self, weight: np.ndarray) -> dict[str, float]:
        """Accuracy is where as many rows are called links as are links, which needs no threshold."""
        false, true, rate = self._curve(weight)
        called = rate * true + (1 - rate) * false
        return {
            "roc_auc": auc(false, true),
            "average_precision": np.diff(true) @ (rate * true[1:] / called[1:]),
            "accuracy": 1 - 2 * rate * (1 - np.interp(rate, called, true)),
        }

    def curves(self, weight: np.ndarray) -> dict[str, Any]:
        false, true, rate = self._curve(weight)
        even = np.linspace(0, 1, POINTS + 1)
        along, reached = 2 * even, np.searchsorted(true, even[1:] * true[-1])
        precision = rate * true[reached] / (rate * true + (1 - rate) * false)[reached]
        return {
            "roc": _listed(np.interp(along, false + true, false), np.interp(along, false + true, true)),
            "precision_recall": _listed(even[1:], precision),
        }

    def _curve(self, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        pooled, (level, label) = np.bincount(self._cell, weight), np.divmod(self._cells, 2)
        false, true, _ = roc_curve(label, level, sample_weight=pooled, drop_intermediate=False)
        return false, true, float(pooled @ label / pooled.sum())


class Ranking:
    """Where each link stands among its rivals, which follow it in the rows. Ties are broken at random, on average."""

    def __init__(self, label: np.ndarray, score: np.ndarray) -> None:
        self._links, units = np.flatnonzero(label), score.reshape(label.sum(), -1)
        above, through = (units > units[:, :1]).sum(axis=1), (units >= units[:, :1]).sum(axis=1)
        harmonic = np.r_[0, np.cumsum(1 / np.arange(1, units.shape[1] + 1))]
        self._reciprocal = (harmonic[through] - harmonic[above]) / (through - above)
        self._in_top = np.clip((TOP - above) / (through - above), 0, 1)

    def figures(self, weight: np.ndarray) -> dict[str, float]:
        share = weight[self._links] / weight[self._links].sum()
        return {"mrr": share @ self._reciprocal, f"recall_at_{TOP}": share @ self._in_top}


class Calibration:
    """Probabilities against outcomes, in bins that each expect as many links, which suits any base rate."""

    def __init__(self, label: np.ndarray, probability: np.ndarray, weight: np.ndarray) -> None:
        self._label, self._probability = label, probability.clip(SUREST, 1 - SUREST)
        self._loss = -np.log(np.where(label, self._probability, 1 - self._probability))
        shares, expected = np.arange(1, BINS) / BINS, weight * self._probability
        cuts = np.quantile(self._probability, shares, weights=expected, method="inverted_cdf")
        self._bin = np.unique(np.searchsorted(cuts, self._probability), return_inverse=True)[1]

    def figures(self, weight: np.ndarray) -> dict[str, float]:
        rows, expected, observed = self._sums(weight)
        return {
            "log_loss": weight @ self._loss / rows.sum(),
            "calibration_error": abs(observed - expected).sum() / rows.sum(),
            "observed_to_expected": observed.sum() / expected.sum(),
        }

    def rates(self, weight: np.ndarray) -> np.ndarray:
        """The predicted and the observed rate, `[2, bins]`, with NaN where a bin has no weight."""
        rows, *sums = self._sums(weight)
        return np.array(sums) / np.where(rows > 0, rows, np.nan)

    def _sums(self, weight: np.ndarray) -> list[np.ndarray]:
        return [np.bincount(self._bin, weight * each) for each in (1, self._probability, self._label)]


def measure(
    pairs: pl.DataFrame,
    scores: dict[str, np.ndarray],
    probabilities: Collection[str],
    ranked: bool,
    resamples: int,
    seed: int,
) -> dict[str, dict[str, Any]]:
    """Per method, its `metrics` and `curves`. `lead` is how much better the first method is than this one.

    `pairs` has `label`, `weight` and `unit`, and both labels. `probabilities` names the methods that give them.
    """
    label, weight = pairs["label"].to_numpy(), pairs["weight"].to_numpy()
    orderings = {name: Ordering(label, score) for name, score in scores.items()}
    rankings = {name: Ranking(label, score) for name, score in scores.items() if ranked}
    calibrations = {name: Calibration(label, scores[name], weight) for name in scores if name in probabilities}
    figures: dict[str, list[dict]] = {name: [] for name in scores}
    rates: dict[str, list[np.ndarray]] = {name: [] for name in calibrations}
    with config_context(assume_finite=True, skip_parameter_validation=True):
        for drawn in _weightings(pairs, resamples, np.random.default_rng(seed)):
            for name in scores:
                gauges = (each[name] for each in (orderings, rankings, calibrations) if name in each)
                figures[name].append({key: value for gauge in gauges for key, value in gauge.figures(drawn).items()})
            for name, calibration in calibrations.items():
                rates[name].append(calibration.rates(drawn))
    tables = {name: pl.DataFrame(rows) for name, rows in figures.items()}
    found = {
        name: {"metrics": _intervals(table, next(iter(tables.values()))), "curves": orderings[name].curves(weight)}
        for name, table in tables.items()
    }
    for name, drawn_rates in rates.items():
        predicted, observed = np.stack(drawn_rates, axis=2)
        found[name]["curves"]["calibration"] = [
            {"predicted": _rounded(x[0]), "observed": _interval(y)} for x, y in zip(predicted, observed, strict=True)
        ]
    return found


def _weightings(pairs: pl.DataFrame, resamples: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """The rows' own weights, then those of each resample that holds both labels."""
    label, weight = pairs["label"].to_numpy(), pairs["weight"].to_numpy()
    units, unit = np.unique(pairs["unit"].to_numpy(), return_inverse=True)
    yield weight
    for _ in range(resamples):
        drawn = weight * np.bincount(rng.integers(len(units), size=len(units)), minlength=len(units))[unit]
        if drawn[label].any() and drawn[~label].any():
            yield drawn


def _intervals(table: pl.DataFrame, first: pl.DataFrame) -> dict[str, dict[str, Any]]:
    found: dict[str, dict[str, Any]] = {column.name: _interval(column.to_numpy()) for column in table}
    for name in found:
        if table is not first and name in first.columns and name != "observed_to_expected":
            lead = (first[name] - table[name]).to_numpy()
            found[name]["lead"] = _interval(-lead if name in LOWER_IS_BETTER else lead)
    return found


def _interval(values: np.ndarray) -> dict[str, float]:
    """The first value, and the middle 95% of all."""
    low, high = np.nanquantile(values, [0.025, 0.975])
    return {"value": _rounded(values[0]), "low": _rounded(low), "high": _rounded(high)}


def _listed(x: np.ndarray, y: np.ndarray) -> dict[str, list[float]]:
    return {"x": list(map(_rounded, x)), "y": list(map(_rounded, y))}


def _rounded(value: float) -> float:
    return float(f"{value:.5g}")
