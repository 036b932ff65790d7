"""Steps that weigh and rearrange values. Weights are float32; each keeps its input's precision."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from milliner_models.errors import require
from milliner_models.spec.arrays import Array, Shape
from milliner_models.spec.step import StepFunction, StoredStep

if TYPE_CHECKING:
    from milliner_models.spec.onnx_graph import Graph, Value

_SHORT_SUM = 256


def check_weights(weights: Array, bias: Array, inputs: int, what: str) -> int:
    """The number of outputs of `[..., inputs, outputs]` weights."""
    require(weights.dtype == bias.dtype == np.float32, f"{what}'s weights must be float32")
    require(weights.size and bias.ndim == 1, f"{what} needs weights and a bias for each output")
    require(weights.shape[-2:] == (inputs, len(bias)), f"{what}'s weights do not fit its input")
    require(np.isfinite(weights).all() and np.isfinite(bias).all(), f"{what} is not finite")
    return len(bias)


def as_floats(graph: Graph, x: Value) -> Value:
    return x if x.dtype == np.float64 else graph.cast(x, np.float32)


class Dense(StoredStep, frozen=True, tag="dense"):
    """`x weights + bias`."""

    weights: Array
    bias: Array

    def check(self, shape: Shape) -> Shape:
        require(len(shape) == 1 and self.weights.ndim == 2, "a dense step takes a vector")
        return (check_weights(self.weights, self.bias, shape[0], "a dense step"),)

    def compile(self, threads: int) -> StepFunction:
        by_precision: dict[np.dtype[np.generic], tuple[Array, Array]] = {}
        # As in a blend. BLAS would add in an order that depends on the number of rows.
        is_short_sum = len(self.bias) == 1 and len(self.weights) <= _SHORT_SUM

        def run(x: Array) -> Array:
            if x.dtype not in by_precision:
                dtype = np.result_type(x, np.float32)
                by_precision[x.dtype] = np.asarray(self.weights, dtype), self.bias.astype(dtype)
            weights, bias = by_precision[x.dtype]
            y: Array = (x * weights.T).sum(1, keepdims=True) if is_short_sum else x @ weights
            y += bias
            return y

        return run

    def to_onnx(self, graph: Graph, x: Value) -> Value:
        x = as_floats(graph, x)
        # Cast in the graph, once at loading, so that the file holds four bytes a weight.
        weights, bias = (graph.cast(graph.constant(a), x.dtype) for a in (self.weights, self.bias))
        return graph.op("Gemm", x, weights, bias)


class Scale(StoredStep, frozen=True, tag="scale"):
    """`x factor + offset`, with one pair for all or for each channel. Pixels become float32."""

    factor: Array
    offset: Array

    def check(self, shape: Shape) -> Shape:
        for part in (self.factor, self.offset):
            require(part.shape in ((1,), shape[-1:]), "a scale step does not fit its input")
            require(part.dtype.kind == "f" and np.isfinite(part).all(), "a scale is not finite")
        return shape

    def compile(self, threads: int) -> StepFunction:
        doubles, singles = (
            (self.factor.astype(dtype), self.offset.astype(dtype))
            for dtype in (np.float64, np.float32)
        )

        def run(x: Array) -> Array:
            factor, offset = doubles if x.dtype == np.float64 else singles
            y: Array = x * factor
            y += offset
            return y

        return run

    def to_onnx(self, graph: Graph, x: Value) -> Value:
        x = as_floats(graph, x)
        scaled = graph.op("Mul", x, self.factor.astype(x.dtype))
        return graph.op("Add", scaled, self.offset.astype(x.dtype))


class Widen(StoredStep, frozen=True, tag="widen"):
    """Gives float64, so that the engines agree on a long sum whose terms mostly cancel."""

    def check(self, shape: Shape) -> Shape:
        return shape

    def compile(self, threads: int) -> StepFunction:
        return lambda x: x.astype(np.float64)

    def to_onnx(self, graph: Graph, x: Value) -> Value:
        return graph.cast(x, np.float64)


class Reshape(StoredStep, frozen=True, tag="reshape"):
    """The same values in the same order, in another shape."""

    shape: tuple[int, ...]

    def check(self, shape: Shape) -> Shape:
        fits = self.shape and min(self.shape) > 0 and math.prod(self.shape) == math.prod(shape)
        require(fits, f"{shape} values cannot take the shape {self.shape}")
        return self.shape

    def compile(self, threads: int) -> StepFunction:
        return lambda x: x.reshape(len(x), *self.shape)

    def to_onnx(self, graph: Graph, x: Value) -> Value:
        return graph.op("Reshape", x, np.array([-1, *self.shape]))
