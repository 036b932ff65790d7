"""The measure for boosting: second-order gains from a histogram of every column.

Only the smaller child's rows are read; its sibling's histogram is the parent's less its own. A
number's histogram holds running sums, which subtract just as well and are what the search needs.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types

from milliner_models.jit.compiling import I64, intrinsic, routine
from milliner_models.jit.kernel import hook
from milliner_models.spec.arrays import Array
from milliner_training.learners.trees.binning import GAP, LAST_BIN, Bins
from milliner_training.learners.trees.categories import (
    Listed,
    rank,
    record_set,
    spread_of,
    trust_in,
)
from milliner_training.learners.trees.grower import (
    LOOK_AHEAD,
    SEARCH,
    Growth,
    adopt,
    draw_column,
    listed_for,
    most_leaves,
    record_cut,
    spans_of,
    wide_column,
)
from milliner_training.learners.trees.intrinsics import prefetch
from milliner_training.learners.trees.sums import (
    LANES,
    NO_SCORE,
    Rule,
    best_cut,
    gradient_of,
    hessian_of,
)
from milliner_training.learners.trees.thread_team import run

# The histograms of this many columns fit the fastest cache.
TILE = 16

# More than the bins need, so that the columns' first bins do not compete for one cache set.
_STRIDE = LAST_BIN + 1 + 8
_LONGEST_STACK = 33

SCALES = np.dtype(
    [("ridge", np.float64), ("least", np.int64), ("unit", np.float64), ("free", np.int64)]
)


class Gradients(NamedTuple):
    packed: Array  # int64 [rows]
    # How many columns a tree draws, and how many of those a node draws.
    tree_columns: int
    node_columns: int
    active: Array  # uint8 [2, columns]: those that the two siblings in hand drew
    # One record. The ridge and the least hessian are in packed units; `unit` turns a gain back.
    scales: Array
    least_gain: float
    # A group is a tile or a wide column. Its cells start with the sum of the squared gradients.
    groups: int
    first_columns: Array  # int32 [groups + 1]
    starts: Array  # int64 [groups + 1]
    histograms: Array  # int64 [histograms, starts[-1]]
    unused: Array  # int32 [histograms]: a stack of height `scales.free`
    kept: int  # how many histograms there are


def make_gradients(
    bins: Bins, growth: Growth, least_gain: float, tree_share: float, node_share: float
) -> Gradients:
    tree_columns = max(1, int(tree_share * bins.columns))
    firsts = [*range(0, bins.narrow, bins.width), *range(bins.narrow, bins.columns + 1)]
    cells = [bins.width * _STRIDE] * len(bins.tiles) + list(bins.sizes[bins.narrow :] // 8 * 8 + 8)
    starts = np.cumsum([0, *(size + LANES for size in cells)], dtype=np.int64)
    count = min(growth.max_depth + 1, _LONGEST_STACK)
    if growth.max_leaves:
        count = most_leaves(bins.rows, growth.max_depth, growth.max_leaves) + 1
    return Gradients(
        packed=np.empty(bins.rows, np.int64),
        tree_columns=tree_columns,
        node_columns=max(1, int(node_share * tree_columns)),
        active=np.ones((2, bins.columns), np.uint8),
        scales=np.zeros(1, SCALES),
        least_gain=float(least_gain),
        groups=len(cells),
        first_columns=np.array(firsts, np.int32),
        starts=starts,
        histograms=np.empty((count, starts[-1]), np.int64),
        unused=np.empty(count, np.int32),
        kept=count,
    )


@hook
def evaluate(work: Any, root: int, parent: int, small: int, large: int) -> None:
    """The root's `sums` must be set."""
    growth, gradients = work.growth, work.measure.gradients
    nodes, scales, unused = growth.nodes, gradients.scales[0], gradients.unused
    if parent < 0:
        scales.free = gradients.kept
        for i in range(gradients.kept):
            unused[i] = gradients.kept - 1 - i
    else:
        nodes[large].histogram = nodes[parent].histogram
    scales.free -= 1
    nodes[small].histogram = unused[scales.free]

    is_last = growth.used[0] - root == 2 * growth.max_leaves - 1
    goes_on = nodes[small].depth < growth.max_depth and not is_last
    if goes_on:
        if gradients.node_columns < work.bins.columns:
            _draw_columns(growth, gradients, work.bins.columns, parent < 0)
        run(work, SEARCH, small, large, True)
    for side in range(1 if parent < 0 else 2):
        node = nodes[large if side else small]
        score = adopt(growth, node, side) if goes_on else NO_SCORE
        squared, hessian = _squared_gradient(node.sums), hessian_of(node.sums) + scales.ridge
        both = hessian + scales.ridge
        gain = (score * both + (squared / both - squared / hessian)) * scales.unit
        if score > 0 and gain > gradients.least_gain:
            node.gain = gain
        else:
            unused[scales.free] = node.histogram
            scales.free += 1


@routine()
def _squared_gradient(sums: int) -> float:
    gradient = float(gradient_of(sums))
    return gradient * gradient


@routine()
def _draw_columns(growth: Growth, gradients: Gradients, columns: int, is_root: bool) -> None:
    for place in range(gradients.tree_columns if is_root else 0):
        draw_column(growth, place, columns)
    for i in range(2 * columns):
        gradients.active[i] = False
    for side in range(2):
        for place in range(gradients.node_columns):
            column = draw_column(growth, place, gradients.tree_columns)
            gradients.active[side * columns + column] = True


@routine()
def search(
    bins: Bins, growth: Growth, gradients: Gradients, share: int, small: int, large: int
) -> None:
    """Each group is summed, subtracted and searched in one go, while it is in the cache."""
    nodes, scales, listed = growth.nodes, gradients.scales[0], listed_for(growth, share)
    growth.found[2 * share].gain = growth.found[2 * share + 1].gain = NO_SCORE
    for group in range(share, gradients.groups, growth.shares):
        first, stop = gradients.first_columns[group], gradients.first_columns[group + 1]
        start, size = gradients.starts[group], gradients.starts[gradients.groups]
        built = gradients.histograms + (nodes[small].histogram * size + start)
        _build(bins, growth, gradients.packed, small, first, stop - first, built)
        for side in range(1 if large < 0 else 2):
            node, best = nodes[large if side else small], growth.found[2 * share + side]
            cells = gradients.histograms + (node.histogram * size + start)
            rule = Rule(node.sums, scales.ridge, scales.least)
            if hessian_of(node.sums) < 2 * scales.least:
                continue
            if side:
                cells[0] -= built[0]
            noise = (cells[0] - _squared_gradient(node.sums) / node.rows) / hessian_of(node.sums)
            for column in range(first, stop):
                skip, count = 8 + (column - first) * _STRIDE, int(bins.sizes[column])
                if side:
                    _subtract(cells + skip, built + skip, count)
                if not gradients.active[side * bins.columns + column]:
                    continue
                if bins.is_category[column]:
                    members = growth.found_members + (2 * share + side) * growth.room
                    _offer_set(best, members, column, cells + skip, count, rule, noise, listed)
                else:
                    _offer_cut(best, column, cells + skip, count, rule)


@routine()
def _build(
    bins: Bins, growth: Growth, packed: Array, node: int, first: int, width: int, cells: Array
) -> None:
    for j in range(width):
        own = cells + (8 + j * _STRIDE)
        for value in range(bins.sizes[first + j]):
            own[value] = 0
    cells[0] = 0
    for part in range(growth.parts):
        spans = spans_of(growth, node, part)
        rows, count = growth.order + spans[0], spans[1] - spans[0]
        if first < bins.narrow:
            tile = bins.tiles + first * bins.rows
            cells[0] += _add_rows(rows, count, packed, tile, bins.width, width, cells + 8)
        else:
            cells[0] += _add_rows(rows, count, packed, wide_column(bins, first), 1, 1, cells + 8)
    for j in range(width):
        if not bins.is_category[first + j]:
            own, total = cells + (8 + j * _STRIDE), 0
            for value in range(GAP + 1, bins.sizes[first + j]):
                total += own[value]
                own[value] = total


@routine()
def _add_rows(
    rows: Array, count: int, packed: Array, tile: Array, stride: int, width: int, cells: Array
) -> int:
    squares = 0
    for i in range(count):
        ahead = rows[i + LOOK_AHEAD]
        prefetch(tile + ahead * stride)
        prefetch(packed + ahead)
        amount = packed[rows[i]]
        squares += gradient_of(amount) * gradient_of(amount)
        _add_row(cells, tile + rows[i] * stride, amount, width)
    return squares


@intrinsic
def _add_row(_: Any, cells: Any, values: Any, amount: Any, width: Any) -> Any:
    """`for j in range(width): cells[j * _STRIDE + values[j]] += amount`, in two instructions a
    column: it jumps into code that is written out for a whole tile."""

    def build(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        cells, values, amount, width = arguments
        steps = [builder.append_basic_block() for _ in range(TILE + 1)]
        switch = builder.switch(width, steps[0])
        for j in range(TILE):
            switch.add_case(j + 1, steps[j + 1])
            builder.position_at_end(steps[j + 1])
            value = builder.zext(builder.load(builder.gep(values, [I64(j)])), I64)
            cell = builder.gep(cells, [builder.add(value, I64(j * _STRIDE))])
            builder.store(builder.add(builder.load(cell), amount), cell)
            builder.branch(steps[j])
        builder.position_at_end(steps[0])

    return types.void(cells, values, types.int64, types.int64), build


@routine()
def _subtract(cells: Array, other: Array, count: int) -> None:
    for i in range(count):
        cells[i] -= other[i]


@routine()
def _offer_cut(best: Any, column: int, cells: Array, size: int, rule: Rule) -> None:
    gaps, running, count = cells[GAP], cells + 1, size - 1
    for gaps_left in range(2 if gaps else 1):
        score, place = best_cut(running, count, gaps * gaps_left, rule)
        if score > best.gain:
            best.gain, best.column, best.gaps_left = score, column, gaps_left
            above = place + 1
            while above < count and running[above] == running[place]:
                above += 1
            above = above + 1 if above < count else GAP
            record_cut(best, place + 1, above, running[place], gaps, rule.total)


@routine()
def _offer_set(
    best: Any,
    members: Array,
    column: int,
    cells: Array,
    size: int,
    rule: Rule,
    noise: float,
    listed: Listed,
) -> None:
    count = 0
    for value in range(size):
        listed.bins[count], listed.sums[count] = value, cells[value]
        count += cells[value] != 0
    spread, freedom = spread_of(listed.sums, count, rule)
    trust = trust_in(spread, freedom, noise)
    if count < 2 or trust <= 0:
        return
    rank(listed, count, rule, trust)
    score, place = best_cut(listed.running, count, 0, rule)
    if score >= 0 and score * trust > best.gain:
        best.gain, best.column = score * trust, column
        record_set(best, members, listed, count, place, rule.total)
