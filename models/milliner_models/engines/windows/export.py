"""The part of an ONNX file that cuts recordings into windows, and pools the answers for them."""

from typing import NamedTuple

import numpy as np

from milliner_models.engines.parts import to_onnx_with_parts
from milliner_models.engines.windows.layout import ONE_WINDOW, layout_to_onnx
from milliner_models.spec.description import Description
from milliner_models.spec.onnx_graph import Graph, Value
from milliner_models.spec.result import PREDICTION, declared_fields
from milliner_models.spec.schema import AudioInput, Classification, Multilabel

_FIRST, _SECOND, _THIRD = (np.array([axis]) for axis in range(3))


class Windowed(NamedTuple):
    """Each recording's scores and the fields of its parts, and what its windows gave."""

    scores: Value
    of_parts: dict[str, Value]
    # By the output's name: `[rows, windows, ...]`, and the shape after those two axes.
    by_window: dict[str, tuple[Value, tuple[int, ...]]]

    def add_outputs(self, graph: Graph) -> None:
        for name, (value, shape) in self.by_window.items():
            graph.output(name, graph.cast(value, np.float32), ["rows", "windows", *shape])


def windowed_to_onnx(graph: Graph, description: Description, source: AudioInput) -> Windowed:
    op, output = graph.op, description.output
    audio = graph.input("audio", np.float32, ["rows", "samples"])
    count = op("Shape", audio, dtype=np.int64, start=1)
    length = op("Min", count, source.samples)
    fields = [field for field in declared_fields(output) if field.from_part]

    def hear(graph: Graph, samples: Value) -> list[Value]:
        starts, *weights = graph.branch(
            graph.op("Greater", count, source.samples, dtype=bool),
            lambda graph: layout_to_onnx(graph, samples, source),
            lambda graph: [graph.op("Identity", a) for a in (*ONE_WINDOW, ONE_WINDOW.weights)],
            [None],
        )

        def answer(graph: Graph, start: Value) -> list[Value]:
            window = _cut(graph, samples, start, length, source.samples)
            scores, of_parts = to_onnx_with_parts(description, graph, window)
            given = [scores, *(of_parts[field.name] for field in fields)]
            return [graph.cast(graph.op("Reshape", x, np.array([-1])), np.float64) for x in given]

        return [starts, *weights, *graph.scan(starts, answer)]

    starts, weights, audible, regular_weights, scores, *of_parts = graph.scan(audio, hear)
    weights, regular = op("Unsqueeze", weights, _SECOND), _windows_in(graph, regular_weights)

    def mean(values: Value, shape: tuple[int, ...]) -> Value:
        return op("Reshape", op("MatMul", weights, values), np.array([0, *shape]))

    def shown(values: Value, shape: tuple[int, ...]) -> tuple[Value, tuple[int, ...]]:
        kept = op("Slice", values, _FIRST, regular, _SECOND)
        return op("Reshape", kept, np.array([0, 0, *shape])), shape

    starts = op("Unsqueeze", starts, _THIRD)
    ends = graph.cast(op("Concat", starts, op("Add", starts, length), axis=2), np.float64)
    by_window = {"window_times": shown(op("Div", ends, source.sample_rate), (2,))}
    by_window["window_weights"] = regular_weights, ()
    if isinstance(output, Classification | Multilabel):
        by_window["window_probabilities"] = shown(scores, (output.width,))
    else:
        by_window[f"window_{PREDICTION}"] = shown(scores, declared_fields(output)[0].shape)
    means = {}
    for field, values in zip(fields, of_parts, strict=True):
        by_window[f"window_{field.name}"] = shown(values, field.shape)
        means[field.name] = graph.cast(mean(values, field.shape), field.dtype)
    if isinstance(output, Multilabel):
        heard = op("Mul", scores, op("Unsqueeze", audible, _THIRD))
        return Windowed(op("ReduceMax", heard, _SECOND, keepdims=0), means, by_window)
    return Windowed(mean(scores, (output.width,)), means, by_window)


def _windows_in(graph: Graph, values: Value) -> Value:
    return graph.op("Shape", values, dtype=np.int64, start=1)


def _cut(graph: Graph, samples: Value, start: Value, length: Value, wanted: int) -> Value:
    """What `cut` gives for one start. `length` is the lesser of the recording's and `wanted`."""
    start = graph.op("Unsqueeze", start, _FIRST)
    window = graph.op("Slice", samples, start, graph.op("Add", start, length))

    def padded(graph: Graph) -> list[Value]:
        op = graph.op
        mean = graph.cast(op("ReduceMean", graph.cast(window, np.float64)), np.float32)
        missing = op("Sub", wanted, length)
        before = op("Div", missing, 2)
        sides = op("Concat", before, op("Sub", missing, before), axis=0)
        return [op("Pad", op("Sub", window, mean), sides)]

    is_short = graph.op("Less", length, wanted, dtype=bool)
    (whole,) = graph.branch(is_short, padded, lambda graph: [graph.op("Identity", window)], [None])
    return graph.op("Reshape", whole, np.array([1, wanted]))
