"""The `trees` step: its checks, its ONNX, joining several into one, and drawing one as text."""

from milliner_models.spec.tree_arrays import LEAF, CategorySets, Leaves
from milliner_models.steps.trees.step import Trees

__all__ = ["LEAF", "CategorySets", "Leaves", "Trees"]
