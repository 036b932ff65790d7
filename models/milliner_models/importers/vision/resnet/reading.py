"""A backbone's graph -> the ResNet that it was written from, to be trained further."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from milliner_models.engines.onnx.splicing import read_model
from milliner_models.importers.vision.pixels import Normalisation
from milliner_models.importers.vision.resnet.weights import Block, Conv, ResNet
from milliner_models.spec.arrays import Array

_CONVOLUTIONS, _SUMS = ("Conv", "QLinearConv"), ("Add", "QLinearAdd")


def read_resnet(content: bytes) -> ResNet | None:
    """From a graph of ours, in floats or int8. None for a ResNeXt, or any other network."""
    graph = read_model(content).graph
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    if [node.op_type for node in graph.node[:3]] != ["Sub", "Div", "Conv"]:
        return None
    centre, scale, stem, *later = graph.node
    stages: list[list[Block]] = []
    nodes: list[onnx.NodeProto] = []
    for node in later:
        if node.op_type in _CONVOLUTIONS:
            nodes.append(node)
        elif node.op_type in _SUMS:
            convs = [_conv(each, constants) for each in nodes]
            if any(conv.groups > 1 for conv in convs):
                return None
            if not stages or any(conv.stride > 1 for conv in convs):
                stages.append([])
            shortcut = convs.pop() if nodes[-1].input[0] == nodes[0].input[0] else None
            stages[-1].append(Block(convs, shortcut))
            nodes = []
    mean, std = (tuple((constants[n.input[1]].ravel() / 255).tolist()) for n in (centre, scale))
    return ResNet(Normalisation(mean, std), _conv(stem, constants), stages)


def _conv(node: onnx.NodeProto, constants: dict[str, Array]) -> Conv:
    operands = [constants[name] for name in node.input[1:]]
    if node.op_type == "Conv":
        kernel, bias = operands
    else:
        step, _, codes, scales, *_, units = operands
        kernel, bias = codes * scales[:, None, None, None], np.float32(units) * step * scales
    given = {each.name: helper.get_attribute_value(each) for each in node.attribute}
    return Conv(kernel, bias, given["strides"][0], given["group"])
