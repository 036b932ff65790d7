"""Which moments of a recording stand out from its background, in NumPy and in ONNX.

The background is each band's median power. A moment stands out as far as some band is both above
that and loud. All is in float64, so that the engines choose the same windows.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from milliner_models.spec.arrays import Array
from milliner_models.spec.schema import AudioInput
from milliner_models.system.slices import checkpoint

if TYPE_CHECKING:
    from milliner_models.spec.onnx_graph import Graph, Value

_FRAME_SECONDS = 0.064
_BAND_HERTZ = (60, 300, 600, 1100, 2000, 4000)
# Powers are summed over this many frames to each side, which steadies those of noise.
_SMOOTHING = 3
# Each pair is the decibels at which something counts for nothing, and in full. A rise is measured
# from the background, and the others from the recording's peak.
_RISE, _LOUD, _AUDIBLE = (2.0, 5.0), (-30.0, 0.0), (-40.0, -20.0)
_DECIBELS, _FLOOR, _LEAST_PEAK = 10 / math.log(10), 1e-6, 1e-30
_FRAMES_AT_ONCE = 256


class Salience(NamedTuple):
    """For each frame of a recording, as the middle of a window."""

    # How much stands out in that window, counting most at its middle.
    standing_out: Array
    # From 0 to 1: whether the window's loudest moment can be heard beside the recording's.
    audible: Array
    # From 0 to 1: how clearly the clearest moment of all stands out.
    clearest: float


class SalienceMeter:
    def __init__(self, source: AudioInput) -> None:
        wanted = min(source.sample_rate * _FRAME_SECONDS * math.sqrt(2), source.samples)
        self.frame = 1 << int(math.log2(wanted))
        self.hop = self.frame // 2
        # The frames from a window's middle to its edge.
        self._reach = source.samples // 2 // self.hop
        self._taper = np.hanning(self.frame + 1)[:-1]
        # The last frequency is left out, as it would be a band of its own at 8 kHz.
        hertz = np.fft.rfftfreq(self.frame, 1 / source.sample_rate)
        bands = np.append(np.searchsorted(_BAND_HERTZ, hertz[:-1], "right"), 0)
        self._bands = np.equal.outer(bands, np.arange(1, bands.max() + 1)).astype(np.float64)

    def measure(self, samples: Array) -> Salience:
        frames, parts = sliding_window_view(samples, self.frame)[:: self.hop], []
        for start in range(0, len(frames), _FRAMES_AT_ONCE):
            checkpoint()
            spectrum = np.fft.rfft(frames[start : start + _FRAMES_AT_ONCE] * self._taper)
            parts.append((spectrum.real**2 + spectrum.imag**2) @ self._bands)
        power = _around(np.concatenate(parts), _SMOOTHING).sum(axis=-1)
        levels = _DECIBELS * np.log(power / (power.max() + _LEAST_PEAK) + _FLOOR)
        background = np.sort(levels, axis=0)[(len(levels) - 1) // 2]
        strength = (_ramp(levels - background, _RISE) * _ramp(levels, _LOUD) ** 2).max(axis=1)
        # Two moving sums make a triangle.
        once = _around(strength, self._reach // 2).sum(axis=-1)
        audible = _around(_ramp(levels.max(axis=1), _AUDIBLE), self._reach).max(axis=-1)
        return Salience(_around(once, self._reach // 2).sum(axis=-1), audible, strength.max())

    def to_onnx(self, graph: Graph, samples: Value) -> tuple[Value, Value, Value]:
        """The fields of `Salience`, for one recording's `[samples]`."""
        op, first, second = graph.op, np.array([0]), np.array([1])
        signal = op("Reshape", graph.cast(samples, np.float64), np.array([1, -1, 1]))
        spectrum = op("STFT", signal, np.array(self.hop), self._taper, onesided=1)
        bins = op("ReduceSumSquare", spectrum, np.array([0, 3]), keepdims=0)
        power = _summed_around(graph, op("MatMul", bins, self._bands), _SMOOTHING)
        peak = op("Add", op("ReduceMax", power), _LEAST_PEAK)
        levels = op("Mul", op("Log", op("Add", op("Div", power, peak), _FLOOR)), _DECIBELS)
        half = op("Div", op("Add", op("Shape", levels, dtype=np.int64, end=1), 1), 2)
        lower, _ = graph.op_with_outputs(
            "TopK", [levels, half], [None, np.int64], axis=0, largest=0
        )
        rise = _ramp_in(graph, op("Sub", levels, op("ReduceMax", lower, first)), _RISE)
        loud = _ramp_in(graph, levels, _LOUD)
        strength = op("ReduceMax", op("Mul", rise, op("Mul", loud, loud)), second, keepdims=0)
        once = _summed_around(graph, strength, self._reach // 2)
        heard = _ramp_in(graph, op("ReduceMax", levels, second, keepdims=0), _AUDIBLE)
        audible = op(
            "MaxPool",
            op("Reshape", heard, np.array([1, 1, -1])),
            kernel_shape=[2 * self._reach + 1],
            pads=[self._reach] * 2,
        )
        return (
            _summed_around(graph, once, self._reach // 2),
            op("Reshape", audible, np.array([-1])),
            op("ReduceMax", strength),
        )


def _around(values: Array, reach: int) -> Array:
    """A view with a new last axis, of the values so far to each side. Past the ends they are 0."""
    padded = np.zeros((len(values) + 2 * reach, *values.shape[1:]))
    padded[reach : reach + len(values)] = values
    return sliding_window_view(padded, 2 * reach + 1, axis=0)


def _summed_around(graph: Graph, values: Value, reach: int) -> Value:
    op, first, width = graph.op, np.array([0]), np.array([2 * reach + 1])
    totals = op("CumSum", op("Pad", values, np.array([reach + 1, reach]), None, first), np.array(0))
    later = op("Slice", totals, width, np.array([np.iinfo(np.int64).max]))
    return op("Sub", later, op("Slice", totals, first, -width))


def _ramp(decibels: Array, ends: tuple[float, float]) -> Array:
    return np.asarray(((decibels - ends[0]) / (ends[1] - ends[0])).clip(0, 1))


def _ramp_in(graph: Graph, decibels: Value, ends: tuple[float, float]) -> Value:
    scaled = graph.op("Div", graph.op("Sub", decibels, ends[0]), ends[1] - ends[0])
    return graph.op("Min", graph.op("Max", scaled, 0.0), 1.0)
