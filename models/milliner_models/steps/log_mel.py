"""Samples -> a log-mel spectrogram: how loud each band of pitch is from moment to moment."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from milliner_models.errors import require
from milliner_models.spec.arrays import Array, Shape
from milliner_models.spec.step import StepFunction, StoredStep

if TYPE_CHECKING:
    from milliner_models.spec.onnx_graph import Graph, Value

# Keeps a silent clip from being divided by zero.
_LEAST_PEAK = 1e-9
# The frames of a clip take many times its own memory, and should stay in the cache.
_SAMPLES_AT_ONCE = 1 << 15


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

    def compile(self, threads: int) -> StepFunction:
        return self.kernel(np.float64)

    def kernel(self, precision: type[np.floating[Any]]) -> StepFunction:
        """Training needs only float32."""
        window, filters = self._window().astype(precision), self.filters.astype(precision)

        def run(clips: Array) -> Array:
            count = (clips.shape[1] - self.frame) // self.hop + 1
            features = np.empty((len(clips), count, filters.shape[1]), np.float32)
            at_once = max(1, _SAMPLES_AT_ONCE // clips.shape[1])
            for start in range(0, len(clips), at_once):
                part = np.ascontiguousarray(clips[start : start + at_once], precision)
                steps = part.strides[0], self.hop * part.itemsize, part.itemsize
                frames = np.ndarray((len(part), count, self.frame), precision, part, strides=steps)
                spectrum = np.fft.rfft(frames * window).view(precision)
                np.square(spectrum, out=spectrum)
                bands = (spectrum[..., ::2] + spectrum[..., 1::2]) @ filters
                bands /= bands.max(axis=(1, 2), keepdims=True) + _LEAST_PEAK
                features[start : start + at_once] = np.log(bands + self.floor) * self._scale() + 1
            return features

        return run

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
