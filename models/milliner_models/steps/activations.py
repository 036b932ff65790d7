"""Steps with no parameters. Each keeps its input's precision."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from milliner_models.errors import require
from milliner_models.spec.arrays import Array, Shape
from milliner_models.spec.step import StepFunction, StoredStep
from milliner_models.system.startup import has_started_numba

if TYPE_CHECKING:
    from milliner_models.spec.onnx_graph import Graph, Value

# Past this a sigmoid is 0 or 1 to any precision that matters, and exp still fits a float32.
_LARGEST_LOGIT = 80.0


def sigmoid(logits: Array) -> Array:
    odds: Array = np.exp(np.minimum(-logits, _LARGEST_LOGIT))
    odds += 1
    return np.reciprocal(odds, out=odds)


def _softmax(logits: Array) -> Array:
    """For a model that needs no other kernel, as those of pictures and sound do not."""
    odds = np.exp(np.subtract(logits, logits.max(axis=1, keepdims=True), dtype=np.float64))
    return np.asarray(odds / odds.sum(axis=1, keepdims=True), np.result_type(logits, np.float32))


def _sigmoid_to_onnx(graph: Graph, logits: Value) -> Value:
    # onnxruntime's own Sigmoid is an approximation that can leave [0, 1].
    odds = graph.op("Exp", graph.op("Min", graph.op("Neg", logits), _LARGEST_LOGIT))
    return graph.op("Reciprocal", graph.op("Add", odds, 1.0))


class Relu(StoredStep, frozen=True, tag="relu"):
    def check(self, shape: Shape) -> Shape:
        return shape

    def compile(self, threads: int) -> StepFunction:
        return lambda x: np.maximum(x, 0)

    def to_onnx(self, graph: Graph, x: Value) -> Value:
        return graph.op("Relu", x) if x.dtype == np.float32 else graph.op("Max", x, 0.0)


class Sigmoid(StoredStep, frozen=True, tag="sigmoid"):
    def check(self, shape: Shape) -> Shape:
        return shape

    def compile(self, threads: int) -> StepFunction:
        return sigmoid

    def to_onnx(self, graph: Graph, x: Value) -> Value:
        return _sigmoid_to_onnx(graph, x)


class Tanh(StoredStep, frozen=True, tag="tanh"):
    def check(self, shape: Shape) -> Shape:
        return shape

    def compile(self, threads: int) -> StepFunction:
        return np.tanh

    def to_onnx(self, graph: Graph, x: Value) -> Value:
        return graph.op("Tanh", x)


class Logistic(StoredStep, frozen=True, tag="logistic"):
    """The second class's logit -> the probabilities of both classes."""

    def check(self, shape: Shape) -> Shape:
        require(shape == (1,), "a logistic step takes one logit")
        return (2,)

    def compile(self, threads: int) -> StepFunction:
        if not has_started_numba():
            return lambda x: _softmax(np.hstack([np.zeros_like(x), x]))
        from milliner_models.engines.native.links import logistic

        return logistic

    def to_onnx(self, graph: Graph, x: Value) -> Value:
        return _sigmoid_to_onnx(graph, graph.op("Concat", graph.op("Neg", x), x, axis=1))


class Softmax(StoredStep, frozen=True, tag="softmax"):
    def check(self, shape: Shape) -> Shape:
        require(len(shape) == 1 and shape[0] > 0, "a softmax takes a vector")
        return shape

    def compile(self, threads: int) -> StepFunction:
        if not has_started_numba():
            return _softmax
        from milliner_models.engines.native.links import softmax

        return softmax

    def to_onnx(self, graph: Graph, x: Value) -> Value:
        return graph.op("Softmax", x, axis=-1)
