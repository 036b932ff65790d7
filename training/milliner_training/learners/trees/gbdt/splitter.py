"""Finds the best splits of two siblings, by XGBoost's second-order gain, from their histograms."""

from typing import Any, NamedTuple

import numpy as np

from milliner_models.jit.compiling import int64, routine
from milliner_models.jit.kernel import hook
from milliner_models.spec.arrays import Array
from milliner_training.learners.trees.binning import GAP_BIN
from milliner_training.learners.trees.gbdt.histogram import (
    COLUMN_STRIDE,
    HEADER_CELLS,
    SUM_OF_SQUARES,
    HistogramPool,
    acquire,
    build_group,
    group_cells,
    make_pool,
    release,
    release_all,
    subtract,
)
from milliner_training.learners.trees.growing.categories import (
    OccupiedBins,
    record_categories,
    reliability_of,
    sort_categories,
    spread_of,
)
from milliner_training.learners.trees.growing.grower import (
    draw_column,
    link_grower,
    take_best_split,
)
from milliner_training.learners.trees.growing.hooks import address_of, link_hooks
from milliner_training.learners.trees.growing.packed_sums import gradient_of, hessian_of
from milliner_training.learners.trees.growing.splitting import (
    NO_BIN,
    NO_SPLIT,
    SplitContext,
    best_cut,
    best_threshold_cut,
    record_threshold,
)
from milliner_training.learners.trees.growing.thread_team import run_in_parallel
from milliner_training.learners.trees.growing.workspace import (
    NO_NODE,
    SIBLINGS,
    Workspace,
    best_left_bins_of,
    best_splits_of,
    occupied_bins_of,
)

# Each tree scales its gradients and hessians for itself. These are the settings in its units.
_SCALED = np.dtype(
    [
        ("reg_lambda", np.float64),
        ("min_child_hessian", np.int64),
        ("gain_unit", np.float64),  # turns a gain back into the units of the loss
    ],
    align=True,
)
_HOOKS = np.dtype([("find_splits", np.int64), ("search_groups", np.int64)], align=True)
_SMALLER, _LARGER = range(SIBLINGS)


class GradientSplitter(NamedTuple):
    """Before each tree, `packed`, `scaled` and the root's `sums` must be set."""

    workspace: Workspace
    pool: HistogramPool
    packed: Array  # int64 [rows]: each row's gradient and hessian
    scaled: Array  # one record
    min_gain: float
    # How many columns a tree draws, and how many of those a node draws.
    tree_columns: int
    node_columns: int
    is_drawn: Array  # uint8 [SIBLINGS, columns]
    hooks: Array


def make_splitter(
    workspace: Workspace, min_gain: float, colsample_bytree: float, colsample_bynode: float
) -> GradientSplitter:
    matrix = workspace.matrix
    tree_columns = max(1, int(colsample_bytree * matrix.columns))
    return GradientSplitter(
        workspace=workspace,
        pool=make_pool(workspace),
        packed=np.empty(matrix.rows, np.int64),
        scaled=np.zeros(1, _SCALED),
        min_gain=float(min_gain),
        tree_columns=tree_columns,
        node_columns=max(1, int(colsample_bynode * tree_columns)),
        is_drawn=np.ones((SIBLINGS, matrix.columns), np.uint8),
        hooks=np.zeros(1, _HOOKS),
    )


def link_splitter(splitter: GradientSplitter, splitter_type: Any) -> None:
    """Make a pinned splitter ready for `grow`."""
    link_hooks(splitter, splitter_type, find_splits=_find_splits, search_groups=_search_groups)
    link_grower(splitter.workspace, splitter_type.typeof("workspace"))


@hook
def _find_splits(splitter: Any, parent: int, smaller: int, larger: int) -> None:
    """The grower's hook. A node keeps its histogram only if it may yet be split."""
    workspace, pool, nodes = splitter.workspace, splitter.pool, splitter.workspace.nodes
    is_root, used, threads = parent == NO_NODE, workspace.used[0], workspace.threads
    if is_root:
        release_all(pool)
    else:
        nodes[larger].histogram = nodes[parent].histogram
    nodes[smaller].histogram = acquire(pool)

    has_all_leaves = used.nodes - used.root == 2 * workspace.max_leaves - 1
    may_split = nodes[smaller].depth < workspace.max_depth and not has_all_leaves
    if may_split:
        if splitter.node_columns < workspace.matrix.columns:
            _draw_columns(splitter, is_root)
        search, state = splitter.hooks[0].search_groups, address_of(splitter)
        run_in_parallel(workspace.mailboxes, threads, search, state, smaller, larger)
    for sibling in range(1 if is_root else SIBLINGS):
        node = nodes[smaller if sibling == _SMALLER else larger]
        score = take_best_split(workspace, node, sibling, threads) if may_split else NO_SPLIT
        gain = _gain_of(score, node.sums, splitter.scaled[0])
        if score > 0 and gain > splitter.min_gain:
            node.gain = gain
        else:
            release(pool, node.histogram)


@routine()
def _gain_of(score: float, sums: int, scaled: Any) -> float:
    """G_left² / (H_left + λ) + G_right² / (H_right + λ) - G² / (H + λ), from `best_cut`'s score."""
    gradient = float(gradient_of(sums))
    squared, as_leaf = gradient * gradient, hessian_of(sums) + scaled.reg_lambda
    as_children = as_leaf + scaled.reg_lambda
    gain = score * as_children + (squared / as_children - squared / as_leaf)
    return float(gain * scaled.gain_unit)


@routine()
def _draw_columns(splitter: GradientSplitter, is_root: bool) -> None:
    """The root draws the tree's columns to the front of the order. Each node draws among those."""
    workspace, columns = splitter.workspace, splitter.workspace.matrix.columns
    if is_root:
        for place in range(splitter.tree_columns):
            draw_column(workspace, place, columns)
    for i in range(SIBLINGS * columns):
        splitter.is_drawn[i] = False
    for sibling in range(SIBLINGS):
        for place in range(splitter.node_columns):
            column = draw_column(workspace, place, splitter.tree_columns)
            splitter.is_drawn[sibling * columns + column] = True


@hook
def _search_groups(splitter: Any, thread: int, smaller: int, larger: int) -> None:
    """Find both siblings' best splits among one thread's groups. The threads take turns at them.

    Each group is built, subtracted and searched in one go, while it is in the cache.
    """
    workspace, pool, matrix = splitter.workspace, splitter.pool, splitter.workspace.matrix
    scaled, occupied = splitter.scaled[0], occupied_bins_of(workspace, thread)
    best_splits = best_splits_of(workspace, thread)
    best_splits[_SMALLER].score = best_splits[_LARGER].score = NO_SPLIT

    for group in range(thread, pool.groups, workspace.threads):
        first, stop = int64(pool.group_columns[group]), int64(pool.group_columns[group + 1])
        built = group_cells(pool, workspace.nodes[smaller].histogram, group)
        build_group(workspace, splitter.packed, smaller, first, stop, built)
        for sibling in range(1 if larger == NO_NODE else SIBLINGS):
            node = workspace.nodes[smaller if sibling == _SMALLER else larger]
            gradient, hessian = float(gradient_of(node.sums)), hessian_of(node.sums)
            if hessian < 2 * scaled.min_child_hessian:
                continue  # It will be a leaf, so it needs no histogram either.
            own = group_cells(pool, node.histogram, group)
            if sibling == _LARGER:
                own[SUM_OF_SQUARES] -= built[SUM_OF_SQUARES]
            noise = (own[SUM_OF_SQUARES] - gradient * gradient / node.rows) / hessian
            context = SplitContext(node.sums, scaled.reg_lambda, scaled.min_child_hessian)
            best, left_bins = best_splits[sibling], best_left_bins_of(workspace, thread, sibling)
            for column in range(first, stop):
                offset = HEADER_CELLS + (column - first) * COLUMN_STRIDE
                cells, bins = own + offset, int64(matrix.bin_counts[column])
                if sibling == _LARGER:
                    subtract(cells, built + offset, bins)
                if not splitter.is_drawn[sibling * matrix.columns + column]:
                    continue
                if matrix.is_categorical[column]:
                    _try_categories(best, left_bins, column, cells, bins, context, noise, occupied)
                else:
                    # A leaf steps against its gradient.
                    slope = -workspace.leaf_order.signs[column]
                    _try_thresholds(best, column, cells, bins, context, slope)


@routine()
def _try_thresholds(
    best: Any, column: int, cells: Array, bin_count: int, context: SplitContext, slope: int
) -> None:
    """Replace `best` if this numeric column has a better split."""
    gap_sums, first_bin = cells[GAP_BIN], GAP_BIN + 1
    # The gaps are tried on the right, and then, if there are any, on the left.
    for gaps_left in range(2 if gap_sums else 1):
        score, place = best_threshold_cut(
            cells + first_bin, bin_count - first_bin, gap_sums, gaps_left, context, slope
        )
        if score > best.score:
            best.score, best.column, best.gaps_left = score, column, gaps_left
            below = first_bin + place
            # The next occupied bin is the first at which the cumulative sums change.
            above = below + 1
            while above < bin_count and cells[above] == cells[below]:
                above += 1
            if above == bin_count:
                above = NO_BIN
            record_threshold(best, below, above, cells[below], gap_sums, context.sums)


@routine()
def _try_categories(
    best: Any,
    left_bins: Array,
    column: int,
    cells: Array,
    bin_count: int,
    context: SplitContext,
    noise: float,
    occupied: OccupiedBins,
) -> None:
    """Replace `best` if this categorical column has a better split."""
    count = 0
    for bin in range(bin_count):
        # An empty bin is overwritten by the next.
        occupied.bins[count], occupied.sums[count] = bin, cells[bin]
        if cells[bin] != 0:
            count += 1
    spread, degrees_of_freedom = spread_of(occupied, count, context)
    reliability = reliability_of(spread, degrees_of_freedom, noise)
    if count < 2 or reliability <= 0:
        return
    sort_categories(occupied, count, context, reliability)
    score, place = best_cut(occupied.cumulative, count, 0, context, 0)
    if score >= 0 and score * reliability > best.score:
        best.score, best.column = score * reliability, column
        record_categories(best, left_bins, occupied, count, place, context.sums)
