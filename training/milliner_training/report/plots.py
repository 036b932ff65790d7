"""The page's charts, as SVG. None holds a user's text: the page sets that beside them."""

import contextlib
import io
import threading
from collections.abc import Iterator

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import (
    EngFormatter,
    FuncFormatter,
    MaxNLocator,
    NullLocator,
    PercentFormatter,
)

from milliner_models.arrays import Array
from milliner_training.report.mistakes import data_address
from milliner_training.report.refits import Curve
from milliner_training.report.thresholds import Tradeoff

BLUE, ORANGE, GREY = "#2563eb", "#ea7317", "#6b7280"

_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "milliner",
    "font.sans-serif": ["Helvetica Neue", "Arial", "Liberation Sans", "DejaVu Sans"],
    "font.size": 9.5,
    "text.color": "#374151",
    "axes.labelcolor": "#374151",
    "axes.edgecolor": "#d1d5db",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#eef0f3",
    "xtick.color": GREY,
    "ytick.color": GREY,
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    "legend.frameon": False,
    "lines.linewidth": 2,
    "lines.markersize": 5,
}
_MOST_DOTS = 1000
_BINS = 10
# Matplotlib's settings are global.
_drawing = threading.Lock()


@contextlib.contextmanager
def style() -> Iterator[None]:
    with _drawing, matplotlib.style.context(["default", _STYLE]):
        yield


def costs(curve: Curve, title: str, baseline: float) -> str:
    axes = _axes(title, "cost J")
    x = [point.x for point in curve.points]
    axes.plot(x, [point.train for point in curve.points], "o-", color=BLUE, label="training")
    validation = [point.validation for point in curve.points]
    axes.plot(x, validation, "o-", color=ORANGE, label="validation")
    axes.axhline(baseline, color=GREY, linestyle="--", linewidth=1, label="baseline")
    if min(x) > 0:
        axes.set_xscale("log")
    axes.set_xticks(x, [f"{value:,.6g}" for value in x])
    axes.xaxis.set_minor_locator(NullLocator())
    # One wild fit must not flatten the rest.
    top = min(axes.get_ylim()[1], 5 * max(float(np.median(validation)), baseline))
    axes.set_ylim(0, top * 1.05 or 1)
    return _finished(axes)


def calibration(chances: Array, happened: Array) -> str:
    axes = _axes("predicted probability", "how often it was so")
    bins = np.minimum(chances * _BINS, _BINS - 1).astype(int)
    counts = np.bincount(bins)
    said, seen = (
        np.bincount(bins, v)[counts > 0] / counts[counts > 0] for v in (chances, happened)
    )
    axes.plot([0, 1], [0, 1], "--", color=GREY, linewidth=1, label="perfect")
    axes.plot(said, seen, color=BLUE, linewidth=1.2, label="this model")
    axes.scatter(said, seen, 12 + 130 * np.sqrt(counts[counts > 0] / counts.max()), color=BLUE)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return _finished(axes)


def precision_and_recall(curve: Tradeoff, threshold: float) -> str:
    axes = _axes("threshold", "")
    axes.plot(curve.thresholds, curve.precision, color=BLUE, label="precision")
    axes.plot(curve.thresholds, curve.recall, color=ORANGE, label="recall")
    axes.axvline(threshold, color=GREY, linestyle="--", linewidth=1, label="in use")
    axes.set(xlim=(0, 1), ylim=(0, 1.03))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return _finished(axes)


def predicted_and_actual(predicted: Array, actual: Array) -> str:
    axes = _axes("predicted", "actual")
    some = slice(None, None, 1 + len(actual) // _MOST_DOTS)
    opacity = 0.3 if len(actual) > 200 else 0.7
    axes.plot(predicted[some], actual[some], "o", color=BLUE, alpha=opacity, ms=4, mew=0)
    ends = [predicted.min(), predicted.max()]
    axes.plot(ends, ends, "--", color=GREY, linewidth=1, label="perfect")
    return _finished(axes)


def residuals(errors: Array) -> str:
    axes = _axes("actual less predicted", "test examples")
    low, high = np.quantile(errors, [0.005, 0.995])
    counts, edges = np.histogram(errors.clip(low, high).astype(np.float32).astype(float), 40)
    axes.stairs(counts, edges, fill=True, color=BLUE, alpha=0.85)
    axes.axvline(0, color=GREY, linestyle="--", linewidth=1, label="no error")
    return _finished(axes)


def _axes(across: str, up: str) -> Axes:
    axes = Figure((4.9, 3.2)).add_axes((0.13, 0.15, 0.83, 0.75), xlabel=across, ylabel=up)
    short = EngFormatter(sep="")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        axis.set_major_formatter(
            FuncFormatter(lambda value, _: short(value) if abs(value) >= 1e4 else f"{value:,.6g}")
        )
    return axes


def _finished(axes: Axes) -> str:
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, borderaxespad=0.2)
    file = io.BytesIO()
    assert isinstance(axes.figure, Figure)
    axes.figure.savefig(file, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Type")))
    return data_address("image/svg+xml", file.getvalue())
