"""Steps that build one predictor from several."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from milliner_models.errors import require
from milliner_models.spec.arrays import Array, Shape
from milliner_models.spec.step import Step, StepFunction, StoredStep, compile_in_order

if TYPE_CHECKING:
    from milliner_models.spec.onnx_graph import Graph, Value


class Chain(StoredStep, frozen=True, tag="chain"):
    """Each step takes the output of the one before."""

    steps: list[Step]

    @property
    def text_places(self) -> tuple[int, ...]:
        return self.steps[0].text_places if self.steps else ()

    def check(self, shape: Shape) -> Shape:
        for step in self.steps:
            shape = step.check(shape)
        return shape

    def compile(self, threads: int) -> StepFunction:
        return compile_in_order(self.in_order(), threads)

    def to_onnx(self, graph: Graph, x: Value) -> Value:
        for step in self.steps:
            x = step.to_onnx(graph, x)
        return x

    def parts(self) -> Sequence[Step]:
        return self.steps

    def in_order(self) -> Sequence[Step]:
        return [inner for step in self.steps for inner in step.in_order()]


class Concat(StoredStep, frozen=True, tag="concat"):
    """The members' outputs side by side."""

    members: list[Step]

    def check(self, shape: Shape) -> Shape:
        return (sum(_widths(self.members, shape)),)

    def compile(self, threads: int) -> StepFunction:
        kernels = [member.compile(threads) for member in self.members]
        return lambda x: np.concatenate([run(x) for run in kernels], axis=1, dtype=np.float64)

    def to_onnx(self, graph: Graph, x: Value) -> Value:
        outputs = [graph.cast(member.to_onnx(graph, x), np.float64) for member in self.members]
        return graph.op("Concat", *outputs, axis=1)

    def parts(self) -> Sequence[Step]:
        return self.members


class Average(StoredStep, frozen=True, tag="average"):
    """The members' weighted mean. It divides last, so that equal whole votes tie exactly."""

    members: list[Step]
    weights: list[float]

    def check(self, shape: Shape) -> Shape:
        widths = _widths(self.members, shape)
        require(len(set(widths)) == 1, "averaged members differ in width")
        require(len(self.weights) == len(widths), "an average needs a weight for each member")
        require(0 < sum(self.weights) < np.inf, "an average's weights must have a positive sum")
        return (widths[0],)

    def compile(self, threads: int) -> StepFunction:
        kernels = [member.compile(threads) for member in self.members]
        (first_kernel, first_weight), *rest = zip(kernels, np.array(self.weights), strict=True)
        total_weight = sum(self.weights)

        def run(x: Array) -> Array:
            total: Array = first_kernel(x) * first_weight
            for kernel, weight in rest:
                total += kernel(x) * weight
            total /= total_weight
            return total

        return run

    def to_onnx(self, graph: Graph, x: Value) -> Value:
        total, *rest = (
            graph.op("Mul", graph.cast(member.to_onnx(graph, x), np.float64), weight)
            for member, weight in zip(self.members, self.weights, strict=True)
        )
        for term in rest:
            total = graph.op("Add", total, term)
        return graph.op("Div", total, sum(self.weights))

    def parts(self) -> Sequence[Step]:
        return self.members


def _widths(members: Sequence[Step], shape: Shape) -> list[int]:
    shapes = [member.check(shape) for member in members]
    require(shapes and all(len(shape) == 1 for shape in shapes), "members must give vectors")
    return [width for (width,) in shapes]
