"""Layers that slide a window over `[rows, *sides, channels]`."""

from collections.abc import Sequence
from typing import ClassVar, TypeAlias

import numpy as np

from milliner_models.spec.arrays import Array, Shape
from milliner_models.spec.step import Step
from milliner_models.steps import convolution, dense
from milliner_models.steps.convolution import Padding, Summary, margins, positions
from milliner_training.nn.checks import positive_int
from milliner_training.nn.kernels import pool, pool_back
from milliner_training.nn.layer import Backward, ForwardPass, Layer
from milliner_training.nn.layers import L2, AffineLayer
from milliner_training.nn.products import Gathered, multiply, offsets, scatter

Size: TypeAlias = int | Sequence[int]


class Convolution(AffineLayer):
    sides: ClassVar[int]

    def __init__(
        self,
        filters: int,
        kernel_size: Size,
        strides: Size = 1,
        padding: Padding = "valid",
        *,
        activation: str | None = None,
        kernel_regularizer: L2 | None = None,
        name: str | None = None,
        input_shape: Sequence[int] | None = None,
    ) -> None:
        super().__init__(filters, activation, kernel_regularizer, name, input_shape)
        self.window = _size_by_dimension(self, kernel_size, self.sides)
        self.strides = _size_by_dimension(self, strides, self.sides)
        self.expect(padding in ("valid", "same"), f"pads 'valid' or 'same', not {padding!r}")
        self.expect(activation != "softmax", "cannot have a softmax")
        self.padding = padding

    def initialise(self, shape: Shape, random: np.random.Generator) -> Shape:
        sides = _positions(self, shape, self.window, self.strides, self.padding)
        self.make_weights((*self.window, shape[-1]), random)
        self._margins = margins(shape[:-1], self.window, self.strides, self.padding)
        return (*sides, self.units)

    def forward(self, X: Array, run: ForwardPass) -> tuple[Array, Backward]:
        sides, befores = X.shape[1:-1], [before for before, _ in self._margins]
        padded = [side + sum(zeros) for side, zeros in zip(sides, self._margins, strict=True)]
        spread = _dilate_and_pad(X, padded, befores, (1,) * self.sides)
        values, corners, window = windows_of(spread, self.window, self.strides)
        Y, to_dZ = self.affine((values, corners, window), run)

        def backward(dY: Array) -> Array:
            dZ, W = to_dZ(dY.reshape(Y.shape)), self.weights[0].value
            if run.first is self:
                return dZ
            dX = np.zeros(values.shape, np.float32)
            if scatter(dZ, W.reshape(-1, self.units), (dX, corners, window)):
                inside = _places(befores, sides, (1,) * self.sides)
                return np.ascontiguousarray(dX.reshape(spread.shape)[inside])
            return self._convolve_back(dZ.reshape(len(X), *self.output_shape), sides, befores)

        return Y.reshape(len(X), *self.output_shape), backward

    def _convolve_back(self, dZ: Array, sides: Shape, befores: list[int]) -> Array:
        """dX is a convolution too: of dZ, set out at its strides, with the window reversed."""
        reach = np.subtract(self.window, 1)
        spread = _dilate_and_pad(
            dZ, (reach + sides).tolist(), (reach - befores).tolist(), self.strides
        )
        W = np.flip(self.weights[0].value, tuple(range(self.sides))).swapaxes(-1, -2)
        windows = windows_of(spread, self.window, (1,) * self.sides)
        return multiply(windows, W.copy().reshape(-1, W.shape[-1])).reshape(len(dZ), *sides, -1)

    def step(self, weights: Array, bias: Array) -> Step:
        return convolution.Convolution(weights, bias, self.strides, self.padding)


class Conv1D(Convolution):
    sides = 1


class Conv2D(Convolution):
    sides = 2


class Pooling(Layer):
    sides: ClassVar[int]
    summary: ClassVar[Summary]

    def __init__(
        self,
        pool_size: Size = 2,
        strides: Size | None = None,
        name: str | None = None,
        *,
        input_shape: Sequence[int] | None = None,
    ) -> None:
        super().__init__(name, input_shape)
        self.window = _size_by_dimension(self, pool_size, self.sides)
        self.strides = _size_by_dimension(
            self, pool_size if strides is None else strides, self.sides
        )

    def initialise(self, shape: Shape, random: np.random.Generator) -> Shape:
        return (*_positions(self, shape, self.window, self.strides, "valid"), shape[-1])

    def forward(self, X: Array, run: ForwardPass) -> tuple[Array, Backward]:
        values, corners, window = windows_of(X, self.window, self.strides)
        channels, Y = X.shape[-1], np.empty((len(X), *self.output_shape), np.float32)
        how = values, corners, window[::channels].copy(), channels, self.summary == "max"
        pool(*how, Y.reshape(-1))

        def backward(dY: Array) -> Array:
            dX = np.zeros_like(X)
            pool_back(dY.reshape(-1), Y.reshape(-1), *how, dX.reshape(-1))
            return dX

        return Y, backward

    def steps(self) -> list[Step]:
        return [convolution.Pool(self.summary, self.window, self.strides)]


class MaxPooling1D(Pooling):
    sides, summary = 1, "max"


class MaxPooling2D(Pooling):
    sides, summary = 2, "max"


class AveragePooling1D(Pooling):
    sides, summary = 1, "mean"


class AveragePooling2D(Pooling):
    sides, summary = 2, "mean"


class _GlobalPooling(Pooling):
    """One window that covers everything."""

    def __init__(
        self, name: str | None = None, *, input_shape: Sequence[int] | None = None
    ) -> None:
        super().__init__(1, name=name, input_shape=input_shape)

    def initialise(self, shape: Shape, random: np.random.Generator) -> Shape:
        super().initialise(shape, random)
        self.window = shape[:-1]
        return shape[-1:]

    def steps(self) -> list[Step]:
        return [*super().steps(), dense.Reshape(self.output_shape)]


class GlobalMaxPooling1D(_GlobalPooling):
    sides, summary = 1, "max"


class GlobalMaxPooling2D(_GlobalPooling):
    sides, summary = 2, "max"


class GlobalAveragePooling1D(_GlobalPooling):
    sides, summary = 1, "mean"


class GlobalAveragePooling2D(_GlobalPooling):
    sides, summary = 2, "mean"


def windows_of(X: Array, window: Shape, strides: Shape) -> Gathered:
    """The matrix with a row for each position of the window, holding what it sees there."""
    steps = [X.shape[-1], 1]
    for side in reversed(X.shape[1:-1]):
        steps.insert(0, steps[0] * side)
    hops = (step * stride for step, stride in zip(steps[1:], strides, strict=False))
    corners = offsets((len(X), *positions(X.shape[1:-1], window, strides)), (steps[0], *hops))
    return X.reshape(len(X), -1), corners, offsets((*window, X.shape[-1]), tuple(steps[1:]))


def _dilate_and_pad(X: Array, sides: list[int], starts: list[int], strides: Shape) -> Array:
    """An array of zeros with these sides, holding X's values from `starts`, `strides` apart."""
    if tuple(sides) == X.shape[1:-1] and max(strides) == 1:
        return X
    spread = np.zeros((len(X), *sides, X.shape[-1]), np.float32)
    spread[_places(starts, X.shape[1:-1], strides)] = X
    return spread


def _places(starts: list[int], counts: Shape, strides: Shape) -> tuple[slice, ...]:
    each = zip(starts, counts, strides, strict=True)
    return slice(None), *(slice(start, start + count * step, step) for start, count, step in each)


def _size_by_dimension(layer: Layer, size: Size, sides: int) -> Shape:
    sizes = tuple(size) if isinstance(size, Sequence) else (size,) * sides
    layer.expect(len(sizes) == sides, f"needs one size or {sides}, not {size}")
    return tuple(
        positive_int(size, f"A window or stride of the layer {layer.name}") for size in sizes
    )


def _positions(layer: Layer, shape: Shape, window: Shape, strides: Shape, pad: Padding) -> Shape:
    wanted = "(steps, channels)" if len(window) == 1 else "(height, width, channels)"
    layer.expect(len(shape) == len(window) + 1, f"takes {wanted}, not {shape}")
    sides = positions(shape[:-1], window, strides, pad)
    layer.expect(min(sides) > 0, f"has a window of {window}, larger than its input of {shape}")
    return sides
