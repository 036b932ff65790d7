"""The exported file's picture input: upright pixels of any size -> the model's own."""

import numpy as np

from milliner_models.engines.onnx.ink import centred_ink
from milliner_models.engines.onnx.resampling import as_bytes, bicubic, resampled, sides
from milliner_models.spec.drawings import WORKING_SIDE
from milliner_models.spec.onnx_graph import Graph, Value
from milliner_models.spec.schema import ImageInput

# A larger picture is first shrunk as bytes, to this many pixels for each that is wanted.
_SPARE = 4.0
# ITU-R 601, as Pillow has it.
_LUMA = np.array([[0.299], [0.587], [0.114]], np.float32)


def picture_input(graph: Graph, source: ImageInput) -> Value:
    """Pixels that have the model's own shape count as prepared, and pass as they are."""
    channels = 3 if source.channels == 3 else "channels"
    image = graph.input("image", np.uint8, ["rows", "height", "width", channels])
    shape = graph.op("Shape", image, start=1, dtype=np.int64)
    differences = graph.op("Abs", graph.op("Sub", shape, np.array(source.shape)))
    differs = graph.cast(graph.op("ReduceMax", differences), bool)
    return graph.branch(
        differs,
        lambda body: [_prepared(body, image, source)],
        lambda body: [body.op("Identity", image)],
        ["rows", *source.shape],
    )[0]


def _prepared(graph: Graph, image: Value, source: ImageInput) -> Value:
    op = graph.op
    size = graph.constant(np.array([source.height, source.width], np.float32))
    whole = graph.cast(op("Shape", image, start=1, end=3, dtype=np.int64), np.float32)
    if source.fit == "ink":
        scale = op("Min", op("Div", float(WORKING_SIDE), op("ReduceMax", whole)), 1.0)
        planes = _planes(graph, image, op("Ceil", op("Mul", whole, scale)))
        ink = graph.map_rows(planes, lambda body, row: centred_ink(body, row, size))
        return op("Expand", op("Unsqueeze", ink, np.array([3])), np.array([source.channels]))

    steps = op("Div", whole, size)
    if source.fit == "crop":
        steps = op("ReduceMin", steps)
    spare = op("Ceil", op("Div", op("Mul", whole, _SPARE), steps))
    planes = _planes(graph, image, op("Min", whole, spare))
    lengths = sides(graph, planes)
    extent = op("Mul", op("Div", op("Mul", size, steps), whole), lengths)
    start = op("Mul", op("Sub", lengths, extent), 0.5)
    small = op(
        "Transpose", resampled(graph, planes, start, extent, size, bicubic), perm=[0, 2, 3, 1]
    )
    if source.channels == 1:
        # One channel is spread over three, and any other number fails.
        colours = op("Expand", op("Clip", small, 0.0, 255.0), np.array([3]))
        small = op("MatMul", colours, _LUMA)
    return as_bytes(graph, small)


def _planes(graph: Graph, image: Value, size: Value) -> Value:
    """Floats `[rows, channels, *size]`. A whole photograph in floats would not fit a phone."""
    sizes = graph.cast(size, np.int64)
    small = graph.op("Resize", image, None, None, sizes, axes=[1, 2], mode="linear", antialias=1)
    return graph.cast(graph.op("Transpose", small, perm=[0, 3, 1, 2]), np.float32)
