import numpy as np
import polars as pl
import pytest
from sklearn.metrics import average_precision_score, log_loss, roc_auc_score

from linkstream.evaluation.metrics import measure


def measured(label, scores, weight=1.0, unit=None, probabilities=(), ranked=False, resamples=0):
    pairs = pl.DataFrame({"label": np.array(label, bool)})
    pairs = pairs.with_columns(weight=weight, unit=np.arange(len(label)) if unit is None else unit)
    return measure(pairs, {name: np.array(s, float) for name, s in scores.items()}, probabilities, ranked, resamples, 0)


def values(method):
    return {name: found["value"] for name, found in method["metrics"].items()}


def test_figures_equal_scikit_learns_with_ties_and_weights():
    rng = np.random.default_rng(0)
    score, weight = rng.uniform(0.01, 0.5, 500).round(2), rng.uniform(1, 9, 500)
    label = rng.random(500) < score / 3
    found = values(measured(label, {"m": score}, weight, probabilities=["m"])["m"])
    for name, metric in {
        "roc_auc": roc_auc_score,
        "average_precision": average_precision_score,
        "log_loss": log_loss,
    }.items():
        assert found[name] == pytest.approx(metric(label, score, sample_weight=weight), rel=1e-4)


def test_accuracy_calls_as_many_links_as_there_are():
    found = measured([1, 0, 1, 0, 0], {"m": [9, 8, 7, 6, 5], "flat": [1] * 5})
    assert values(found["m"])["accuracy"] == 0.6
    assert values(found["flat"])["accuracy"] == pytest.approx(0.4**2 + 0.6**2)


def test_a_tied_link_gets_the_mean_of_its_possible_ranks():
    first, eleventh, tied = [9] + [0] * 19, [5] + [6] * 10 + [0] * 9, [0] * 20
    label, unit = np.arange(60) % 20 == 0, np.arange(60) // 20
    found = values(measured(label, {"m": first + eleventh + tied}, unit=unit, ranked=True)["m"])
    assert found["mrr"] == pytest.approx((1 + 1 / 11 + np.mean(1 / np.arange(1, 21))) / 3, rel=1e-4)
    assert found["recall_at_10"] == 0.5


def test_doubled_probabilities_show_as_miscalibrated():
    label, true = np.r_[np.arange(100) < 10, np.arange(100) < 40], np.repeat([0.1, 0.4], 100)
    found = measured(label, {"true": true, "doubled": 2 * true}, probabilities=["true", "doubled"])
    assert values(found["true"])["calibration_error"] == pytest.approx(0, abs=1e-12)
    assert values(found["doubled"])["calibration_error"] == 0.25
    assert values(found["doubled"])["observed_to_expected"] == 0.5
    bins = found["doubled"]["curves"]["calibration"]
    assert [(each["predicted"], each["observed"]["value"]) for each in bins] == [(0.2, 0.1), (0.8, 0.4)]
    assert found["doubled"]["metrics"]["log_loss"]["lead"]["value"] > 0


def test_intervals_are_paired_and_do_not_shrink_for_copies_within_a_unit():
    rng = np.random.default_rng(0)
    label = np.arange(400) < 200
    score = rng.normal(label)
    once = measured(label, {"m": score, "same": score}, resamples=100)
    auc = once["m"]["metrics"]["roc_auc"]
    assert auc["high"] - auc["low"] == pytest.approx(2 * 1.96 * 0.024, rel=0.25)  # Hanley and McNeil's error
    assert once["same"]["metrics"]["roc_auc"]["lead"] == {"value": 0, "low": 0, "high": 0}
    copied = measured(np.tile(label, 5), {"m": np.tile(score, 5)}, unit=np.tile(np.arange(400), 5), resamples=100)
    assert copied["m"]["metrics"]["roc_auc"] == auc
