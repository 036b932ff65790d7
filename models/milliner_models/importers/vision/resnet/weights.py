"""A ResNet as arrays, with each batch normalisation folded into its convolution."""

import itertools
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from milliner_models.importers.vision.pixels import Normalisation
from milliner_models.spec.arrays import Array

_EPSILON = 1e-5


class Conv(NamedTuple):
    """`kernel` is `[filters, channels of a group, size, size]`. It pads by half its size."""

    kernel: Array
    bias: Array
    stride: int
    groups: int = 1


class Block(NamedTuple):
    """`relu(convs(x) + shortcut(x))`, with a ReLU between one convolution and the next."""

    convs: list[Conv]
    shortcut: Conv | None


class ResNet(NamedTuple):
    normalisation: Normalisation
    stem: Conv
    stages: list[list[Block]]


def from_timm(weights: Mapping[str, Array], normalisation: Normalisation) -> ResNet:
    def folded(name: str, norm: str, stride: int = 1, groups: int = 1) -> Conv:
        scale = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"] + _EPSILON)
        bias = weights[f"{norm}.bias"] - weights[f"{norm}.running_mean"] * scale
        return Conv(weights[f"{name}.weight"] * scale[:, None, None, None], bias, stride, groups)

    def block(name: str, stride: int) -> Block:
        strides = (1, stride, 1) if f"{name}.conv3.weight" in weights else (stride, 1)
        groups = len(weights[f"{name}.conv1.weight"]) // weights[f"{name}.conv2.weight"].shape[1]
        convs = [
            folded(f"{name}.conv{n}", f"{name}.bn{n}", step, groups if n == 2 else 1)
            for n, step in enumerate(strides, 1)
        ]
        if f"{name}.downsample.0.weight" not in weights:
            return Block(convs, None)
        return Block(convs, folded(f"{name}.downsample.0", f"{name}.downsample.1", stride))

    def stage(name: str, stride: int) -> list[Block]:
        names = (f"{name}.{number}" for number in itertools.count(1))
        later = itertools.takewhile(lambda block: f"{block}.conv1.weight" in weights, names)
        return [block(f"{name}.0", stride), *(block(name, 1) for name in later)]

    stages = [stage(f"layer{number}", stride) for number, stride in enumerate((1, 2, 2, 2), 1)]
    return ResNet(normalisation, folded("conv1", "bn1", stride=2), stages)
