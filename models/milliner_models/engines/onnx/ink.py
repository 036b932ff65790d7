"""`inputs/media/ink.py` inside the exported file, step for step, for opaque pixels."""

import math

import numpy as np

from milliner_models.engines.onnx.resampling import (
    as_bytes,
    bicubic,
    bilinear,
    centres,
    resampled,
    sides,
)
from milliner_models.spec import drawings
from milliner_models.spec.onnx_graph import Graph, Value

_MOST_GROWTH = math.ceil(drawings.STROKE_FRACTION * drawings.MASK_SIDE / 2)


def centred_ink(graph: Graph, planes: Value, size: Value) -> Value:
    """Floats `[channels, height, width]` -> uint8 of `size`. A blank picture comes out black."""
    op = graph.op
    ink = _dilated(graph, _stroke_mask(graph, _within_bounds(graph, _ink(graph, planes))))
    lengths = sides(graph, ink)
    scale = op("Mul", op("ReduceMin", op("Div", size, lengths)), drawings.BOX_FRACTION)
    extent = op("Div", size, scale)
    centre = op("Concat", _centre(graph, ink, 0), _centre(graph, ink, 1), axis=0)
    start = op("Sub", centre, op("Mul", extent, 0.5))
    start = op("Min", op("Max", start, op("Sub", lengths, extent)), 0.0)
    margin = op("Ceil", op("ReduceMax", extent))
    canvas = op("Mul", _padded(graph, ink, margin), 255.0)
    return as_bytes(
        graph, resampled(graph, canvas, op("Add", start, margin), extent, size, bicubic)
    )


def _ink(graph: Graph, planes: Value) -> Value:
    op = graph.op
    ends = np.array([0, -1])
    edges = [op("Flatten", op("Gather", planes, ends, axis=axis)) for axis in (1, 2)]
    edge = op("Concat", *edges, axis=1)
    # There is an even number of them, so the median lies between two.
    half = op("Div", op("Shape", edge, start=1, dtype=np.int64), 2)
    ranked, _ = graph.op_with_outputs("TopK", [edge, op("Add", half, 1)], [None, np.int64])
    middle = op("ReduceMean", op("Gather", ranked, np.array([-2, -1]), axis=1), np.array([1]))
    distance = op("Abs", op("Sub", planes, op("Unsqueeze", middle, np.array([2]))))
    ink = op("ReduceMax", distance, np.array([0]), keepdims=0)
    strongest = op("ReduceMax", ink)
    is_drawn = op("GreaterOrEqual", strongest, float(drawings.LEAST_CONTRAST), dtype=bool)
    shares = op("Div", op("Mul", ink, graph.cast(is_drawn, np.float32)), op("Max", strongest, 1.0))
    return op("Div", op("Relu", op("Sub", shares, drawings.GRAIN)), 1 - drawings.GRAIN)


def _within_bounds(graph: Graph, ink: Value) -> Value:
    op = graph.op
    inked = _above(graph, ink, drawings.FAINT)
    lines = [op("ReduceMax", inked, np.array([axis]), keepdims=0) for axis in (1, 0)]
    first, last = (
        op("Concat", *(op("ArgMax", x, dtype=np.int64, select_last_index=n) for x in lines), axis=0)
        for n in (0, 1)
    )
    return op("Slice", ink, first, op("Add", last, 1))


def _stroke_mask(graph: Graph, ink: Value) -> Value:
    op, lengths = graph.op, sides(graph, ink)
    scale = op("Div", float(drawings.MASK_SIDE), op("ReduceMax", lengths))
    size = op("Max", op("Round", op("Mul", lengths, scale)), 1.0)
    resized = resampled(graph, ink, op("Mul", lengths, 0.0), lengths, size, bilinear)
    shares = np.array([drawings.SOLID, drawings.SOLID_WHEN_SHRUNK], np.float32)
    share = op("Gather", shares, graph.cast(op("Less", scale, 0.5, dtype=bool), np.int64))
    return _above(graph, resized, op("Mul", op("ReduceMax", resized), share))


def _dilated(graph: Graph, ink: Value) -> Value:
    op = graph.op
    slopes = np.zeros((2, 1, 3, 3), np.float32)
    slopes[0, 0, :, 1] = slopes[1, 0, 1] = -0.5, 0, 0.5
    plane = op("Unsqueeze", ink, np.array([0, 1]))
    gradient = op("Conv", plane, slopes, pads=[2] * 4)
    outline = op("ReduceSum", op("ReduceL2", gradient, np.array([1])), keepdims=0)
    half_width = op("Div", op("ReduceSum", ink, keepdims=0), op("Max", outline, 1.0))
    wanted = drawings.STROKE_FRACTION * drawings.MASK_SIDE / 2
    growth = op("Relu", op("Round", op("Sub", wanted, half_width)))
    # Growing by a cross and by a square in turn reaches each place after this many steps.
    down, across = np.abs(np.mgrid[(slice(-_MOST_GROWTH, _MOST_GROWTH + 1),) * 2])
    steps = np.maximum(np.maximum(down, across), np.ceil((down + across) / 1.5))
    pen = _above(graph, op("Add", growth, 0.5), graph.constant(steps.astype("f4")[None, None]))
    room = op("Unsqueeze", _padded(graph, ink, growth), np.array([0, 1]))
    grown = op("Conv", room, pen, pads=[_MOST_GROWTH] * 4)
    return _above(graph, op("Squeeze", grown, np.array([0, 1])), 0.5)


def _centre(graph: Graph, ink: Value, axis: int) -> Value:
    op = graph.op
    mass = op("ReduceSum", ink, np.array([1 - axis]), keepdims=0)
    places = centres(graph, op("Gather", sides(graph, ink), np.array(axis)))
    return op(
        "Div", op("ReduceSum", op("Mul", mass, places)), op("Max", op("ReduceSum", mass), 1.0)
    )


def _padded(graph: Graph, plane: Value, margin: Value) -> Value:
    return graph.op("Pad", plane, graph.op("Expand", graph.cast(margin, np.int64), np.array([4])))


def _above(graph: Graph, values: Value, least: Value | float) -> Value:
    """Ones and zeros."""
    return graph.cast(graph.op("Greater", values, least, dtype=bool), np.float32)
