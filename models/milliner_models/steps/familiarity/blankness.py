"""How little there is in a picture or a recording, in decibels."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from milliner_models.errors import require
from milliner_models.spec.arrays import Array, Shape
from milliner_models.spec.step import StepFunction, StoredStep

if TYPE_CHECKING:
    from milliner_models.spec.onnx_graph import Graph, Value

_LEAST_VARIANCE, _LEAST_POWER = 0.01, 1e-12
_DECIBELS = -10 / math.log(10)


class Flatness(StoredStep, frozen=True, tag="flatness"):
    """A picture -> `-10 log10` of its variance, in the channel that varies most."""

    def check(self, shape: Shape) -> Shape:
        require(len(shape) == 3, "flatness is measured in pictures")
        return (1,)

    def compile(self, threads: int) -> StepFunction:
        def run(pictures: Array) -> Array:
            rows, height, width, channels = pictures.shape
            x = pictures.reshape(rows, height * width, channels).astype(np.float64)
            variance = x.var(axis=1).max(axis=1, keepdims=True)
            return np.asarray(np.log(variance + _LEAST_VARIANCE) * _DECIBELS)

        return run

    def to_onnx(self, graph: Graph, x: Value) -> Value:
        variances = _variance(graph, graph.cast(x, np.float64), np.array([1, 2]))
        variance = graph.op("Add", graph.op("ReduceMax", variances, np.array([1])), _LEAST_VARIANCE)
        return graph.op("Mul", graph.op("Log", variance), _DECIBELS)


class Faintness(StoredStep, frozen=True, tag="faintness"):
    """Samples -> `-10 log10(peak² / mean)` of the power in their frames.

    So a quiet sound counts as louder by as much as it stands out, which a tick does and hiss does
    not. The mean leaves out frames of pure silence, with which a short recording is padded.
    """

    frame: int

    def check(self, shape: Shape) -> Shape:
        require(len(shape) == 1 and 2 <= self.frame <= shape[0], "a frame must fit a clip")
        return (1,)

    def compile(self, threads: int) -> StepFunction:
        def run(clips: Array) -> Array:
            count = clips.shape[1] // self.frame
            frames = clips[:, : count * self.frame].reshape(len(clips), count, self.frame)
            powers = frames.var(axis=2).astype(np.float64)
            sounding = (powers / (powers + _LEAST_POWER)).sum(axis=1)
            mean = powers.sum(axis=1) / (sounding + _LEAST_POWER) + _LEAST_POWER
            level = powers.max(axis=1) ** 2 / mean + _LEAST_POWER
            return np.asarray(np.log(level[:, None]) * _DECIBELS)

        return run

    def to_onnx(self, graph: Graph, x: Value) -> Value:
        length = graph.op("Shape", x, dtype=np.int64, start=1)
        whole = graph.op("Sub", length, graph.op("Mod", length, self.frame))
        kept = graph.op("Slice", x, np.array([0]), whole, np.array([1]))
        frames = graph.op("Reshape", kept, np.array([0, -1, self.frame]))
        powers = graph.cast(_variance(graph, frames, np.array([2])), np.float64)

        def floored(power: Value) -> Value:
            return graph.op("Add", power, _LEAST_POWER)

        over_time = np.array([1])
        sounding = graph.op("ReduceSum", graph.op("Div", powers, floored(powers)), over_time)
        mean = graph.op("Div", graph.op("ReduceSum", powers, over_time), floored(sounding))
        peak = graph.op("ReduceMax", powers, over_time)
        level = graph.op("Div", graph.op("Mul", peak, peak), floored(mean))
        return graph.op("Mul", graph.op("Log", floored(level)), _DECIBELS)


def _variance(graph: Graph, x: Value, axes: Array) -> Value:
    centred = graph.op("Sub", x, graph.op("ReduceMean", x, axes))
    return graph.op("ReduceMean", graph.op("Mul", centred, centred), axes, keepdims=0)
