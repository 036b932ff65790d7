"""Samples -> how loud each band of pitch is from moment to moment."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from milliner_models.arrays import Array, Shape
from milliner_models.errors import require
from milliner_models.steps.base import Kernel, StoredStep

if TYPE_CHECKING:
    from milliner_models.graph import Graph, Value

# Keeps a silent clip from being divided by zero.
_LEAST_PEAK = 1e-9
_ROWS_AT_ONCE = 16


class LogMel(StoredStep, frozen=True, tag="log_mel"):
    """`[samples]` -> float32 `[frames, bands]`, from -1 at `floor` to 1 at the clip's peak.

    `filters` is `[frame // 2 + 1, bands]`. The engines work in float64, since a logarithm
    magnifies the rounding of quiet bands.
    """

    frame: int
    hop: int
    filters: Array
    floor: float

    def check(self, shape: Shape) -> Shape:
        require(len(shape) == 1 and 2 <= self.frame <= shape[0], "a log-mel frame must fit a clip")
        require(self.frame.bit_count() == 1, "a log-mel frame must be a power of two")
        require(self.frame <= 16 * self.hop <= 16 * shape[0], "a log-mel hop is out of range")
        require(0 < self.floor < 1, "a log-mel floor must be between 0 and 1")
        bins = self.frame // 2 + 1
        fits = self.filters.ndim == 2 and len(self.filters) == bins and self.filters.size
        require(fits and (self.filters >= 0).all(), "log-mel filters must weigh each frequency")
        return ((shape[0] - self.frame) // self.hop + 1, self.filters.shape[1])

    def compile(self, threads: int) -> Kernel:
        def run(clips: Array) -> Array:
            # In parts, as the frames of a clip take many times its own memory.
            parts = np.array_split(clips, len(clips) // _ROWS_AT_ONCE + 1)
            features = [self.features(part.astype(np.float64)) for part in parts]
            return np.concatenate(features, dtype=np.float32)

        return run

    def features(self, clips: Array) -> Array:
        """The step in the clips' own precision: training needs only float32."""
        frames = sliding_window_view(clips, self.frame, axis=1)[:, :: self.hop]
        spectrum = np.fft.rfft(frames * self._window().astype(clips.dtype))
        power = np.square(spectrum.real) + np.square(spectrum.imag)
        bands = power @ self.filters.astype(clips.dtype)
        bands /= bands.max(axis=(1, 2), keepdims=True) + _LEAST_PEAK
        features: Array = np.log(bands + self.floor) * self._scale() + 1
        return features

    def to_onnx(self, graph: Graph, x: Value) -> Value:
        signal = graph.op("Unsqueeze", graph.cast(x, np.float64), np.array([2]))
        spectrum = graph.op("STFT", signal, np.array(self.hop), self._window(), onesided=1)
        power = graph.op("ReduceSumSquare", spectrum, np.array([3]), keepdims=0)
        bands = graph.op("MatMul", power, self.filters.astype(np.float64))
        peak = graph.op("Add", graph.op("ReduceMax", bands, np.array([1, 2])), _LEAST_PEAK)
        logs = graph.op("Log", graph.op("Add", graph.op("Div", bands, peak), self.floor))
        return graph.cast(graph.op("Add", graph.op("Mul", logs, self._scale()), 1.0), np.float32)

    def _window(self) -> Array:
        return np.hanning(self.frame + 1)[:-1]

    def _scale(self) -> float:
        return -2 / math.log(self.floor)
