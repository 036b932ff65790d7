"""Feature extractors: tiny ONNX files, and the real pretrained one."""

import functools

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from milliner_models.importers.backbone import read_backbone
from tests.support.needs import downloaded

DINOV2, RESNET = "hf:facebook/dinov2-small", "hf:timm/resnet18.a1_in1k"
KERNEL = np.random.default_rng(0).normal(size=(16, 3, 3, 3)).astype(np.float32)


@functools.cache
def resnet():
    return downloaded(RESNET, read_backbone)


@functools.cache
def dinov2():
    return downloaded(DINOV2, read_backbone)


def extractor(rows="rows", channels_last=False, opset=13):
    """A model of 32-pixel pictures that gives a grid of 16 random edge detectors."""
    there, back = ([0, 3, 1, 2], [0, 2, 3, 1]) if channels_last else ([0, 1, 2, 3],) * 2
    nodes = [
        helper.make_node("Transpose", ["x"], ["t0"], perm=there),
        helper.make_node("Conv", ["t0", "kernel"], ["t1"]),
        helper.make_node("Relu", ["t1"], ["t2"]),
        helper.make_node("Transpose", ["t2"], ["y"], perm=back),
    ]
    x, y = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, [shape[axis] for axis in back])
        for name, shape in (("x", [rows, 3, 32, 32]), ("y", [rows, 16, 30, 30]))
    )
    graph = helper.make_graph(nodes, "edges", [x], [y], [numpy_helper.from_array(KERNEL, "kernel")])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10)
