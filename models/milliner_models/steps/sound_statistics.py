"""A log-mel spectrogram -> a vector that says what kinds of sound it holds, wherever they are."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from milliner_models.errors import require
from milliner_models.spec.arrays import Array, Shape
from milliner_models.spec.step import StepFunction, StoredStep

if TYPE_CHECKING:
    from milliner_models.spec.onnx_graph import Graph, Value

# A kernel moves along the bands by this many at a time.
_BAND_STRIDE = 2
# Added to a response before its logarithm is taken, and to a frame's weight.
_LEAST_RESPONSE, _LEAST_WEIGHT = 0.01, 1e-6
_MOST_KERNEL_VALUES = 1 << 20


class SoundStatistics(StoredStep, frozen=True, tag="sound_statistics"):
    """`[frames, bands]` -> each band's mean, deviation and peak, then the kernels' responses.

    `kernels` is `[scales, side, side, count]`. Before each scale, frames are averaged in runs of
    its entry in `poolings`. A kernel's rectified response gives its mean over time, in which loud
    frames count most, and its peak. Both are averaged within `regions` runs of bands.
    """

    kernels: Array
    poolings: tuple[int, ...]
    regions: int

    def check(self, shape: Shape) -> Shape:
        kernels = self.kernels
        is_square = kernels.ndim == 4 and kernels.shape[1] == kernels.shape[2]
        fits = is_square and 0 < kernels.size <= _MOST_KERNEL_VALUES and kernels.shape[1] % 2
        require(fits and kernels.dtype == np.float32, "kernels must be float32 squares of odd side")
        require(len(self.poolings) == len(kernels), "each scale of kernels needs a pooling")
        require(len(shape) == 2 and shape[1] >= kernels.shape[1], "kernels must fit the bands")
        frames = shape[0]
        for pooling in self.poolings:
            require(1 <= pooling <= frames, "a pooling must fit the frames")
            frames //= pooling
        places = (shape[1] - kernels.shape[1]) // _BAND_STRIDE + 1
        require(self.regions > 0 and not places % self.regions, "regions must divide the bands")
        return (3 * shape[1] + 2 * len(kernels) * self.regions * kernels.shape[3],)

    def compile(self, threads: int) -> StepFunction:
        _, side, _, count = self.kernels.shape
        matrices = self.kernels.reshape(-1, side * side, count)

        def responses(levels: Array, matrix: Array) -> list[Array]:
            frames, bands = levels.shape
            padded = levels.take(np.arange(-(side // 2), frames + side // 2), axis=0, mode="clip")
            down, across = padded.strides
            shape = frames, (bands - side) // _BAND_STRIDE + 1, side, side
            steps = down, _BAND_STRIDE * across, down, across
            patches = np.ndarray(shape, np.float32, padded, strides=steps)
            found = (patches.reshape(-1, side * side) @ matrix).reshape(frames, -1)
            np.maximum(found, 0, out=found)
            weights = levels.max(axis=1) ** 3 + np.float32(_LEAST_WEIGHT)
            return [weights / weights.sum() @ found, found.max(axis=0)]

        def statistics(spectrogram: Array) -> Array:
            # Silence becomes 0, to which no kernel responds by rounding.
            levels = spectrogram + np.float32(1)
            bands = levels.mean(axis=0, dtype=float), levels.std(axis=0, dtype=float)
            found, peaks = [], levels.max(axis=0)
            for pooling, matrix in zip(self.poolings, matrices, strict=True):
                kept = len(levels) // pooling * pooling
                levels = levels[:kept].reshape(-1, pooling, levels.shape[1]).mean(axis=1)
                found += responses(levels, matrix)
            means = np.reshape(found, (len(found) * self.regions, -1, count)).mean(axis=1)
            logs = np.log(means.ravel() + np.float32(_LEAST_RESPONSE))
            return np.concatenate([*bands, peaks, logs], dtype=np.float32)

        def run(x: Array) -> Array:
            width = self.check(x.shape[1:])
            return np.array([statistics(row) for row in x.astype(np.float32)]).reshape(-1, *width)

        return run

    def to_onnx(self, graph: Graph, x: Value) -> Value:
        op, (scales, side, _, count) = graph.op, self.kernels.shape
        time, bands = np.array([2]), np.array([3])
        # `[rows, 1, frames, bands]`
        levels = op("Unsqueeze", op("Add", graph.cast(x, np.float32), 1.0), np.array([1]))
        precise = graph.cast(levels, np.float64)
        mean = op("ReduceMean", precise, time)
        deviations = op("Sub", precise, mean)
        deviation = op("Sqrt", op("ReduceMean", op("Mul", deviations, deviations), time))
        of_bands = op("Concat", mean, deviation, op("ReduceMax", precise, time), axis=3)

        found, edges = [], np.array([side // 2] * 2)
        for pooling, kernels in zip(self.poolings, self.kernels, strict=True):
            if pooling > 1:
                levels = op("AveragePool", levels, kernel_shape=[pooling, 1], strides=[pooling, 1])
            padded = op("Pad", levels, edges, None, time, mode="edge")
            filters = np.ascontiguousarray(kernels.transpose(2, 0, 1)[:, None])
            response = op("Relu", op("Conv", padded, filters, strides=[1, _BAND_STRIDE]))
            # `[rows, frames, places, count]`, in which sums over time read whole lines.
            response = op("Transpose", response, perm=[0, 2, 3, 1])
            response = op("Reshape", response, np.array([0, 0, -1]))
            weights = op("Pow", op("ReduceMax", levels, bands, keepdims=0), 3.0)
            weights = op("Add", weights, _LEAST_WEIGHT)
            weights = op("Div", weights, op("ReduceSum", weights, time))
            found += [op("MatMul", weights, response), op("ReduceMax", response, np.array([1]))]
        by_region = np.array([0, 2 * scales * self.regions, -1, count])
        means = op("ReduceMean", op("Reshape", op("Concat", *found, axis=1), by_region), time)
        logs = op("Log", op("Add", op("Flatten", means), _LEAST_RESPONSE))
        return op("Concat", graph.cast(op("Flatten", of_bands), np.float32), logs, axis=1)
