"""Where a recording's windows lie and how much each counts, in NumPy and in ONNX.

    recording   ....................XX.......
    regular     [------][------][------]
                    [------][------] [------]     the last ends where the recording does
    leading                      [------]         centred on what stands out most

A recording that fits in one window has only that.
"""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from milliner_models.engines.windows.salience import SalienceMeter
from milliner_models.spec.arrays import Array
from milliner_models.spec.schema import AudioInput

if TYPE_CHECKING:
    from milliner_models.spec.onnx_graph import Graph, Value

# The weight of all the background together, beside 1 for a window on a clear event.
_BACKGROUND = 0.2
# A window that holds an event off its middle may have cut it, and so counts far less.
_SHARPNESS = 3.0
# The first moment that comes this near the most salient one leads, so that rounding breaks no tie.
_AS_SALIENT = 0.999
# They keep silence from being divided by zero.
_LEAST_SALIENCE, _LEAST_WEIGHT = 1e-3, 1e-9

_meter_for = functools.lru_cache(16)(SalienceMeter)


class Layout(NamedTuple):
    """An entry for each regular window, in order, and then one for the leading window, if any."""

    starts: Array
    # They sum to 1.
    weights: Array
    # From 0 to 1: whether it can be heard beside the recording's loudest moment.
    audible: Array

    def regular_weights(self) -> Array:
        """The leading window's weight goes to the regular one that is nearest to it."""
        if len(self.starts) == 1:
            return self.weights
        weights = self.weights[:-1].copy()
        weights[np.abs(self.starts[:-1] - self.starts[-1]).argmin()] += self.weights[-1]
        return weights


ONE_WINDOW = Layout(np.zeros(1, np.int64), np.ones(1), np.ones(1))


def lay_out(samples: Array, source: AudioInput) -> Layout:
    half, last = source.samples // 2, len(samples) - source.samples
    if last <= 0:
        return ONE_WINDOW
    meter = _meter_for(source)
    standing_out, audible, clearest = meter.measure(samples)
    most = standing_out.max()
    leading = np.argmax(standing_out >= _AS_SALIENT * most)
    regular = np.minimum(np.arange(0, last + half, half), last)
    middles = np.append((regular + half - meter.hop) // meter.hop, leading)
    starts = np.append(regular, np.clip(leading * meter.hop + meter.hop - half, 0, last))
    audible = audible[middles]
    weights = clearest * (standing_out[middles] / (most + _LEAST_SALIENCE)) ** _SHARPNESS
    weights += (audible + _LEAST_WEIGHT) * _BACKGROUND / len(starts)
    return Layout(starts, weights / weights.sum(), audible)


def cut(samples: Array, starts: Array, length: int) -> Array:
    """`[starts, length]`. A shorter recording is put in the middle of silence."""
    if len(samples) >= length:
        return np.stack([samples[start : start + length] for start in starts])
    window, before = np.zeros((1, length), np.float32), (length - len(samples)) // 2
    # Some microphones add a constant, which would click where the silence ends.
    window[0, before : before + len(samples)] = samples - np.float32(samples.mean(dtype=float))
    return window


def layout_to_onnx(graph: Graph, samples: Value, source: AudioInput) -> list[Value]:
    """For `[samples]` longer than a window: the fields of `Layout`, and its regular weights."""
    op, meter, half = graph.op, _meter_for(source), source.samples // 2
    last = op("Sub", op("Size", samples, dtype=np.int64), source.samples)
    standing_out, audible, clearest = meter.to_onnx(graph, samples)
    most = op("ReduceMax", standing_out)
    ties = op("GreaterOrEqual", standing_out, op("Mul", most, _AS_SALIENT), dtype=bool)
    leading = op("ArgMax", graph.cast(ties, np.float32), dtype=np.int64)
    regular = op("Min", op("Range", 0, op("Add", last, half), half), last)
    middles = op("Div", op("Add", regular, half - meter.hop), meter.hop)
    middles = op("Concat", middles, leading, axis=0)
    start = op(
        "Min", op("Max", op("Add", op("Mul", leading, meter.hop), meter.hop - half), 0), last
    )
    starts, audible = op("Concat", regular, start, axis=0), op("Gather", audible, middles)

    shares = op("Div", op("Gather", standing_out, middles), op("Add", most, _LEAST_SALIENCE))
    count = graph.cast(op("Size", starts), np.float64)
    background = op("Div", op("Mul", op("Add", audible, _LEAST_WEIGHT), _BACKGROUND), count)
    weights = op("Add", op("Mul", clearest, op("Pow", shares, _SHARPNESS)), background)
    weights = op("Div", weights, op("ReduceSum", weights))

    end, distances = np.array([-1]), op("Abs", op("Sub", regular, start))
    nearest = op("ArgMin", graph.cast(distances, np.float64), dtype=np.int64)
    others, own = op("Slice", weights, np.array([0]), end), op("Gather", weights, end)
    return [starts, weights, audible, op("ScatterElements", others, nearest, own, reduction="add")]
