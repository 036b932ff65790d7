"""The weights of a timm ResNet -> ONNX operators."""

import itertools
from collections.abc import Mapping

import numpy as np

from milliner_models.spec.arrays import Array
from milliner_models.spec.onnx_graph import Graph, Value

_EPSILON = 1e-5


def resnet_features(graph: Graph, weights: Mapping[str, Array], x: Value) -> list[Value]:
    """Normalised `[rows, 3, height, width]` -> the last stage's channels averaged over the picture,
    and the stage before's averaged over each quarter of it.

    The last stage knows little but ImageNet's objects; the one before serves other subjects better.
    """

    def convolve(x: Value, name: str, norm: str, stride: int = 1, groups: int = 1) -> Value:
        """A convolution with its batch normalisation folded in."""
        kernel = weights[f"{name}.weight"]
        scale = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"] + _EPSILON)
        bias = weights[f"{norm}.bias"] - weights[f"{norm}.running_mean"] * scale
        folded = kernel * scale[:, None, None, None]
        pads = [kernel.shape[2] // 2] * 4
        return graph.op("Conv", x, folded, bias, strides=[stride] * 2, pads=pads, group=groups)

    def block(x: Value, name: str, stride: int) -> Value:
        bottleneck = f"{name}.conv3.weight" in weights
        first_stride, second_stride = (1, stride) if bottleneck else (stride, 1)
        y = graph.op("Relu", convolve(x, f"{name}.conv1", f"{name}.bn1", first_stride))
        groups = len(weights[f"{name}.conv1.weight"]) // weights[f"{name}.conv2.weight"].shape[1]
        y = convolve(y, f"{name}.conv2", f"{name}.bn2", second_stride, groups)
        if bottleneck:
            y = convolve(graph.op("Relu", y), f"{name}.conv3", f"{name}.bn3")
        if f"{name}.downsample.0.weight" in weights:
            x = convolve(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        return graph.op("Relu", graph.op("Add", y, x))

    x = graph.op("Relu", convolve(x, "conv1", "bn1", stride=2))
    x = graph.op("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for stage in (1, 2, 3, 4):
        previous_stage = x
        x = block(x, f"layer{stage}.0", stride=1 if stage == 1 else 2)
        for number in itertools.count(1):
            if f"layer{stage}.{number}.conv1.weight" not in weights:
                break
            x = block(x, f"layer{stage}.{number}", stride=1)
    halves = _halves(graph, previous_stage, 2)
    quarters = [part for half in halves for part in _halves(graph, half, 3)]
    return [_mean(graph, x), graph.op("Concat", *(_mean(graph, part) for part in quarters), axis=1)]


def _halves(graph: Graph, x: Value, axis: int) -> list[Value]:
    return graph.op_with_outputs("Split", [x], [None, None], axis=axis, num_outputs=2)


def _mean(graph: Graph, x: Value) -> Value:
    return graph.op("Flatten", graph.op("GlobalAveragePool", x))
