"""The page's charts, as SVG that its style sheet formats. None holds a user's text."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple
from xml.etree import ElementTree

import leather
import numpy as np
from markupsafe import Markup

from milliner_models.spec.arrays import Array
from milliner_training.report.curves import Curve
from milliner_training.report.thresholds import PrecisionRecallCurve

BLUE, ORANGE, GREY = "#2563eb", "#ea7317", "#6b7280"

_WIDTH, _HEIGHT = 490, 320
_MOST_DOTS = 500
_CALIBRATION_BINS = 10
_MOST_RESIDUAL_BINS = 40
_MOST_TICKS = 6


class Plot(NamedTuple):
    svg: Markup
    # Each line's name and colour.
    legend: dict[str, str]


def costs(curve: Curve, title: str, baseline: float) -> Plot:
    x, train, validation = np.array([(p.x, p.train, p.validation) for p in curve.points]).T
    # One wild fit must not flatten the rest.
    top = min(max(*train, *validation, baseline), 5 * max(np.median(validation), baseline))
    x_axis = _Axis(title, x.tolist(), "{:,.6g}".format, math.log)
    plot = _Canvas(x_axis, _number_axis("cost J", 0, top))
    plot.guide(x[[0, -1]], [baseline] * 2, "baseline")
    for name, values, colour in (("training", train, BLUE), ("validation", validation, ORANGE)):
        plot.line(x, values, colour, name)
        plot.dots(x, values, colour, 3.5)
    return plot.finished()


def calibration(probabilities: Array, happened: Array) -> Plot:
    bins = np.minimum(probabilities * _CALIBRATION_BINS, _CALIBRATION_BINS - 1).astype(int)
    counts = np.bincount(bins)
    filled = counts > 0
    predicted, observed = (
        np.bincount(bins, each)[filled] / counts[filled] for each in (probabilities, happened)
    )
    plot = _Canvas(_percent_axis("predicted probability"), _percent_axis("how often it was so"))
    plot.guide([0, 1], [0, 1], "perfect")
    plot.line(predicted, observed, BLUE, "this model")
    plot.dots(predicted, observed, BLUE, 2.5 + 5.5 * np.sqrt(counts[filled] / counts.max()))
    return plot.finished()


def precision_and_recall(curve: PrecisionRecallCurve, threshold: float) -> Plot:
    plot = _Canvas(_number_axis("threshold", 0, 1), _percent_axis(None))
    flags = ~np.isnan(curve.precision)
    plot.guide([threshold] * 2, [0, 1], "in use")
    if flags.any():
        plot.line(curve.thresholds[flags], curve.precision[flags], BLUE, "precision")
    plot.line(curve.thresholds, curve.recall, ORANGE, "recall")
    return plot.finished()


def predicted_and_actual(predicted: Array, actual: Array) -> Plot:
    some = slice(None, None, 1 + len(actual) // _MOST_DOTS)
    x, y = predicted[some], actual[some]
    ends = [min(x.min(), y.min()), max(x.max(), y.max())]
    plot = _Canvas(_number_axis("predicted", *ends), _number_axis("actual", *ends))
    plot.dots(x, y, BLUE + ("55" if len(x) > 200 else "b0"), 2.8)
    plot.guide(ends, ends, "perfect")
    return plot.finished()


def residuals(errors: Array) -> Plot:
    low, high = np.quantile(errors, [0.005, 0.995])
    x_axis = _number_axis("actual less predicted", min(low, 0), max(high, 0))
    bins = min(2 * math.isqrt(len(errors)), _MOST_RESIDUAL_BINS)
    edges = np.linspace(x_axis.ticks[0], x_axis.ticks[-1], bins + 1)
    counts, _ = np.histogram(errors.clip(low, high), edges)
    y_axis = _number_axis("test examples", 0, max(int(counts.max()), _MOST_TICKS))
    plot = _Canvas(x_axis, y_axis)
    plot.line(edges.repeat(2), np.pad(counts.repeat(2), 1), BLUE, "errors")
    plot.guide([0, 0], [0, y_axis.ticks[-1]], "no error")
    return plot.finished()


class _Axis(leather.Scale):  # type: ignore[misc]
    """Runs from its first tick to its last. leather's own scale has no logarithms."""

    def __init__(
        self,
        title: str | None,
        ticks: list[float],
        label: Callable[[float], str],
        spacing: Callable[[float], float] = float,
    ) -> None:
        self.ticks, self.spacing = ticks, spacing
        self.marks = leather.Axis(ticks, lambda value, *_: label(value), title)
        self.low, self.high = spacing(ticks[0]), spacing(ticks[-1])

    def contains(self, value: float) -> bool:
        return True

    def project(self, value: float, start: float, end: float) -> float:
        fraction = (self.spacing(value) - self.low) / (self.high - self.low)
        return round(start + (end - start) * min(max(fraction, 0), 1), 1)


def _percent_axis(title: str | None) -> _Axis:
    return _Axis(title, [0, 0.2, 0.4, 0.6, 0.8, 1], "{:.0%}".format)


def _number_axis(title: str, low: float, high: float) -> _Axis:
    """With ticks at round numbers, from at most `low` to at least `high`."""
    low, high = float(low), float(high)
    least = max(high - low, 1e-9 * abs(high)) / _MOST_TICKS or 1.0
    unit = 10.0 ** math.floor(math.log10(least))
    step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= least * 0.999)
    first = math.floor(low / step)
    last = max(math.ceil(high / step), first + 1)
    return _Axis(title, [place * step for place in range(first, last + 1)], _short)


def _short(value: float) -> str:
    for least, unit, suffix in ((1e9, 1e9, "G"), (1e6, 1e6, "M"), (1e4, 1e3, "k")):
        if least <= abs(value) < 1e12:
            return f"{value / unit:.11g}{suffix}"
    return f"{value:,.11g}"


class _Canvas:
    def __init__(self, x_axis: _Axis, y_axis: _Axis) -> None:
        self.chart = leather.Chart()
        self.legend: dict[str, str] = {}
        self.chart.set_x_scale(x_axis)
        self.chart.set_x_axis(x_axis.marks)
        self.chart.set_y_scale(y_axis)
        self.chart.set_y_axis(y_axis.marks)

    def line(self, x: Array, y: Array, colour: str, name: str) -> None:
        self.legend[name] = colour
        self.chart.add_series(_series(x, y), _Line(colour, 2))

    def guide(self, x: Array | Sequence[float], y: Sequence[float], name: str) -> None:
        self.legend[name] = GREY
        self.chart.add_series(_series(x, y), _Line(GREY, 1.2, "5 4"))

    def dots(self, x: Array, y: Array, colour: str, radii: Array | float) -> None:
        sizes = np.broadcast_to(radii, len(x)).round(1).tolist()
        self.chart.add_series(_series(x, y), _Dots(colour, lambda dot: sizes[dot.i]))

    def finished(self) -> Plot:
        svg = ElementTree.Element("svg", viewBox=f"0 0 {_WIDTH} {_HEIGHT}")
        svg.append(self.chart.to_svg_group(_WIDTH, _HEIGHT))
        return Plot(Markup(ElementTree.tostring(svg, encoding="unicode")), self.legend)


class _NoLegend:
    """leather would list a line and its dots apart, so the page draws the legend."""

    def legend_to_svg(self, *_: object) -> list[Any]:
        return []


class _Line(_NoLegend, leather.Line):  # type: ignore[misc]
    pass


class _Dots(_NoLegend, leather.Dots):  # type: ignore[misc]
    pass


def _series(x: Array | Sequence[float], y: Array | Sequence[float]) -> Any:
    return leather.Series(np.column_stack([x, y]).astype(float).tolist())
