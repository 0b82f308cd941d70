"""The report's plots, as SVG in data addresses."""

import base64
import io
from typing import Any

import numpy as np
from matplotlib import colormaps, rc_context
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "linkstream",  # or ids differ from run to run
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.color": "#e8e8e8",
}
TITLES = {
    "roc": ("ROC", "False positive rate", "True positive rate"),
    "precision_recall": ("Precision and recall", "Recall", "Precision"),
    "calibration": ("Calibration", "Predicted probability", "Observed rate"),
}
RARE = 0.02  # below this rate an axis is logarithmic


def colours(methods: list[str]) -> dict[str, str]:
    """The first method is black."""
    palette = colormaps["tab10"]
    return {name: to_hex(palette((place - 1) % 10)) if place else "#111111" for place, name in enumerate(methods)}


def plots(methods: dict[str, dict[str, Any]], colour: dict[str, str]) -> dict[str, str]:
    """By title, each plot for which some method has a curve."""
    found = {}
    for kind, (title, across, up) in TITLES.items():
        if curves := {name: each["curves"][kind] for name, each in methods.items() if kind in each["curves"]}:
            with rc_context(STYLE):
                figure = Figure(figsize=(3.8, 3.5))
                axes = figure.add_axes((0.17, 0.14, 0.79, 0.77), title=title, xlabel=across, ylabel=up)
                (_calibration if kind == "calibration" else _lines)(axes, curves, colour)
                if kind != "precision_recall":
                    axes.plot(axes.get_xlim(), axes.get_xlim(), ":", color="#888888", lw=1, scalex=False, scaley=False)
                found[title] = _address(figure)
    return found


def _lines(axes: Axes, curves: dict[str, Any], colour: dict[str, str]) -> None:
    for place, (name, curve) in enumerate(curves.items()):
        axes.plot(curve["x"], curve["y"], color=colour[name], lw=1.1 if place else 2, zorder=50 - place)
    axes.set(xlim=(0, 1), ylim=(0, None))


def _calibration(axes: Axes, curves: dict[str, Any], colour: dict[str, str]) -> None:
    """The first method's points carry their intervals."""
    rates = []
    for place, (name, bins) in enumerate(curves.items()):
        predicted = [each["predicted"] for each in bins]
        observed, low, high = ([each["observed"][key] for each in bins] for key in ("value", "low", "high"))
        axes.plot(predicted, observed, "o-", ms=3, color=colour[name], lw=1 if place else 1.8, zorder=50 - place)
        if not place:
            axes.vlines(predicted, low, high, color=colour[name], lw=1)
        rates += predicted + observed
    seen = np.array([rate for rate in rates if rate > 0])
    if seen.min() < RARE:
        limits = (seen.min() / 2, min(seen.max() * 2, 1.1))
        axes.set(xscale="log", yscale="log", xlim=limits, ylim=limits)
        axes.minorticks_off()
    else:
        axes.set(xlim=(0, 1.02), ylim=(0, 1.02))


def _address(figure: Figure) -> str:
    image = io.BytesIO()
    figure.savefig(image, format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()
