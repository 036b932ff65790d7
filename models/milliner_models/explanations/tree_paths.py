"""What trees give at every point of many paths, without walking them for each point.

A path is at any node for one span of time. A split sends it where its background row goes until it
takes the split's column, and from then on where the row itself goes:

                            [0, 9)              The path takes this column at time 4,
                            /    \\              and its background row goes right.
    the row's way:     [4, 9)    [0, 4)

So one pass down a tree serves a whole block of paths. A leaf's value is added at the start of its
span and taken away at the end, and a running sum over time then gives each point's total.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from milliner_models.explanations.paths import BLOCK, Points
from milliner_models.explanations.time_vectors import before_turn, from_turn
from milliner_models.jit.compiling import int64, routine
from milliner_models.jit.kernel import lean_kernel
from milliner_models.jit.pointers import Pinned, aligned, pointer
from milliner_models.jit.vectors import lowest_bit
from milliner_models.spec.arrays import Array
from milliner_models.spec.tree_arrays import LEAF, TreeArrays

# The int16 values of a block's spans.
_SPANS = 2 * BLOCK


class _Tests(NamedTuple):
    """What splits ask. A test of a threshold has no codes."""

    feature: Array
    threshold: Array
    gaps_left: Array
    first_code: Array
    end_code: Array
    codes: Array


class _Layout(NamedTuple):
    nodes: _Tests
    roots: Array
    tree_count: int
    left: Array
    leaf_starts: Array
    leaf_outputs: Array
    leaf_values: Array
    base: Array
    output_count: int
    divisor: float
    # Splits that divide the background alike share a word in `lefts[block]`, with a bit a path.
    word_of_node: Array
    word_count: int
    lefts: Array
    # [block, feature, path]
    taken_at: Array
    feature_count: int
    # One more than the last time.
    end: int
    # A power of two, and more than the nodes of one tree that can wait at once.
    room: int


def compile_tree_paths(
    trees: TreeArrays, rows: Array, taken_at: Array, players: int
) -> Callable[[Array, Points], Array]:
    """`rows` and `taken_at` are `[paths, features]`."""
    rows, nodes = np.ascontiguousarray(rows, np.float32), _tests(trees)
    examples, word_of_node = _distinct_splits(trees, rows)
    lefts = np.zeros((len(rows) // BLOCK, len(examples)), np.int64)
    _fill_lefts(Pinned(nodes), examples, rows, lefts)
    # Nodes that wait together share no point, which bounds their number in a huge tree.
    room = 1 << int(min(trees.sizes().max(), BLOCK * (players + 1)) + 2).bit_length()
    outputs, leaves, end = len(trees.base), trees.leaves, players + 1
    layout = _Layout(
        nodes,
        trees.roots,
        len(trees.roots),
        trees.left,
        leaves.starts,
        leaves.outputs,
        leaves.values.astype(np.float64),
        trees.base.astype(np.float64),
        outputs,
        float(trees.divisor),
        word_of_node,
        len(examples),
        lefts,
        np.ascontiguousarray(taken_at.reshape(len(lefts), BLOCK, -1).transpose(0, 2, 1)),
        rows.shape[1],
        end,
        room,
    )
    pinned = Pinned(layout)

    def evaluate(row: Array, points: Points) -> Array:
        sums = np.empty((len(points.times), outputs))
        work = (
            np.empty((2 * room + 1) * _SPANS, np.int16),
            np.empty(4 * room, np.int64),
            np.empty((outputs, end + 1, BLOCK)),
        )
        _sum_at_points(pinned, row.astype(np.float32), *points[:3], *work, sums)
        return sums

    return evaluate


def _tests(trees: TreeArrays) -> _Tests:
    first, end = np.zeros((2, len(trees.feature)), np.int32)
    first[trees.sets.nodes], end[trees.sets.nodes] = trees.sets.starts[:-1], trees.sets.starts[1:]
    return _Tests(trees.feature, trees.threshold, trees.gaps_left, first, end, trees.sets.codes)


def _distinct_splits(trees: TreeArrays, rows: Array) -> tuple[Array, Array]:
    """A node for each way in which splits divide the rows, and each node's place among those."""
    keys, compares = -1 - np.arange(len(trees.feature)), trees.compares()
    for feature in np.unique(trees.feature[compares]).tolist():
        nodes = np.flatnonzero(compares & (trees.feature == feature))
        ranks = np.unique(rows[:, feature]).searchsorted(trees.threshold[nodes], "right")
        keys[nodes] = 2 * (feature * (len(rows) + 1) + ranks) + trees.gaps_left[nodes]
    splits, places = np.flatnonzero(trees.feature != LEAF), np.zeros(len(keys), np.int32)
    _, firsts, places[splits] = np.unique(keys[splits], return_index=True, return_inverse=True)
    return splits[firsts], places


@routine(inline=True)
def _goes_left(tests: Any, node: int, value: float) -> int:
    if np.isnan(value):
        return int64(tests.gaps_left[node])
    first, end = int64(tests.first_code[node]), int64(tests.end_code[node])
    if first == end:
        return int64(value <= tests.threshold[node])
    code, count = np.floor(value), end - first
    while count > 1:
        half = count >> 1
        first += half * (tests.codes[first + half] <= code)
        count -= half
    return int64(tests.codes[first] == code)


@lean_kernel
def _fill_lefts(tests: Any, nodes: Array, rows: Array, lefts: Array) -> None:
    for block in range(len(lefts)):
        for word, node in enumerate(nodes):
            bits, feature = 0, tests.feature[node]
            for path in range(BLOCK):
                bits |= _goes_left(tests, node, rows[block * BLOCK + path, feature]) << path
            lefts[block, word] = bits


@lean_kernel
def _sum_at_points(
    layout: Any,
    row: Array,
    first: int,
    starts: Array,
    times: Array,
    spans: Array,
    visits: Array,
    changes: Array,
    sums: Array,
) -> None:
    """`changes[output, time, path]` holds each path's changes in the sum, and then the sums."""
    cells, size = pointer(changes), (layout.end + 1) * BLOCK
    for start in range(0, len(starts) - 1, BLOCK):
        for cell in range(changes.size):
            cells[cell] = 0.0
        work = aligned(pointer(spans)), pointer(visits)
        for tree in range(layout.tree_count):
            count = _find_leaves(layout, tree, pointer(row), (first + start) // BLOCK, *work)
            _add_leaves(layout, count, *work, cells)

        for output in range(layout.output_count):
            totals, base = cells + output * size, layout.base[output]
            for cell in range(size - 2 * BLOCK):
                totals[cell + BLOCK] += totals[cell]
            scale = 1 / layout.divisor
            for path in range(BLOCK):
                for point in range(starts[start + path], starts[start + path + 1]):
                    total = totals[int64(pointer(times)[point]) * BLOCK + path]
                    pointer(sums)[point * layout.output_count + output] = base + total * scale


@routine()
def _find_leaves(
    layout: Any, tree: int, row: Array, block: int, spans: Array, visits: Array
) -> int:
    """Lists the leaves that any path of the block reaches, and returns their number.

    A visit is a node and the paths that reach it, and has its spans in the same slot of `spans`.
    The first `room` slots are a ring of splits that wait, and the leaves follow. To list them
    without a branch, every child is written, and only one that some path reaches is counted.
    """
    nodes, room, root = layout.nodes, layout.room, layout.roots[tree]
    lefts = layout.lefts + block * layout.word_count
    taken_at = layout.taken_at + block * layout.feature_count * BLOCK
    found = int64(nodes.feature[root] == LEAF)
    done, queued, slot = 0, 1 - found, room * found
    visits[2 * slot], visits[2 * slot + 1] = root, -1
    for path in range(BLOCK):
        spans[slot * _SPANS + path], spans[slot * _SPANS + BLOCK + path] = 0, layout.end

    while done < queued:
        parent = done & (room - 1)
        node, done = visits[2 * parent], done + 1
        feature = nodes.feature[node]
        is_left = _goes_left(nodes, node, row[feature])
        strays = lefts[layout.word_of_node[node]] ^ -is_left
        split = spans + parent * _SPANS, taken_at + feature * BLOCK, strays

        child = layout.left[node] + 1 - is_left
        is_leaf = int64(nodes.feature[child] == LEAF)
        slot = _next_slot(room, queued, found, is_leaf)
        paths = from_turn(*split, spans + slot * _SPANS)
        queued, found = _listed(visits + 2 * slot, child, paths, queued, found, is_leaf)

        child = layout.left[node] + is_left
        is_leaf = int64(nodes.feature[child] == LEAF)
        slot = _next_slot(room, queued, found, is_leaf)
        paths = before_turn(*split, spans + slot * _SPANS)
        queued, found = _listed(visits + 2 * slot, child, paths, queued, found, is_leaf)
    return found


@routine(inline=True)
def _next_slot(room: int, queued: int, found: int, is_leaf: int) -> int:
    waiting = queued & (room - 1)
    return waiting + is_leaf * (room + found - waiting)


@routine(inline=True)
def _listed(
    visit: Array, node: int, paths: int, queued: int, found: int, is_leaf: int
) -> tuple[int, int]:
    visit[0], visit[1] = node, paths
    is_reached = int64(paths != 0)
    return queued + (is_reached & ~is_leaf), found + (is_reached & is_leaf)


@routine()
def _add_leaves(layout: Any, count: int, spans: Array, visits: Array, changes: Array) -> None:
    for slot in range(layout.room, layout.room + count):
        leaf, span = layout.left[visits[2 * slot]], spans + slot * _SPANS
        for entry in range(layout.leaf_starts[leaf], layout.leaf_starts[leaf + 1]):
            cells = changes + layout.leaf_outputs[entry] * (layout.end + 1) * BLOCK
            value, paths = layout.leaf_values[entry], visits[2 * slot + 1]
            while paths:
                path = lowest_bit(paths)
                paths &= paths - 1
                cells[int64(span[path]) * BLOCK + path] += value
                cells[int64(span[BLOCK + path]) * BLOCK + path] -= value
