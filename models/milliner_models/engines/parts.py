"""Runs a predictor together with the parts beside it, in either engine."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from milliner_models.spec.arrays import Array
from milliner_models.spec.batch import Outputs
from milliner_models.spec.description import Description
from milliner_models.spec.part import Part, Source, Stage, stages
from milliner_models.spec.step import Step, compile_in_order

if TYPE_CHECKING:
    from milliner_models.spec.onnx_graph import Graph, Value


def compile_with_parts(
    predictor: Step, parts: Sequence[Part], answer: Callable[[Array], Outputs], threads: int
) -> Callable[[Array], Outputs]:
    """`answer` makes the task's own fields from the scores."""
    sources, kernels = [Source(0)], []
    for stage in stages(predictor, parts):
        sources += [Source(stage.after, inner=True)] * stage.shows_inner + [Source(stage.after)]
        kernels.append((_compile_stage(stage, threads), stage.shows_inner))
    readers = [(p.field, sources.index(p.source), p.compile(threads)) for p in parts]

    def run(x: Array) -> Outputs:
        features = [x]  # one for each of `sources`
        for kernel, shows_inner in kernels:
            if shows_inner:
                x, inner = kernel(x)
                features.append(inner)
            else:
                x = kernel(x)
            features.append(x)
        outputs = answer(x)
        for field, source, part in readers:
            values = part(features[source], x)
            outputs[field] = np.maximum(outputs[field], values) if field in outputs else values
        return outputs

    return run


def _compile_stage(stage: Stage, threads: int) -> Callable[[Array], Any]:
    if stage.shows_inner:
        return stage.steps[0].compile_with_inner(threads)
    return compile_in_order(stage.steps, threads)


def to_onnx_with_parts(
    description: Description, graph: Graph, x: Value
) -> tuple[Value, dict[str, Value]]:
    """The scores, and each part's field by its name."""
    features, parts = {Source(0): x}, description.parts
    for stage in stages(description.predictor, parts):
        if stage.shows_inner:
            x, features[Source(stage.after, True)] = stage.steps[0].to_onnx_with_inner(graph, x)
        else:
            for step in stage.steps:
                x = step.to_onnx(graph, x)
        features[Source(stage.after)] = x
    fields: dict[str, Value] = {}
    for part in parts:
        values, name = part.to_onnx(graph, features[part.source], x), part.field
        fields[name] = graph.op("Max", fields[name], values) if name in fields else values
    return x, fields
