"""A ResNet's convolution, with its normalisation, shortcut and ReLU, on all the threads.

A task takes a group of pictures and a panel of channels: filters going forward, inputs going back.
Early layers have many pixels and divide by picture; late ones have many weights and divide by
channel. Only the groups change a sum's order, and they do not depend on the number of threads.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import numpy as np

from milliner_models.importers.vision.resnet.weights import Conv
from milliner_models.jit.kernel import in_threads
from milliner_models.jit.vectors import LANES
from milliner_models.spec.arrays import Array
from milliner_training.nn.kernels import sum_rows
from milliner_training.nn.layer import ForwardPass, Weight
from milliner_training.nn.products import multiply_each, offsets
from milliner_training.nn.resnet.algorithms import Direct, Winograd
from milliner_training.nn.resnet.buffers import BufferPool

T = TypeVar("T")

# Each group prepares the filters and has a gradient of its own, which pays with this many pixels.
_GROUP_PIXELS = 3000
_MOST_GROUPS = 8
_PANEL_STEP = 64
# So that they stay in the cache: the floats in a panel's filters, and in a chunk of its tiles.
_PANEL_SIZE, _CHUNK_SIZE = 1_200_000, 300_000
_FEWEST_TILES = 64
_NO_SHORTCUT = np.empty((0, 0, 0, 0), np.float32)


def share_out(work: Callable[[T], None], tasks: Sequence[T], threads: int) -> None:
    """Each thread takes the next task that is left."""
    left = iter(tasks)
    in_threads(lambda _: [*map(work, left)], range(min(threads, len(tasks))))


class ScaledConvolution:
    """`scale * convolve(X, W) + bias`, padded to keep the size: a frozen batch normalisation.

    Adam moves every weight alike, so each filter of W is given a root mean square of `1 / rate`.
    A step is then the same fraction of every filter, however the folded ones differ in size.
    """

    def __init__(self, conv: Conv, rate: float, pool: BufferPool) -> None:
        kernel, bias, stride, _ = conv
        filters, channels, self._size, _ = kernel.shape
        spreads = np.sqrt(np.square(kernel).mean(axis=(1, 2, 3)))
        # Pretraining leaves some filters all but zero, and products with those would be denormal.
        self._scale = (rate * np.maximum(spreads, 1e-3 * spreads.max() or 1e-6)).astype(np.float32)
        W = np.ascontiguousarray(kernel.transpose(2, 3, 1, 0) / self._scale, np.float32)
        W[np.abs(W) < 1e-6] = 0
        self.weights = [Weight(W), Weight(np.array(bias / rate, np.float32))]
        self.stride, self._rate, self._pool = stride, np.float32(rate), pool
        suits = (self._size, stride, channels % LANES, filters % LANES) == (3, 1, 0, 0)
        self._algorithm: type[Direct | Winograd] = Winograd if suits else Direct

    def folded(self) -> Conv:
        W, bias = self.weights
        kernel = (W.value * self._scale).transpose(3, 2, 0, 1).copy()
        return Conv(kernel, bias.value * self._rate, self.stride)

    def output_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return *(-(-side // self.stride) for side in shape[:2]), len(self._scale)

    def forward(
        self, X: Array, threads: int, shortcut: Array = _NO_SHORTCUT, floor: float = 0.0
    ) -> Array:
        """`max(convolution + shortcut, floor)`."""
        W, bias = self.weights[0].value, self.weights[1].value * self._rate
        Y = self._pool.take(len(X), *self.output_shape(X.shape[1:]))

        def work(task: tuple[slice, range]) -> None:
            rows, panel = task
            way, part = self._start(X[rows], range(X.shape[3])), slice(panel.start, panel.stop)
            filters, ending = way.filters(W[..., part], self._scale[part]), (shortcut[rows], floor)
            for first, count in self._chunks(Y[rows]):
                sums = self._pool.planes(way.planes, count * len(panel))
                multiply_each(*way.input(first, count), filters, len(panel), False, sums)
                way.write_output(sums, first, count, part.start, len(panel), bias, *ending, Y[rows])

        groups = self._groups(Y)
        panels = self._panels(Y.shape[3], threads / len(groups))
        share_out(work, [*itertools.product(groups, panels)], threads)
        return Y

    def backward(
        self, X: Array, dZ: Array, run: ForwardPass, dX: Array | None = None, is_first: bool = False
    ) -> Array:
        """Records the weights' gradients, and adds to `dX`, or to zeros.

        X came from a ReLU, and both dZ and dX are gradients from before their ReLUs. The first
        layer needs no dX, and gives dZ back.
        """
        (W, bias), filters, groups = self.weights, dZ.shape[3], self._groups(dZ)
        dW, db = run.gradients[W], np.zeros((len(groups), filters), np.float32)
        by_group = dW[None] if len(groups) == 1 else self._pool.take(len(groups), *dW.shape)
        total = dZ if is_first else self._pool.take(*X.shape) if dX is None else dX

        def work(task: tuple[int, range]) -> None:
            group, panel = task
            rows, part = groups[group], slice(panel.start, panel.stop)
            way, own = self._start(X[rows], panel), W.value[:, :, part]
            dU, sums = self._pool.planes(way.planes, way.depth * filters), np.empty_like(db[0])
            if not is_first:
                flipped = way.transposed_filters(own, self._scale)
                if dX is None:
                    total[rows, :, :, part] = 0
            for first, count in self._chunks(dZ[rows]):
                dM = way.output_gradient(dZ[rows], first, count)
                values, tiles, depths = way.input(first, count)
                multiply_each(values, depths, tiles, dM, filters, first > 0, dU)
                if not panel.start:
                    sum_rows(dM[way.sum_plane, : count * filters].reshape(count, -1), sums)
                    db[group] += sums
                if not is_first:
                    dA = self._pool.planes(way.planes, count * way.depth)
                    plain = offsets((count,), (filters,)), offsets((filters,), (1,))
                    multiply_each(dM, *plain, flipped, way.depth, False, dA)
                    where = first, count, panel.start, len(panel)
                    way.add_input_gradient(dA, *where, X[rows], total[rows])
            gradient = way.filter_gradient(dU, own.shape)
            np.multiply(gradient, self._scale, out=by_group[group, :, :, part])

        panels = self._panels(X.shape[3], run.threads / len(groups))
        share_out(work, [*itertools.product(range(len(groups)), panels)], run.threads)
        if len(groups) > 1:
            by_group.sum(axis=0, out=dW)
        run.gradients[bias][...] = db.sum(axis=0) * self._rate
        return total

    def _start(self, X: Array, channels: range) -> Direct | Winograd:
        return self._algorithm(X, channels, self._size, self.stride, self._pool)

    def _groups(self, Y: Array) -> list[slice]:
        """A power of two of them, which two or four threads share evenly."""
        most = min(math.prod(Y.shape[:3]) // _GROUP_PIXELS, len(Y), _MOST_GROUPS)
        return [slice(part.start, part.stop) for part in _cut(len(Y), _floor_power(most), 1)]

    def _panels(self, channels: int, wanted: float) -> list[range]:
        size = self.weights[0].value.size * (4 if self._algorithm is Winograd else 1)
        count = math.ceil(max(wanted, size / _PANEL_SIZE))
        return _cut(channels, _floor_power(2 * count - 1), _PANEL_STEP)

    def _chunks(self, Y: Array) -> Iterator[tuple[int, int]]:
        """The first tile of each, and how many it has."""
        way, (_, _, channels, filters) = self._algorithm, self.weights[0].value.shape
        tiles = len(Y) * -(-Y.shape[1] // way.tile) * -(-Y.shape[2] // way.tile)
        depth = channels * (way.planes if way is Winograd else self._size**2)
        size = max(_CHUNK_SIZE // (depth + way.planes * filters), _FEWEST_TILES)
        return ((part.start, len(part)) for part in _cut(tiles, max(tiles // size, 1), 4))


def _cut(total: int, parts: int, multiple: int) -> list[range]:
    """Up to this many ranges of about one length, which begin at multiples."""
    units = -(-total // multiple)
    cuts = [min(units * part // parts * multiple, total) for part in range(parts + 1)]
    return [range(start, stop) for start, stop in itertools.pairwise(cuts) if start < stop]


def _floor_power(number: int) -> int:
    return 1 << max(number.bit_length() - 1, 0)
