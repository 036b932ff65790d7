"""A ResNet -> an int8 graph from pictures to their features."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from milliner_models.importers.transformer.quantising import CONTRIB_DOMAIN, quantised_by_pairs
from milliner_models.importers.vision.calibration import made_up_pictures, peaks_on
from milliner_models.importers.vision.pixels import USUAL_SIDE, normalised, pixels_input
from milliner_models.importers.vision.resnet.weights import Block, Conv, ResNet
from milliner_models.spec.arrays import Array
from milliner_models.spec.onnx_graph import Graph, Value

_SAMPLE_PICTURES = 16
# Other pictures go beyond the sample's peaks.
_HEADROOM = 1.25


def resnet_features(
    graph: Graph, resnet: ResNet, pixels: Value, sample: Array | None = None
) -> list[Value]:
    """The last stage's channels averaged over the picture, and the stage before's averaged over
    each quarter of it.

    The last stage knows little but ImageNet's objects; the one before serves other subjects better.
    """
    if sample is None:
        sample = made_up_pictures(_SAMPLE_PICTURES, USUAL_SIDE)
    floats = _Floats(Graph())
    floats.stages(resnet, pixels_input(floats.graph))
    codes = _Codes(graph, iter(peaks_on(sample, floats.graph, floats.extremes)))
    *_, before, last = codes.stages(resnet, pixels)
    halves = _halves(graph, graph.op("DequantizeLinear", *before, dtype=np.float32), 2)
    quarters = [_mean(graph, part) for half in halves for part in _halves(graph, half, 3)]
    whole = _mean(graph, graph.op("DequantizeLinear", *last, dtype=np.float32))
    return [whole, graph.op("Concat", *quarters, axis=1)]


class _Activation(NamedTuple):
    """In the order in which ONNX's quantised operators take them. Floats have only a value."""

    value: Value
    scale: Array = np.ones((), np.float32)
    zero_point: Array = np.zeros((), np.uint8)


class _Floats:
    """Writes the network in floats, and notes how far each activation goes below and above 0."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.extremes: list[Value] = []

    def stages(self, resnet: ResNet, pixels: Value) -> list[_Activation]:
        x = self.start(normalised(self.graph, pixels, resnet.normalisation))
        x = self.convolve(x, resnet.stem, relu=True)
        pooled = self.graph.op("MaxPool", x.value, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
        x, ends = x._replace(value=pooled), []
        for stage in resnet.stages:
            for block in stage:
                x = self._block(x, block)
            ends.append(x)
        return ends

    def start(self, x: Value) -> _Activation:
        return self._measured(x, relu=False)

    def convolve(self, x: _Activation, conv: Conv, relu: bool) -> _Activation:
        y = self.graph.op("Conv", x.value, conv.kernel, conv.bias, **_geometry(conv))
        return self._measured(y, relu)

    def add(self, y: _Activation, x: _Activation) -> _Activation:
        """With a ReLU."""
        return self._measured(self.graph.op("Add", y.value, x.value), relu=True)

    def _block(self, x: _Activation, block: Block) -> _Activation:
        y = x
        for conv in block.convs:
            y = self.convolve(y, conv, relu=conv is not block.convs[-1])
        return self.add(y, self.convolve(x, block.shortcut, relu=False) if block.shortcut else x)

    def _measured(self, x: Value, relu: bool) -> _Activation:
        op = self.graph.op
        x = op("Relu", x) if relu else x
        both = op("Concat", op("Neg", op("ReduceMin", x)), op("ReduceMax", x), axis=0)
        self.extremes.append(op("Reshape", both, np.array([2])))
        return _Activation(x)


class _Codes(_Floats):
    """Writes it in bytes that span those extremes. A span that starts at 0 is a ReLU."""

    def __init__(self, graph: Graph, extremes: Iterator[Array]) -> None:
        super().__init__(graph)
        self._extremes = extremes

    def start(self, x: Value) -> _Activation:
        coding = self._next_coding(headroom=1)
        return _Activation(self.graph.op("QuantizeLinear", x, *coding, dtype=np.uint8), *coding)

    def convolve(self, x: _Activation, conv: Conv, relu: bool) -> _Activation:
        # onnxruntime multiplies with the channels last, so those are the pairs that it adds.
        filters = conv.kernel.transpose(0, 2, 3, 1)
        # A filter that has all but died would give its bias more units than int32 holds.
        least = np.abs(conv.bias) / x.scale / 2**30
        codes, scales = quantised_by_pairs(filters.reshape(len(filters), -1), least)
        kernel = codes.reshape(filters.shape).transpose(0, 3, 1, 2), scales, np.zeros((), np.int8)
        bias, coding = np.rint(conv.bias / x.scale / scales).astype(np.int32), self._next_coding()
        y = self.graph.op("QLinearConv", *x, *kernel, *coding, bias, **_geometry(conv))
        return _Activation(y, *coding)

    def add(self, y: _Activation, x: _Activation) -> _Activation:
        coding = self._next_coding()
        total = self.graph.op("QLinearAdd", *y, *x, *coding, domain=CONTRIB_DOMAIN)
        return _Activation(total, *coding)

    def _next_coding(self, headroom: float = _HEADROOM) -> tuple[Array, Array]:
        below, above = np.maximum(next(self._extremes), 0) * headroom
        scale = max(below + above, 1e-6) / 255
        return np.array(scale, np.float32), np.array(round(below / scale), np.uint8)


def _geometry(conv: Conv) -> dict[str, Any]:
    pads = [conv.kernel.shape[2] // 2] * 4
    return {"strides": [conv.stride] * 2, "pads": pads, "group": conv.groups}


def _halves(graph: Graph, x: Value, axis: int) -> list[Value]:
    return graph.op_with_outputs("Split", [x], [None, None], axis=axis, num_outputs=2)


def _mean(graph: Graph, x: Value) -> Value:
    return graph.op("Flatten", graph.op("GlobalAveragePool", x))
