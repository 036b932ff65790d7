"""A ResNet's stem, residual blocks and pooled features, forward and backward."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from milliner_models.importers.vision.resnet.weights import Block, ResNet
from milliner_models.spec.arrays import Array, Shape
from milliner_training.nn.layer import Backward, ForwardPass, Layer
from milliner_training.nn.resnet.buffers import BufferPool
from milliner_training.nn.resnet.convolution import ScaledConvolution, share_out
from milliner_training.nn.resnet.kernels import max_pool, max_pool_back

# The floats that a forward pass may keep for the backward one. A larger batch goes in parts.
_MOST_KEPT = 100_000_000


class ResNetFeatures(Layer):
    """Pixels from 0 to 255, grey or in colour -> the features that the ResNet's backbone gives.

    It must be a network's first layer. `rates` multiply the learning rate: one for the stem, and
    one for each stage.
    """

    def __init__(self, resnet: ResNet, rates: Sequence[float]) -> None:
        super().__init__("resnet")
        self._resnet, self._pool = resnet._replace(stages=[]), BufferPool()
        self._stem = ScaledConvolution(resnet.stem, rates[0], self._pool)
        self._stages = [
            [_Block(block, rate, self._pool) for block in stage]
            for stage, rate in zip(resnet.stages, rates[1:], strict=True)
        ]
        later = (conv for stage in self._stages for block in stage for conv in block.every)
        self.weights = [weight for conv in (self._stem, *later) for weight in conv.weights]

    def initialise(self, shape: Shape, random: np.random.Generator) -> Shape:
        shape = self._stem.output_shape(shape)
        kept, shape, widths = math.prod(shape), _pooled(shape), []
        for stage in self._stages:
            for conv in (conv for block in stage for conv in block.convs):
                shape = conv.output_shape(shape)
                kept += math.prod(shape)
            widths.append(shape[-1])
        self.rows_at_once = max(_MOST_KEPT // kept, 1)
        return (widths[-1] + 4 * widths[-2],)

    def forward(self, X: Array, run: ForwardPass) -> tuple[Array, Backward]:
        X, stem_back = self._forward_stem(X, run)
        backwards, outputs = [], []
        for stage in self._stages:
            for block in stage:
                X, backward = block.forward(X, run)
                backwards.append(backward)
            outputs.append(X)
        *_, before, last = outputs
        parts = [last, *_quarters(before)]

        def backward_all(dY: Array) -> Array:
            dZ, dZ_before = self._pool.take(*last.shape), self._pool.take(*before.shape)
            dYs = np.split(dY, np.cumsum([part.shape[3] for part in parts[:-1]]), axis=1)
            for part, dpart, dmean in zip(parts, [dZ, *_quarters(dZ_before)], dYs, strict=True):
                np.multiply(part > 0, dmean[:, None, None] / math.prod(part.shape[1:3]), out=dpart)
            for _ in self._stages[-1]:
                dZ = backwards.pop()(dZ)
            dZ += dZ_before
            while backwards:
                dZ = backwards.pop()(dZ)
            return stem_back(dZ)

        return np.hstack([part.mean(axis=(1, 2)) for part in parts]), backward_all

    def resnet(self) -> ResNet:
        """With copies of the weights as they are now."""
        stages = [[block.folded() for block in stage] for stage in self._stages]
        return self._resnet._replace(stem=self._stem.folded(), stages=stages)

    def _forward_stem(self, pixels: Array, run: ForwardPass) -> tuple[Array, Backward]:
        rows, height, width, _ = pixels.shape
        # As whole lines, since NumPy is slow along an axis of three.
        mean, std = np.tile(255 * np.array(self._resnet.normalisation, np.float32), width)
        X = self._pool.take(rows, height, width, 3)

        def normalise(row: int) -> None:
            X[row] = pixels[row]
            lines = X[row].reshape(height, -1)
            lines -= mean
            lines /= std

        share_out(normalise, range(rows), run.threads)
        Z = self._stem.forward(X, run.threads)
        Y = self._pool.take(rows, *_pooled(Z.shape[1:]))
        share_out(lambda row: max_pool(Z[row], Y[row]), range(rows), run.threads)

        def backward(dY: Array) -> Array:
            dZ = self._pool.take(*Z.shape)
            share_out(
                lambda row: max_pool_back(dY[row], Y[row], Z[row], dZ[row]),
                range(rows),
                run.threads,
            )
            return self._stem.backward(X, dZ, run, is_first=True)

        return Y, backward


class _Block:
    """`relu(convolutions(X) + shortcut(X))`. Its gradients are those from before the ReLUs."""

    def __init__(self, block: Block, rate: float, pool: BufferPool) -> None:
        self.convs = [ScaledConvolution(conv, rate, pool) for conv in block.convs]
        self.shortcut = block.shortcut and ScaledConvolution(block.shortcut, rate, pool)
        self.every = [*self.convs, self.shortcut] if self.shortcut else self.convs

    def forward(self, X: Array, run: ForwardPass) -> tuple[Array, Backward]:
        inputs = [X]
        for conv in self.convs[:-1]:
            inputs.append(conv.forward(inputs[-1], run.threads))
        shortcut = self.shortcut.forward(X, run.threads, floor=-np.inf) if self.shortcut else X

        def backward(dZ: Array) -> Array:
            dX = self.shortcut.backward(X, dZ, run) if self.shortcut else dZ
            for conv in self.convs[:0:-1]:
                dZ = conv.backward(inputs.pop(), dZ, run)
            return self.convs[0].backward(X, dZ, run, dX)

        return self.convs[-1].forward(inputs[-1], run.threads, shortcut), backward

    def folded(self) -> Block:
        shortcut = self.shortcut.folded() if self.shortcut else None
        return Block([conv.folded() for conv in self.convs], shortcut)


def _pooled(shape: Shape) -> Shape:
    return -(-shape[0] // 2), -(-shape[1] // 2), shape[2]


def _quarters(X: Array) -> list[Array]:
    """Views. Of an odd side, the first half is the longer."""
    return [*itertools.chain(*(np.array_split(half, 2, 2) for half in np.array_split(X, 2, 1)))]
