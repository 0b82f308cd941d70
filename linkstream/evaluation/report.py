"""Writes an evaluation as `metrics.json`, as one self-contained page, and as a few lines of text."""

import json
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2

from linkstream.evaluation.plots import colours, plots
from linkstream.evaluation.questions import NEW
from linkstream.evaluation.results import MODEL
from linkstream.offline.outputs import staged

METRICS, REPORT = "metrics.json", "report.html"
COLUMNS = {
    "mrr": "MRR",
    "recall_at_10": "Recall@10",
    "roc_auc": "ROC AUC",
    "average_precision": "Average precision",
    "accuracy": "Accuracy",
    "log_loss": "Log loss",
    "calibration_error": "Calibration error",
    "observed_to_expected": "Observed / expected",
}


def write_report(evaluation: dict[str, Any], folder: Path) -> None:
    """Other files in `folder` are left alone."""
    with staged(folder / METRICS) as metrics, staged(folder / REPORT) as report:
        metrics.write_text(json.dumps(evaluation, indent=1, allow_nan=False), "utf-8")
        report.write_text(render(evaluation), "utf-8")


def render(evaluation: dict[str, Any]) -> str:
    results = [result for questions in sections(evaluation).values() for result in questions.values()]
    colour = colours(list({name: None for result in results for name in result["methods"]}))
    pages = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    pages.filters["figure"] = figure
    page = pages.from_string(files(__package__).joinpath("report.html.jinja").read_text("utf-8"))
    return page.render(
        evaluation,
        sections=sections(evaluation),
        colour=colour,
        plots=plots,
        columns=COLUMNS,
        headline=headline,
        ours=MODEL,
    )


def sections(evaluation: dict[str, Any]) -> dict[str, Any]:
    """The results by relation or, for labels, by node type."""
    return evaluation["types" if "labels" in evaluation else "relations"]


def headline(question: str) -> str:
    """The metric by which methods are compared."""
    return "mrr" if question == NEW else "roc_auc"


def figure(value: float) -> str:
    return f"{value:.1e}" if 0 < abs(value) < 0.001 else f"{value:.3f}"


def describe(evaluation: dict[str, Any]) -> list[str]:
    """A line per question: the model beside the best other method."""
    lines = []
    for relation, questions in sections(evaluation).items():
        for question, result in questions.items():
            metric = headline(question)
            values = {name: method["metrics"][metric]["value"] for name, method in result["methods"].items()}
            if MODEL in values:
                line = f"{relation}, {question.replace('_', ' ')}: {COLUMNS[metric]} {values.pop(MODEL):.3f}"
                best = max(values, key=values.__getitem__, default=None)
                lines.append(line + (f", against {values[best]:.3f} for {best}" if best else ""))
    return lines
