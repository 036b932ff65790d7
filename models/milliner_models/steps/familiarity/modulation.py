"""A spectrogram -> the shape of its spectrum, and how quickly that shape changes."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from milliner_models.errors import require
from milliner_models.spec.arrays import Array, Shape
from milliner_models.spec.step import StepFunction, StoredStep

if TYPE_CHECKING:
    from milliner_models.spec.onnx_graph import Graph, Value

# A frame counts in full where its loudest band reaches this, and hardly at all below 0.
_LOUD, _LEAST_WEIGHT = 0.5, 1e-4
_LEAST_CHANGE = 1e-3


class Modulation(StoredStep, frozen=True, tag="modulation"):
    """Log-mel `[frames, bands]` -> means over the loud frames of `c = x basis`, in float64.

    They are `c`, and then the logarithms of `|c - its mean|` and of `|c's change|` over each lag.
    """

    basis: Array  # float32 [bands, coefficients]
    lags: tuple[int, ...]

    def check(self, shape: Shape) -> Shape:
        basis = self.basis
        fits = len(shape) == basis.ndim == 2 and len(basis) == shape[1] and basis.size
        require(fits and np.isfinite(basis).all(), "a modulation's basis does not fit its input")
        require(all(0 < lag < shape[0] for lag in self.lags), "a modulation's lag is out of range")
        return (basis.shape[1] * (2 + len(self.lags)),)

    def compile(self, threads: int) -> StepFunction:
        basis = self.basis.astype(np.float64)

        def average(values: Array, weights: Array) -> Array:
            return np.asarray(weights @ values / weights.sum(axis=2, keepdims=True))

        def run(spectrograms: Array) -> Array:
            x = spectrograms.astype(np.float64)
            c, weights = x @ basis, x.max(axis=2)[:, None].clip(_LEAST_WEIGHT, _LOUD)
            mean = average(c, weights)
            changes = [average(np.abs(c - mean), weights)]
            for lag in self.lags:
                both = np.minimum(weights[..., lag:], weights[..., :-lag])
                changes.append(average(np.abs(c[:, lag:] - c[:, :-lag]), both))
            logs = np.log(np.concatenate(changes, axis=2) + _LEAST_CHANGE)
            return np.concatenate([mean, logs], axis=2)[:, 0]

        return run

    def to_onnx(self, graph: Graph, x: Value) -> Value:
        def average(values: Value, weights: Value) -> Value:
            total = graph.op("ReduceSum", weights, np.array([2]))
            return graph.op("Div", graph.op("MatMul", weights, values), total)

        def apart(values: Value, lag: int, axis: int) -> list[Value]:
            spans = [(lag, np.iinfo(np.int64).max, axis), (0, -lag, axis)]
            return [graph.op("Slice", values, *(np.array([at]) for at in span)) for span in spans]

        x = graph.cast(x, np.float64)
        c = graph.op("MatMul", x, self.basis.astype(np.float64))
        peaks = graph.op("ReduceMax", x, np.array([2]), keepdims=0)
        weights = graph.op("Min", graph.op("Max", peaks, _LEAST_WEIGHT), _LOUD)
        weights = graph.op("Unsqueeze", weights, np.array([1]))
        mean = average(c, weights)
        changes = [average(graph.op("Abs", graph.op("Sub", c, mean)), weights)]
        for lag in self.lags:
            change = graph.op("Abs", graph.op("Sub", *apart(c, lag, 1)))
            changes.append(average(change, graph.op("Min", *apart(weights, lag, 2))))
        logs = graph.op("Log", graph.op("Add", graph.op("Concat", *changes, axis=2), _LEAST_CHANGE))
        return graph.op("Squeeze", graph.op("Concat", mean, logs, axis=2), np.array([1]))
