"""The report's charts."""

import math

import numpy as np

from milliner_models.spec.arrays import Array
from milliner_training.report.amounts import Amounts
from milliner_training.report.canvas import (
    BLUE,
    FAINT_BLUE,
    MOST_TICKS,
    ORANGE,
    Axis,
    Canvas,
    Plot,
    amount_axis,
    number_axis,
    percent_axis,
)
from milliner_training.report.curves import Curve
from milliner_training.report.thresholds import PrecisionRecallCurve

_MOST_DOTS = 500
_CALIBRATION_BINS = 10
_MOST_RESIDUAL_BINS = 40
_PLAIN = Amounts()


def costs(curve: Curve, title: str, baseline: float) -> Plot:
    x, train, validation = np.array([(p.x, p.train, p.validation) for p in curve.points]).T
    # One wild fit must not flatten the rest.
    top = min(max(*train, *validation, baseline), 5 * max(np.median(validation), baseline))
    x_axis = Axis(title, x.tolist(), "{:,.6g}".format, math.log)
    plot = Canvas(x_axis, number_axis("cost J", 0, top))
    plot.guide(x[[0, -1]], [baseline] * 2, "baseline")
    for name, values, colour in (("training", train, BLUE), ("validation", validation, ORANGE)):
        plot.line(x, values, colour, name)
        plot.dots(x, values, colour, 3.5)
    return plot.finished()


def calibration(probabilities: Array, happened: Array, weights: Array) -> Plot:
    bins = np.minimum(probabilities * _CALIBRATION_BINS, _CALIBRATION_BINS - 1).astype(int)
    counts = np.bincount(bins)
    filled = counts > 0
    predicted, observed = (
        np.bincount(bins, each * weights)[filled] / np.bincount(bins, weights)[filled]
        for each in (probabilities, happened)
    )
    plot = Canvas(percent_axis("predicted probability"), percent_axis("how often it was so"))
    plot.guide([0, 1], [0, 1], "perfect")
    plot.line(predicted, observed, BLUE, "this model")
    plot.dots(predicted, observed, BLUE, 2.5 + 5.5 * np.sqrt(counts[filled] / counts.max()))
    return plot.finished()


def precision_and_recall(curve: PrecisionRecallCurve, threshold: float) -> Plot:
    plot = Canvas(number_axis("threshold", 0, 1), percent_axis(None))
    flags = ~np.isnan(curve.precision)
    plot.guide([threshold] * 2, [0, 1], f"in use: {threshold}")
    if flags.any():
        plot.line(curve.thresholds[flags], curve.precision[flags], BLUE, "precision")
    plot.line(curve.thresholds, curve.recall, ORANGE, "recall")
    return plot.finished()


def predicted_and_actual(predicted: Array, actual: Array, amounts: Amounts = _PLAIN) -> Plot:
    some = slice(None, None, 1 + len(actual) // _MOST_DOTS)
    x, y = predicted[some], actual[some]
    ends = low, high = min(x.min(), y.min()), max(x.max(), y.max())
    plot = Canvas(*(amount_axis(title, low, high, amounts) for title in ("predicted", "actual")))
    plot.dots(x, y, FAINT_BLUE if len(x) > 50 else BLUE, 2.6)
    plot.guide(ends, ends, "perfect")
    return plot.finished()


def residuals(errors: Array, amounts: Amounts = _PLAIN) -> Plot:
    low, high = np.quantile(errors, [0.005, 0.995])
    x_axis = amount_axis("actual less predicted", min(low, 0), max(high, 0), amounts, True)
    bins = min(2 * math.isqrt(len(errors)), _MOST_RESIDUAL_BINS)
    edges = np.linspace(x_axis.ticks[0], x_axis.ticks[-1], bins + 1)
    counts, _ = np.histogram(errors.clip(low, high), edges)
    y_axis = number_axis("test examples", 0, max(int(counts.max()), MOST_TICKS))
    plot = Canvas(x_axis, y_axis)
    plot.line(edges.repeat(2), np.pad(counts.repeat(2), 1), BLUE, "errors")
    plot.guide([0, 0], [0, y_axis.ticks[-1]], "no error")
    return plot.finished()
