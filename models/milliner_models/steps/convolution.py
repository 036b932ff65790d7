"""Steps that slide a window over `[rows, *sides, channels]`, with one side or two, in float32."""

from __future__ import annotations

import functools
import math
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np

from milliner_models.errors import require
from milliner_models.spec.arrays import Array, Shape
from milliner_models.spec.step import StepFunction, StoredStep
from milliner_models.steps.dense import check_weights

if TYPE_CHECKING:
    from milliner_models.spec.onnx_graph import Graph, Value

Padding: TypeAlias = Literal["valid", "same"]
Summary: TypeAlias = Literal["max", "mean"]

# NumPy reduces over so few places more slowly than it combines them one by one.
_SMALL_WINDOW = 9


def margins(sides: Shape, window: Shape, strides: Shape, padding: Padding) -> list[tuple[int, int]]:
    """The zeros before and after each side. With "same", an odd one goes after."""
    totals = [
        max(size - (side % stride or stride), 0) if padding == "same" else 0
        for side, size, stride in zip(sides, window, strides, strict=True)
    ]
    return [(total // 2, total - total // 2) for total in totals]


def positions(sides: Shape, window: Shape, strides: Shape, padding: Padding = "valid") -> Shape:
    """How many places the window takes along each side."""
    padded = zip(sides, margins(sides, window, strides, padding), window, strides, strict=True)
    return tuple((side + sum(zeros) - size) // stride + 1 for side, zeros, size, stride in padded)


class Convolution(StoredStep, frozen=True, tag="convolution"):
    """`weights` is `[*window, channels, filters]`."""

    weights: Array
    bias: Array
    strides: tuple[int, ...]
    padding: Padding

    @property
    def prefers_onnx(self) -> bool:
        return len(self.strides) == 2

    def check(self, shape: Shape) -> Shape:
        sides = _checked_positions(shape, self.weights.shape[:-2], self.strides, self.padding)
        return (*sides, check_weights(self.weights, self.bias, shape[-1], "a convolution"))

    def compile(self, threads: int) -> StepFunction:
        window, weights = self.weights.shape[:-2], self.weights.reshape(-1, len(self.bias))

        def run(x: Array) -> Array:
            windows = _windows(x, window, self.strides, self.padding)
            y: Array = windows.reshape(-1, len(weights)) @ weights
            y += self.bias
            return y.reshape(*windows.shape[: x.ndim - 1], len(self.bias))

        return run

    def to_onnx(self, graph: Graph, x: Value) -> Value:
        return _channels_first(
            graph,
            len(self.strides),
            "Conv",
            x,
            np.ascontiguousarray(np.moveaxis(self.weights, (-1, -2), (0, 1))),
            self.bias,
            strides=self.strides,
            auto_pad="SAME_UPPER" if self.padding == "same" else "VALID",
        )


class Pool(StoredStep, frozen=True, tag="pool"):
    """Each channel's largest or mean value in each window."""

    summary: Summary
    window: tuple[int, ...]
    strides: tuple[int, ...]

    def check(self, shape: Shape) -> Shape:
        return (*_checked_positions(shape, self.window, self.strides, "valid"), shape[-1])

    def compile(self, threads: int) -> StepFunction:
        combine = np.maximum if self.summary == "max" else np.add
        count, axes = math.prod(self.window), tuple(range(-1 - len(self.window), -1))
        places = [*np.ndindex(self.window)] if count <= _SMALL_WINDOW else []

        def run(x: Array) -> Array:
            windows = _windows(x, self.window, self.strides, "valid")
            if not places:
                y = combine.reduce(windows, axes)
            else:
                y = functools.reduce(combine, (windows[..., *place, :] for place in places))
            return np.asarray(y if self.summary == "max" else y / count)

        return run

    def to_onnx(self, graph: Graph, x: Value) -> Value:
        kind = "MaxPool" if self.summary == "max" else "AveragePool"
        return _channels_first(
            graph, len(self.window), kind, x, kernel_shape=self.window, strides=self.strides
        )


def _checked_positions(shape: Shape, window: Shape, strides: Shape, padding: Padding) -> Shape:
    require(len(window) in (1, 2), "a window must have one side or two")
    require(len(shape) - 1 == len(window) == len(strides), "a window does not match its input")
    require(all(0 < size < 1 << 24 for size in window + strides), "a window or stride is amiss")
    sides = positions(shape[:-1], window, strides, padding)
    require(min(sides) > 0, "a window is larger than its input")
    return sides


def _windows(x: Array, window: Shape, strides: Shape, padding: Padding) -> Array:
    """A float32 view of shape `[rows, *positions, *window, channels]`."""
    padded, inside, shape, steps = _layout(x.shape[1:], window, strides, padding)
    if padded == x.shape[1:]:
        whole = np.ascontiguousarray(x, np.float32)
    else:
        whole = np.zeros((len(x), *padded), np.float32)
        whole[inside] = x
    return np.ndarray((len(x), *shape), np.float32, whole, strides=steps)


@functools.lru_cache(256)
def _layout(
    shape: Shape, window: Shape, strides: Shape, padding: Padding
) -> tuple[Shape, tuple[slice, ...], Shape, Shape]:
    """An example's padded shape and its place in that; then its windows' shape and byte strides."""
    sides, channels = shape[:-1], shape[-1]
    zeros = [*zip(sides, margins(sides, window, strides, padding), strict=True)]
    padded = (*(side + sum(margin) for side, margin in zeros), channels)
    inside = (slice(None), *(slice(before, before + side) for side, (before, _) in zeros))
    row, *steps = (4 * math.prod(padded[axis:]) for axis in range(len(padded) + 1))
    window_steps = (step * stride for step, stride in zip(steps, strides, strict=False))
    windows = (*positions(sides, window, strides, padding), *window, channels)
    return padded, inside, windows, (row, *window_steps, *steps)


def _channels_first(
    graph: Graph, sides: int, kind: str, x: Value, *operands: Array, **attributes: Any
) -> Value:
    # onnxruntime cancels the transposes between one such operator and the next.
    x = graph.op("Transpose", graph.cast(x, np.float32), perm=[0, sides + 1, *range(1, sides + 1)])
    y = graph.op(kind, x, *operands, **attributes)
    return graph.op("Transpose", y, perm=[0, *range(2, sides + 2), 1])
