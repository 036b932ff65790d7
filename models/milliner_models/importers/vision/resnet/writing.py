"""A ResNet -> an int8 graph from pictures to their features."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from milliner_models.importers.transformer.quantising import CONTRIB_DOMAIN, pair_scales
from milliner_models.importers.vision.calibration import made_up_pictures, measure_on
from milliner_models.importers.vision.pixels import USUAL_SIDE, normalised, pixels_input
from milliner_models.importers.vision.resnet.weights import Block, Conv, ResNet
from milliner_models.spec.arrays import Array
from milliner_models.spec.onnx_graph import Graph, Operand, Value

_SAMPLE_PICTURES = 16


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
    summaries = [_summary(floats.graph, x) for x in floats.activations]
    codes = _Codes(graph, iter(measure_on(sample, floats.graph, summaries)))
    *_, before, last = codes.stages(resnet, pixels)
    halves = _halves(graph, graph.op("DequantizeLinear", *before.operands, dtype=np.float32), 2)
    quarters = [_mean(graph, part) for half in halves for part in _halves(graph, half, 3)]
    whole = _mean(graph, graph.op("DequantizeLinear", *last.operands, dtype=np.float32))
    return [whole, graph.op("Concat", *quarters, axis=1)]


class _Activation(NamedTuple):
    """Codes, how to read them, and each channel's mean in the sample. Floats have only a value."""

    value: Value
    scale: Array = np.ones((), np.float32)
    zero_point: Array = np.zeros((), np.uint8)
    means: Array = np.zeros(0)

    @property
    def operands(self) -> tuple[Value, Array, Array]:
        return self.value, self.scale, self.zero_point


class _Floats:
    """Writes the network in floats, and notes its activations."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.activations: list[Value] = []

    def stages(self, resnet: ResNet, pixels: Value) -> list[_Activation]:
        """The outputs of all but the first.

        That and the stem stay in floats: they have few weights, and rounding there does most harm.
        """
        early, (first, *later) = _Floats(self.graph), resnet.stages
        x = _Activation(normalised(self.graph, pixels, resnet.normalisation))
        stem = early.convolve(x, resnet.stem, relu=True).value
        pooled = self.graph.op("MaxPool", stem, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
        x = self.start(functools.reduce(early.block, first, _Activation(pooled)).value)
        return [x := functools.reduce(self.block, stage, x) for stage in later]

    def start(self, x: Value) -> _Activation:
        return self._noted(x, relu=False)

    def convolve(self, x: _Activation, conv: Conv, relu: bool) -> _Activation:
        y = self.graph.op("Conv", x.value, conv.kernel, conv.bias, **_geometry(conv))
        return self._noted(y, relu)

    def add(self, y: _Activation, x: _Activation) -> _Activation:
        """With a ReLU."""
        return self._noted(self.graph.op("Add", y.value, x.value), relu=True)

    def block(self, x: _Activation, block: Block) -> _Activation:
        y = x
        for conv in block.convs:
            y = self.convolve(y, conv, relu=conv is not block.convs[-1])
        return self.add(y, self.convolve(x, block.shortcut, relu=False) if block.shortcut else x)

    def _noted(self, x: Value, relu: bool) -> _Activation:
        self.activations.append(self.graph.op("Relu", x) if relu else x)
        return _Activation(self.activations[-1])


class _Codes(_Floats):
    """Writes it in bytes that span what those came to in a sample.

    A span that starts at 0 is a ReLU.
    """

    def __init__(self, graph: Graph, measured: Iterator[Array]) -> None:
        super().__init__(graph)
        self._found = measured

    def start(self, x: Value) -> _Activation:
        return self._coded("QuantizeLinear", [x])

    def convolve(self, x: _Activation, conv: Conv, relu: bool) -> _Activation:
        # A filter that has all but died would give its bias more units than int32 holds.
        codes, scales = _quantised(conv.kernel, np.abs(conv.bias) / x.scale / 2**30)
        # What rounding adds to a filter's mean output comes off its bias.
        errors = (codes * scales[:, None, None, None] - conv.kernel).sum(axis=(2, 3))
        shift = errors.reshape(conv.groups, -1, codes.shape[1]) @ x.means.reshape(
            conv.groups, -1, 1
        )
        bias = np.rint((conv.bias - shift.ravel()) / x.scale / scales).astype(np.int32)
        operands: list[Operand] = [*x.operands, codes, scales, np.zeros((), np.int8)]
        return self._coded("QLinearConv", operands, bias, **_geometry(conv))

    def add(self, y: _Activation, x: _Activation) -> _Activation:
        return self._coded("QLinearAdd", [*y.operands, *x.operands], domain=CONTRIB_DOMAIN)

    def _coded(
        self, kind: str, operands: Sequence[Operand], *last: Array, **attributes: Any
    ) -> _Activation:
        """An operator that takes its output's scale and zero point after `operands`."""
        found = next(self._found)
        below, above = np.maximum([-found[:, 0].min(), found[:, 1].max()], 0)
        step = max(below + above, 1e-6) / 255
        coding = np.array(step, np.float32), np.array(round(below / step), np.uint8)
        codes = self.graph.op(kind, *operands, *coding, *last, dtype=np.uint8, **attributes)
        return _Activation(codes, *coding, found[:, 2:].mean(axis=0))


def _summary(graph: Graph, x: Value) -> Value:
    """The least value, the greatest, and then each channel's mean."""
    ends = [graph.op(kind, x) for kind in ("ReduceMin", "ReduceMax")]
    means = graph.op("ReduceMean", x, np.array([0, 2, 3]))
    return graph.op("Reshape", graph.op("Concat", *ends, means, axis=1), np.array([-1]))


def _quantised(kernel: Array, least_scales: Array) -> tuple[Array, Array]:
    """Rounds so that the taps of each channel keep their sum, since neighbouring pixels are alike.

    Plain rounding makes several times the error in the features.
    """
    # onnxruntime multiplies with the channels last. A code here may be off by up to 1.
    rows = kernel.transpose(0, 2, 3, 1).reshape(len(kernel), -1)
    scales = np.maximum(pair_scales(rows, 126), least_scales)
    exact = kernel.reshape(*kernel.shape[:2], -1) / scales[:, None, None]
    codes = np.floor(exact)
    raised = np.rint((exact - codes).sum(axis=2, keepdims=True))
    codes += (codes - exact).argsort(axis=2).argsort(axis=2) < raised
    return codes.reshape(kernel.shape).astype(np.int8), scales


def _geometry(conv: Conv) -> dict[str, Any]:
    pads = [conv.kernel.shape[2] // 2] * 4
    return {"strides": [conv.stride] * 2, "pads": pads, "group": conv.groups}


def _halves(graph: Graph, x: Value, axis: int) -> list[Value]:
    return graph.op_with_outputs("Split", [x], [None, None], axis=axis, num_outputs=2)


def _mean(graph: Graph, x: Value) -> Value:
    return graph.op("Flatten", graph.op("GlobalAveragePool", x))
