"""A tiny ResNet of random weights, and its features worked out plainly in float64."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from milliner_models.importers.vision.pixels import Normalisation
from milliner_models.importers.vision.resnet.weights import Block, Conv, ResNet


def random_conv(random, channels, filters, size, stride=1):
    kernel = random.normal(0, (1.5 / channels) ** 0.5 / size, (filters, channels, size, size))
    kernel *= random.uniform(0.5, 1.5, (filters, 1, 1, 1))
    return Conv(np.float32(kernel), np.float32(random.normal(0, 0.1, filters)), stride)


def tiny_resnet(bottleneck=False):
    random, stages, channels = np.random.default_rng(0), [], 16
    stem = random_conv(random, 3, channels, 7, 2)
    for width, strides in ((16, [1]), (16, [2]), (32, [2, 1]), (32, [2, 1])):
        stages.append([])
        for stride in strides:
            shapes = [(channels, width, 3, stride), (width, width, 3)]
            if bottleneck:
                shapes = [(channels, width, 1), (width, width, 3, stride), (width, 2 * width, 1)]
            convs, filters = [random_conv(random, *shape) for shape in shapes], shapes[-1][1]
            is_same = (stride, channels) == (1, filters)
            shortcut = None if is_same else random_conv(random, channels, filters, 1, stride)
            stages[-1].append(Block(convs, shortcut))
            channels = filters
    return ResNet(Normalisation((0.5, 0.4, 0.3), (0.2, 0.25, 0.3)), stem, stages)


def windows(X, size, stride):
    """`[rows, height, width, channels, size, size]`."""
    spread = np.pad(X, [(0, 0), *[(size // 2, size // 2)] * 2, (0, 0)])
    return sliding_window_view(spread, (size, size), (1, 2))[:, ::stride, ::stride]


def convolve(X, conv):
    seen = windows(np.float64(X), conv.kernel.shape[2], conv.stride)
    return np.tensordot(seen, conv.kernel, ([3, 4, 5], [1, 2, 3])) + conv.bias


def plain_features(resnet, pixels):
    X = (np.float64(pixels) / 255 - resnet.normalisation.mean) / resnet.normalisation.std
    X = windows(convolve(X, resnet.stem).clip(0), 3, 2).max(axis=(4, 5))
    for stage in resnet.stages:
        before = X
        for block in stage:
            Z = convolve(X, block.convs[0])
            for conv in block.convs[1:]:
                Z = convolve(Z.clip(0), conv)
            X = (Z + (convolve(X, block.shortcut) if block.shortcut else X)).clip(0)
    y, x = ((side + 1) // 2 for side in before.shape[1:3])
    parts = X, before[:, :y, :x], before[:, :y, x:], before[:, y:, :x], before[:, y:, x:]
    return np.hstack([part.mean(axis=(1, 2)) for part in parts])
