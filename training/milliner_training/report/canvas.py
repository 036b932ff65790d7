"""Lines and dots between two axes, as SVG that a page's style sheet formats."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple
from xml.etree import ElementTree

import leather
import numpy as np
from markupsafe import Markup

from milliner_models.spec.arrays import Array

BLUE, ORANGE, GREY = "#2563eb", "#ea7317", "#6b7280"
MOST_TICKS = 6

_WIDTH, _HEIGHT = 490, 320


class Plot(NamedTuple):
    svg: Markup
    # Each line's name and colour.
    legend: dict[str, str]


class Axis(leather.Scale):  # type: ignore[misc]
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


def percent_axis(title: str | None) -> Axis:
    return Axis(title, [0, 0.2, 0.4, 0.6, 0.8, 1], "{:.0%}".format)


def number_axis(
    title: str | None, low: float, high: float, label: Callable[[float], str] | None = None
) -> Axis:
    """With ticks at round numbers, from at most `low` to at least `high`."""
    low, high = float(low), float(high)
    least = max(high - low, 1e-9 * abs(high)) / MOST_TICKS or 1.0
    unit = 10.0 ** math.floor(math.log10(least))
    step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= least * 0.999)
    first = math.floor(low / step)
    last = max(math.ceil(high / step), first + 1)
    return Axis(title, [place * step for place in range(first, last + 1)], label or _short)


def _short(value: float) -> str:
    for least, unit, suffix in ((1e9, 1e9, "G"), (1e6, 1e6, "M"), (1e4, 1e3, "k")):
        if least <= abs(value) < 1e12:
            return f"{value / unit:.11g}{suffix}"
    return f"{value:,.11g}"


class Canvas:
    def __init__(self, x_axis: Axis, y_axis: Axis, height: int = _HEIGHT) -> None:
        self.chart, self._height = leather.Chart(), height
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
        svg = ElementTree.Element("svg", viewBox=f"0 0 {_WIDTH} {self._height}")
        svg.append(self.chart.to_svg_group(_WIDTH, self._height))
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
