"""Brings a grown tree's leaves into the order that monotone constraints ask for.

A tree keeps a constraint if, at every split of that column, no leaf on one side is above any leaf
on the other. The nearest such values, by weighted least squares, are found from the leaves up: at
each of those splits, the leaves that are out of order are pooled at their weighted mean.

               left          right
    before     1  2  6   |   4  9
    after      1  2  5   |   5  9
"""

from typing import Any, NamedTuple

import numpy as np

from milliner_models.jit.compiling import int64, routine
from milliner_models.spec.arrays import Array
from milliner_training.learners.trees.binning import LAST_BIN

# A subtree's leaves, among all of the tree's from left to right.
_STRETCH = np.dtype([("start", np.int32), ("count", np.int32)], align=True)
# The search for a pool's value may end early: any value keeps the constraint.
_MOST_STEPS = 12


class LeafOrder(NamedTuple):
    """Before `order_leaves`, each leaf needs its `value` and its entry of `node_weights`."""

    is_constrained: int
    # For each column of the binned matrix: 1 if values must rise with it, -1 if fall, or 0.
    signs: Array
    node_weights: Array
    # Scratch space: for each node, and for each leaf from left to right.
    stretches: Array
    values: Array
    weights: Array


def make_leaf_order(signs: Array, nodes: int) -> LeafOrder:
    room = nodes if signs.any() else 1
    return LeafOrder(
        is_constrained=int(signs.any()),
        signs=signs.astype(np.int64),
        node_weights=np.empty(room),
        stretches=np.empty(room, _STRETCH),
        values=np.empty(room),
        weights=np.empty(room),
    )


@routine()
def order_leaves(order: LeafOrder, nodes: Array, root: int, stop: int) -> None:
    """The tree's nodes are those from `root` to `stop`, and a child comes after its parent."""
    stretches = order.stretches
    for index in range(stop - 1, root - 1, -1):
        left = nodes[index].left_child
        stretches[index].count = stretches[left].count + stretches[left + 1].count if left else 1
    stretches[root].start = 0
    for index in range(root, stop):
        left, start = nodes[index].left_child, stretches[index].start
        if left:
            stretches[left].start, stretches[left + 1].start = start, start + stretches[left].count
        else:
            order.values[start] = nodes[index].value
            order.weights[start] = order.node_weights[index]

    for index in range(stop - 1, root - 1, -1):
        node = nodes[index]
        # A split at `LAST_BIN` parts the gaps from all numbers, and a gap has no place among those.
        if node.left_child and order.signs[node.column] and node.threshold_bin != LAST_BIN:
            is_falling = int64(order.signs[node.column] < 0)
            lower, upper = node.left_child + is_falling, node.left_child + 1 - is_falling
            _pool(order.values, order.weights, stretches[lower], stretches[upper])
    for index in range(root, stop):
        if not nodes[index].left_child:
            nodes[index].value = order.values[stretches[index].start]


@routine()
def _pool(values: Array, weights: Array, lower: Any, upper: Any) -> None:
    """Find the level at which the two sides pull equally hard, by Newton's method in a bracket."""
    lower_leaves = range(lower.start, lower.start + lower.count)
    upper_leaves = range(upper.start, upper.start + upper.count)
    low, high = np.inf, -np.inf
    for i in lower_leaves:
        high = max(high, values[i])
    for i in upper_leaves:
        low = min(low, values[i])
    if high <= low:
        return
    level = low / 2 + high / 2
    for _ in range(_MOST_STEPS):
        pull = weight = 0.0
        for i in lower_leaves:
            if values[i] >= level:
                pull, weight = pull + weights[i] * (values[i] - level), weight + weights[i]
        for i in upper_leaves:
            if values[i] <= level:
                pull, weight = pull + weights[i] * (values[i] - level), weight + weights[i]
        step = pull / weight
        if not abs(step) > 1e-9 * (high - low):
            break
        low, high = (level, high) if step > 0 else (low, level)
        level = level + step if low < level + step < high else low / 2 + high / 2
    for i in lower_leaves:
        values[i] = min(values[i], level)
    for i in upper_leaves:
        values[i] = max(values[i], level)
