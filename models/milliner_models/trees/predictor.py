"""The native predictor."""

import numpy as np

from milliner_models.arrays import Array
from milliner_models.jit import kernel
from milliner_models.steps.base import Kernel
from milliner_models.steps.trees import Trees


def compile_trees(trees: Trees, threads: int) -> Kernel:
    sets, leaves = trees.sets, trees.leaves
    set_of = np.full(len(trees.feature), -1, np.int32)
    set_of[sets.nodes] = np.arange(len(sets.nodes))
    values = leaves.values.astype(np.float64)
    nodes = (trees.roots, trees.feature, trees.threshold, trees.gaps_left, trees.left, set_of)
    tables = (sets.starts, sets.codes, leaves.starts, leaves.outputs, values)

    def run(x: Array) -> Array:
        sums = np.zeros((len(x), len(trees.base)))
        _walk(np.ascontiguousarray(x, np.float32), sums, nodes, tables)
        return trees.base + sums / trees.divisor

    return run


@kernel()
def _walk(x: Array, sums: Array, nodes: tuple[Array, ...], tables: tuple[Array, ...]) -> None:
    roots, feature, threshold, gaps_left, left, set_of = nodes
    set_starts, codes, starts, outputs, values = tables
    for node0 in roots:
        for row in range(len(x)):
            node = node0
            while feature[node] >= 0:
                value = x[row, feature[node]]
                if value != value:
                    goes_left = gaps_left[node]
                elif set_of[node] >= 0:
                    goes_left = False
                    for i in range(set_starts[set_of[node]], set_starts[set_of[node] + 1]):
                        goes_left |= codes[i] == value
                else:
                    goes_left = value <= threshold[node]
                node = left[node] + (not goes_left)
            for i in range(starts[left[node]], starts[left[node] + 1]):
                sums[row, outputs[i]] += values[i]
