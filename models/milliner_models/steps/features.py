"""Steps that make new features of a table's columns.

Trees read their outputs, so these use only operations that IEEE 754 rounds exactly, in one order:
both engines then give the same bits.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal, TypeAlias

import numpy as np

from milliner_models.engines.native.dates import calendar_parts
from milliner_models.errors import require
from milliner_models.spec.arrays import Array, Shape
from milliner_models.spec.step import StepFunction, StoredStep

if TYPE_CHECKING:
    from milliner_models.spec.onnx_graph import Graph, Value

Operation: TypeAlias = Literal["ratio", "difference", "sum", "product"]

# Each operation's NumPy function and ONNX operator.
OPERATIONS: dict[Operation, tuple[np.ufunc, str]] = {
    "ratio": (np.divide, "Div"),
    "difference": (np.subtract, "Sub"),
    "sum": (np.add, "Add"),
    "product": (np.multiply, "Mul"),
}
# What a calendar step gives, with the number of categories of each: 0 for a number.
CALENDAR_PARTS = {"month": 12, "weekday": 7, "day": 0, "day of year": 0, "hour": 0}
MOST_FACTORS = 10

# A feature must stay finite when it is rounded to float32.
_LARGEST_FEATURE = 1e30
_LARGEST_FACTOR = 1e3
_FURTHEST_DAY = 1e7


class Select(StoredStep, frozen=True, tag="select"):
    """These columns, in this order."""

    columns: Array

    def check(self, shape: Shape) -> Shape:
        check_columns(self.columns, shape)
        return self.columns.shape

    def compile(self, threads: int) -> StepFunction:
        return lambda x: x.take(self.columns, axis=1).astype(np.float64, copy=False)

    def to_onnx(self, graph: Graph, x: Value) -> Value:
        return take_in_onnx(graph, x, self.columns)


class Clip(StoredStep, frozen=True, tag="clip"):
    """Each column, clipped to its bounds. A gap stays a gap."""

    lows: Array
    highs: Array

    def check(self, shape: Shape) -> Shape:
        require(len(shape) == 1, "a clip step takes a vector")
        check_numbers(self.lows, shape)
        check_numbers(self.highs, shape)
        return shape

    def compile(self, threads: int) -> StepFunction:
        from milliner_models.engines.native.features import bind_kernel, clip

        return bind_kernel(clip, len(self.lows), self.lows, self.highs)

    def to_onnx(self, graph: Graph, x: Value) -> Value:
        return clip_in_onnx(graph, graph.cast(x, np.float64), self.lows, self.highs)


class Calendar(StoredStep, frozen=True, tag="calendar"):
    """Each of `CALENDAR_PARTS` in turn, counted from 0, of every one of these date columns."""

    columns: Array
    offsets: Array

    def check(self, shape: Shape) -> Shape:
        check_columns(self.columns, shape)
        check_numbers(self.offsets, self.columns.shape)
        return (len(CALENDAR_PARTS) * len(self.columns),)

    def compile(self, threads: int) -> StepFunction:
        from milliner_models.engines.native.features import bind_kernel, calendar

        width = len(CALENDAR_PARTS) * len(self.columns)
        return bind_kernel(calendar, width, self.columns, self.offsets, _FURTHEST_DAY)

    def to_onnx(self, graph: Graph, x: Value) -> Value:
        days = graph.op("Add", take_in_onnx(graph, x, self.columns), self.offsets)
        days = _gaps_beyond_in_onnx(graph, days, _FURTHEST_DAY)
        parts = calendar_parts(_Traced(graph, days), _Traced.floor)
        return graph.op("Concat", *(part.value for part in parts), axis=1)


class Pairs(StoredStep, frozen=True, tag="pairs"):
    """An operation on each `left` column and its `right` one. A result past 1e30 is a gap."""

    operation: Operation
    left: Array
    right: Array

    def check(self, shape: Shape) -> Shape:
        check_columns(self.left, shape)
        check_columns(self.right, shape)
        require(self.left.shape == self.right.shape, "a pair needs two columns")
        return self.left.shape

    def compile(self, threads: int) -> StepFunction:
        from milliner_models.engines.native.features import OPERATION_CODES, bind_kernel, pairs

        code = OPERATION_CODES[self.operation]
        return bind_kernel(pairs, len(self.left), self.left, self.right, code, _LARGEST_FEATURE)

    def to_onnx(self, graph: Graph, x: Value) -> Value:
        sides = (take_in_onnx(graph, x, columns) for columns in (self.left, self.right))
        results = graph.op(OPERATIONS[self.operation][1], *sides)
        return _gaps_beyond_in_onnx(graph, results, _LARGEST_FEATURE)


class Polynomial(StoredStep, frozen=True, tag="polynomial"):
    """Products of the standardised `columns`, each of which is first clipped to ±1000.

    Row t of `terms` lists term t's factors by their place in `columns`; the place after the last
    stands for 1.
    """

    columns: Array
    centres: Array
    scales: Array
    terms: Array

    def check(self, shape: Shape) -> Shape:
        check_columns(self.columns, shape)
        check_numbers(self.centres, self.columns.shape)
        check_numbers(self.scales, self.columns.shape)
        require(self.terms.ndim == 2, "a polynomial's terms must be a table")
        require(self.terms.shape[1] <= MOST_FACTORS, "a polynomial's degree is too high")
        check_columns(self.terms.ravel(), (len(self.columns) + 1,))
        return (len(self.terms),)

    def compile(self, threads: int) -> StepFunction:
        from milliner_models.engines.native.features import bind_kernel, polynomial

        parts = self.columns, self.centres, self.scales, self.terms
        return bind_kernel(polynomial, len(self.terms), *parts, _LARGEST_FACTOR)

    def to_onnx(self, graph: Graph, x: Value) -> Value:
        centred = graph.op("Sub", take_in_onnx(graph, x, self.columns), self.centres)
        standard = graph.op("Mul", centred, self.scales)
        standard = clip_in_onnx(graph, standard, -_LARGEST_FACTOR, _LARGEST_FACTOR)
        factors = graph.op("Pad", standard, np.array([0, 0, 0, 1], np.int64), 1.0)
        products, *rest = (take_in_onnx(graph, factors, places) for places in self.terms.T)
        for factor in rest:
            products = graph.op("Mul", products, factor)
        return products


def check_columns(columns: Array, shape: Shape) -> None:
    require(len(shape) == 1, "features are made from a vector")
    require(columns.dtype == np.int32 and columns.ndim == 1, "columns must be a list of int32")
    inside = len(columns) and columns.min() >= 0 and columns.max() < shape[0]
    require(inside, "a feature reads a column that is not there")


def check_numbers(numbers: Array, shape: Shape) -> None:
    fits = numbers.dtype == np.float64 and numbers.shape == shape
    require(fits and np.isfinite(numbers).all(), f"a feature needs {shape} finite float64 values")


def take_in_onnx(graph: Graph, x: Value, columns: Array) -> Value:
    return graph.cast(graph.op("Gather", x, columns.astype(np.int64), axis=1), np.float64)


def clip_in_onnx(graph: Graph, x: Value, low: Array | float, high: Array | float) -> Value:
    """Keeps NaN, which onnxruntime's Clip, Min and Max do not promise."""
    for beyond, bound in (("Less", low), ("Greater", high)):
        outside = graph.op(beyond, x, bound, dtype=bool)
        x = graph.op("Where", outside, np.asarray(bound, x.dtype), x, dtype=x.dtype)
    return x


def _gaps_beyond_in_onnx(graph: Graph, values: Value, limit: float) -> Value:
    within = graph.op("Less", graph.op("Abs", values), limit, dtype=bool)
    return graph.op("Where", within, values, np.array(np.nan), dtype=np.float64)


class _Traced:
    """A tensor with Python's operators, so that one formula serves both engines."""

    def __init__(self, graph: Graph, value: Value) -> None:
        self.graph, self.value = graph, value

    def _apply(self, kind: str, *others: _Traced | float) -> _Traced:
        operands = (other.value if isinstance(other, _Traced) else other for other in others)
        return _Traced(self.graph, self.graph.op(kind, self.value, *operands))

    def floor(self) -> _Traced:
        return self._apply("Floor")

    def __add__(self, other: _Traced | float) -> _Traced:
        return self._apply("Add", other)

    def __sub__(self, other: _Traced | float) -> _Traced:
        return self._apply("Sub", other)

    def __mul__(self, other: float) -> _Traced:
        return self._apply("Mul", other)

    def __truediv__(self, other: float) -> _Traced:
        return self._apply("Div", other)
