"""The `trees` step, which holds a single tree, a forest or boosted trees."""

from __future__ import annotations

from typing import TYPE_CHECKING

from milliner_models.spec.arrays import Array, Shape
from milliner_models.spec.step import StepFunction, StoredStep
from milliner_models.spec.tree_arrays import TreeArrays
from milliner_models.steps.trees.checks import check_trees

if TYPE_CHECKING:
    from milliner_models.spec.onnx_graph import Graph, Value


class Trees(TreeArrays, StoredStep, frozen=True, kw_only=True, tag="trees"):
    """`TreeArrays` lists the fields and says what they compute."""

    def check(self, shape: Shape) -> Shape:
        check_trees(self, shape)
        return self.base.shape

    def compile(self, threads: int) -> StepFunction:
        from milliner_models.engines.native.trees.predictor import compile_trees
        from milliner_models.engines.native.trees.ranks import compile_by_ranks

        if self.threshold.dtype == "float64":
            return compile_by_ranks(self, threads)
        return compile_trees(self, threads)

    def to_onnx(self, graph: Graph, x: Value) -> Value:
        from milliner_models.steps.trees.onnx_export import trees_to_onnx

        return trees_to_onnx(self, graph, x)

    def thresholds(self) -> tuple[Array, Array]:
        compares = self.compares()
        return self.feature[compares], self.threshold[compares]
