"""Two ways to turn a convolution into matrix products. Each instance serves one thread's task."""

import functools
import math
from typing import ClassVar

import numpy as np

from milliner_models.spec.arrays import Array, Shape
from milliner_training.nn.convolution import windows_of
from milliner_training.nn.products import Gathered, offsets, transpose
from milliner_training.nn.resnet import kernels
from milliner_training.nn.resnet.buffers import BufferPool


class Direct:
    """A row of the product is an output pixel's window, read where it lies."""

    tile: ClassVar[int] = 1
    planes: ClassVar[int] = 1
    sum_plane: ClassVar[int] = 0
    write_output = staticmethod(kernels.write_pixels)

    def __init__(self, X: Array, channels: range, size: int, stride: int, pool: BufferPool) -> None:
        self._pool, self.depth = pool, size * size * len(channels)
        self.add_input_gradient = functools.partial(kernels.add_windows, size, stride)
        spread = padded(X[..., channels.start : channels.stop], size // 2, pool)
        values, self._corners, self._window = windows_of(spread, (size, size), (stride, stride))
        self._values = values.reshape(1, -1)

    def input(self, first: int, count: int) -> Gathered:
        return self._values, self._corners[first : first + count], self._window

    def filters(self, W: Array, scale: Array) -> Array:
        return np.asarray(np.multiply(W, scale, out=self._pool.take(*W.shape))).reshape(1, -1)

    def transposed_filters(self, W: Array, scale: Array) -> Array:
        return _transposed(W, scale, self._pool).reshape(1, -1)

    def output_gradient(self, dZ: Array, first: int, count: int) -> Array:
        return dZ.reshape(-1, dZ.shape[3])[first : first + count].reshape(1, -1)

    def filter_gradient(self, planes: Array, shape: Shape) -> Array:
        return planes[0, : math.prod(shape)].reshape(shape)


class Winograd:
    """For 3 by 3 filters at a stride of 1, whose channels are whole vectors. See `kernels`."""

    tile: ClassVar[int] = kernels.TILE
    planes: ClassVar[int] = kernels.PLANES
    sum_plane: ClassVar[int] = kernels.SUM_PLANE
    write_output = staticmethod(kernels.transform_output)
    add_input_gradient = staticmethod(kernels.transform_input_back)

    def __init__(self, X: Array, channels: range, size: int, stride: int, pool: BufferPool) -> None:
        self._X, self._start, self._pool, self.depth = X, channels.start, pool, len(channels)

    def input(self, first: int, count: int) -> Gathered:
        planes = self._pool.planes(self.planes, count * self.depth)
        kernels.transform_input(self._X, first, count, self._start, self.depth, planes)
        return planes, offsets((count,), (self.depth,)), offsets((self.depth,), (1,))

    def filters(self, W: Array, scale: Array) -> Array:
        by_channel = W.transpose(2, 0, 1, 3)
        taps = np.multiply(by_channel, scale, out=self._pool.take(*by_channel.shape))
        return self._transformed(taps.reshape(self.depth, 9, -1))

    def transposed_filters(self, W: Array, scale: Array) -> Array:
        return self._transformed(_transposed(W, scale, self._pool).reshape(-1, 9, self.depth))

    def output_gradient(self, dZ: Array, first: int, count: int) -> Array:
        planes = self._pool.planes(self.planes, count * dZ.shape[3])
        kernels.transform_output_back(dZ, first, count, planes)
        return planes

    def filter_gradient(self, planes: Array, shape: Shape) -> Array:
        taps = self._pool.take(*shape)
        kernels.transform_filters_back(planes, taps.reshape(9, -1))
        return taps

    def _transformed(self, taps: Array) -> Array:
        planes = self._pool.planes(self.planes, taps.size // 9)
        kernels.transform_filters(taps, planes)
        return planes


def padded(X: Array, margin: int, pool: BufferPool) -> Array:
    """C-ordered, with zeros round each picture."""
    if not margin and X.flags.c_contiguous:
        return X
    rows, height, width, channels = X.shape
    spread = pool.take(rows, height + 2 * margin, width + 2 * margin, channels)
    spread[:, :margin] = spread[:, margin + height :] = 0
    spread[:, :, :margin] = spread[:, :, margin + width :] = 0
    spread[:, margin : margin + height, margin : margin + width] = X
    return spread


def _transposed(W: Array, scale: Array, pool: BufferPool) -> Array:
    """`[filters, size * size * channels]`."""
    scaled = np.multiply(W, scale, out=pool.take(*W.shape)).reshape(-1, len(scale))
    return transpose(scaled, pool.take(*scaled.shape[::-1]))
