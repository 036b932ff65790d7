"""Finds a node's best split by going through its columns.

A node may look at only a few columns, and its children at others. So each node builds its own
histograms, and none is subtracted from its parent's as in boosting.
"""

from typing import Any, NamedTuple

import numpy as np

from milliner_models.jit.compiling import int64, routine
from milliner_models.jit.kernel import hook
from milliner_models.jit.pointers import Pinned
from milliner_models.spec.arrays import Array
from milliner_training.learners.trees.cart.column_splits import (
    Histogram,
    try_categories,
    try_thresholds,
)
from milliner_training.learners.trees.cart.criterion import Criterion, init_node
from milliner_training.learners.trees.cart.histogram import (
    BATCH_COLUMNS,
    BatchHistograms,
    batch_of,
    build_histograms,
    clear_cells,
    list_occupied,
    make_batches,
)
from milliner_training.learners.trees.growing.grower import (
    draw_column,
    link_grower,
    take_best_split,
)
from milliner_training.learners.trees.growing.hooks import address_of, link_hooks
from milliner_training.learners.trees.growing.packed_sums import hessian_of
from milliner_training.learners.trees.growing.splitting import NO_SPLIT, SplitContext
from milliner_training.learners.trees.growing.thread_team import run_in_parallel
from milliner_training.learners.trees.growing.workspace import (
    NO_NODE,
    WEIGHTED,
    Workspace,
    best_left_bins_of,
    best_splits_of,
    occupied_bins_of,
    spans_of,
)

_HOOKS = np.dtype([("find_splits", np.int64), ("search_columns", np.int64)], align=True)
# A node with no more rows than this is searched by one thread, which may then stop early.
_SMALL_NODE_ROWS = 1024
# A node's `constant_columns` has a bit for this many.
_TRACKED_COLUMNS = 64


class CartSplitter(NamedTuple):
    workspace: Workspace
    criterion: Criterion
    batches: BatchHistograms
    max_features: int
    # Whether each node takes the columns in a random order, which needs there to be one thread.
    shuffles: bool
    hooks: Array


def make_splitter(
    workspace: Workspace, criterion: Criterion, max_features: int, shuffles: bool
) -> Pinned[CartSplitter]:
    batches, hooks = make_batches(workspace, criterion.classes), np.zeros(1, _HOOKS)
    splitter = CartSplitter(workspace, criterion, batches, max_features, shuffles, hooks)
    pinned = Pinned(splitter)
    own_type = pinned.numba_type
    link_hooks(splitter, own_type, find_splits=_find_splits, search_columns=_search_columns)
    link_grower(workspace, own_type.typeof("workspace"))
    return pinned


@hook
def _find_splits(splitter: Any, parent: int, first: int, second: int) -> None:
    """The grower's hook. The siblings are searched one after the other."""
    workspace, criterion = splitter.workspace, splitter.criterion
    search, stats = splitter.hooks[0].search_columns, criterion.stats[0]
    is_root = parent == NO_NODE
    for index in (first, second):
        if index == NO_NODE:
            continue
        node = workspace.nodes[index]
        if node.rows < 2 or node.depth >= workspace.max_depth:
            continue
        rows = workspace.sample_indices + spans_of(workspace, index, 0)[WEIGHTED].start
        if not init_node(criterion, rows, int64(node.rows), is_root):
            continue
        node.constant_columns = 0 if is_root else workspace.nodes[parent].constant_columns
        threads = 1 if node.rows <= _SMALL_NODE_ROWS else workspace.threads
        run_in_parallel(workspace.mailboxes, threads, search, address_of(splitter), index, threads)
        score = take_best_split(workspace, node, 0, threads)
        if score >= 0:
            node.gain = score * hessian_of(stats.sums) * stats.gain_unit


@hook
def _search_columns(splitter: Any, thread: int, index: int, threads: int) -> None:
    """Find the best split of a node among one thread's columns. The threads take turns at them.

    As in scikit-learn, the search goes on until `max_features` columns could be split and one of
    them gave a split that is allowed.
    """
    workspace, criterion, matrix = splitter.workspace, splitter.criterion, splitter.workspace.matrix
    node, stats = workspace.nodes[index], criterion.stats[0]
    rows = workspace.sample_indices + spans_of(workspace, index, 0)[WEIGHTED].start
    batch = batch_of(splitter.batches, thread, criterion.classes)
    occupied = occupied_bins_of(workspace, thread)
    context, channels = SplitContext(stats.sums, 0.0, stats.min_leaf_hessian), stats.channels
    best, left_bins = best_splits_of(workspace, thread)[0], best_left_bins_of(workspace, thread, 0)
    best.score = NO_SPLIT

    place, tried = thread, 0
    while place < matrix.columns and (tried < splitter.max_features or best.score < 0):
        wanted = 1 if stats.is_easy else min(BATCH_COLUMNS, max(1, splitter.max_features - tried))
        size, place = _choose_columns(splitter, node, place, threads, batch.columns, wanted)
        build_histograms(matrix, criterion, rows, int64(node.rows), batch, size)
        for slot in range(size):
            column, first_bin = batch.columns[slot], slot * batch.bin_capacity
            cells, bin_count = batch.cells + first_bin * channels, matrix.bin_counts[column]
            histogram = Histogram(
                column, cells, channels, criterion.channel_totals, batch.left_totals, criterion.kind
            )
            count = list_occupied(batch.seen + first_bin, bin_count, occupied.bins)
            if count < 2:
                # The node's descendants will skip this column. Two threads must not write at once.
                if threads == 1 and column < _TRACKED_COLUMNS:
                    node.constant_columns |= 1 << column
            elif not matrix.is_categorical[column]:
                slope = workspace.leaf_order.signs[column]
                try_thresholds(best, histogram, occupied, count, context, slope)
                tried += 1
            elif try_categories(best, left_bins, histogram, occupied, count, context, stats.noise):
                tried += 1
            clear_cells(cells, channels, bin_count, occupied.bins, count)
        if node.rows <= _SMALL_NODE_ROWS and best.score >= stats.perfect_score:
            return


@routine()
def _choose_columns(
    splitter: CartSplitter, node: Any, place: int, step: int, chosen: Array, wanted: int
) -> tuple[int, int]:
    """Fill a batch with the columns from `place` on. Returns its size, and the next place."""
    workspace, matrix, size = splitter.workspace, splitter.workspace.matrix, 0
    while place < matrix.columns and size < wanted:
        column = draw_column(workspace, place, matrix.columns) if splitter.shuffles else place
        place += step
        if column < _TRACKED_COLUMNS and node.constant_columns & (1 << column):
            continue
        chosen[size] = column
        size += 1
        if column >= matrix.narrow_columns:
            break  # `build_histograms` takes a wide column only as the last.
    return size, place
