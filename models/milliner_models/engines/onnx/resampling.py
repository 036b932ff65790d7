"""Resizing as Pillow does it, inside a graph.

ONNX's `Resize` cannot take a box that starts between pixels, so each axis is a matrix product.
"""

from collections.abc import Callable

import numpy as np

from milliner_models.spec.onnx_graph import Graph, Value

Filter = Callable[[Graph, Value], Value]


def bilinear(graph: Graph, distance: Value) -> Value:
    return graph.op("Relu", graph.op("Sub", 1.0, distance))


def bicubic(graph: Graph, distance: Value) -> Value:
    """Keys's kernel, with a = -0.5."""

    def polynomial(*coefficients: float) -> Value:
        total = graph.constant(np.array(coefficients[0], np.float32))
        for coefficient in coefficients[1:]:
            total = graph.op("Add", graph.op("Mul", total, clipped), coefficient)
        return total

    clipped = graph.op("Min", distance, 2.0)
    near, far = polynomial(1.5, -2.5, 0, 1), polynomial(-0.5, 2.5, -4, 2)
    return graph.op(
        "Where", graph.op("Less", clipped, 1.0, dtype=bool), near, far, dtype=np.float32
    )


def sides(graph: Graph, planes: Value) -> Value:
    """The height and the width, which are the last two axes, as floats."""
    return graph.cast(graph.op("Shape", planes, start=-2, dtype=np.int64), np.float32)


def centres(graph: Graph, count: Value) -> Value:
    """The middles of so many pixels."""
    return graph.op("Range", 0.5, count, 1.0)


def resampled(
    graph: Graph, planes: Value, start: Value, extent: Value, size: Value, filter: Filter
) -> Value:
    """Brings a box of float `planes` to `size`. The three are each a height and a width."""
    op, lengths = graph.op, sides(graph, planes)
    steps = op("Div", extent, size)

    def weights(axis: int) -> Value:
        first, step, count, length = (
            op("Gather", pair, np.array(axis)) for pair in (start, steps, size, lengths)
        )
        wanted = op("Add", op("Mul", centres(graph, count), step), first)
        offsets = op("Sub", op("Unsqueeze", wanted, np.array([1])), centres(graph, length))
        # The filter widens when shrinking, so that no pixel is skipped.
        raw = filter(graph, op("Div", op("Abs", offsets), op("Max", step, 1.0)))
        return op("Div", raw, op("ReduceSum", raw, np.array([1])))

    return op("MatMul", weights(0), op("MatMul", planes, op("Transpose", weights(1))))


def as_bytes(graph: Graph, values: Value) -> Value:
    return graph.cast(graph.op("Round", graph.op("Clip", values, 0.0, 255.0)), np.uint8)
