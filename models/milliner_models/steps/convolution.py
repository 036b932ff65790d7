"""Steps that slide a window over `[rows, *sides, channels]`, with one side or two, in float32."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar, Literal, TypeAlias

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from milliner_models.arrays import Array, Shape
from milliner_models.errors import require
from milliner_models.steps.base import Kernel, StoredStep
from milliner_models.steps.dense import check_weights

if TYPE_CHECKING:
    from milliner_models.graph import Graph, Value

Padding: TypeAlias = Literal["valid", "same"]
Summary: TypeAlias = Literal["max", "mean"]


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

    prefers_onnx: ClassVar[bool] = True

    weights: Array
    bias: Array
    strides: tuple[int, ...]
    padding: Padding

    def check(self, shape: Shape) -> Shape:
        sides = _checked_positions(shape, self.weights.shape[:-2], self.strides, self.padding)
        return (*sides, check_weights(self.weights, self.bias, shape[-1], "a convolution"))

    def compile(self, threads: int) -> Kernel:
        window = self.weights.shape[:-2]

        def run(x: Array) -> Array:
            zeros = margins(x.shape[1:-1], window, self.strides, self.padding)
            padded = np.pad(x.astype(np.float32, copy=False), [(0, 0), *zeros, (0, 0)])
            y = np.tensordot(_windows(padded, window, self.strides), self.weights, len(window) + 1)
            y += self.bias
            return y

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

    def compile(self, threads: int) -> Kernel:
        summarise, axes = getattr(np, self.summary), tuple(range(-1 - len(self.window), -1))
        return lambda x: summarise(
            _windows(x.astype(np.float32, copy=False), self.window, self.strides), axes
        )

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


def _windows(x: Array, window: Shape, strides: Shape) -> Array:
    """A view of shape `[rows, *positions, *window, channels]`."""
    every = sliding_window_view(x, window, range(1, x.ndim - 1))  # type: ignore[call-overload]
    taken: Array = every[:, *(slice(None, None, stride) for stride in strides)]
    return np.moveaxis(taken, x.ndim - 1, -1)


def _channels_first(
    graph: Graph, sides: int, kind: str, x: Value, *operands: Array, **attributes: Any
) -> Value:
    # onnxruntime cancels the transposes between one such operator and the next.
    x = graph.op("Transpose", graph.cast(x, np.float32), perm=[0, sides + 1, *range(1, sides + 1)])
    y = graph.op(kind, x, *operands, **attributes)
    return graph.op("Transpose", y, perm=[0, *range(2, sides + 2), 1])
