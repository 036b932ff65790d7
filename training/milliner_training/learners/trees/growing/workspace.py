r"""The memory in which trees grow. Python allocates all of it, once, and kernels only fill it.

Nodes are records in one array, and a node's two children are neighbours. A categorical split lists
the bins that go left in `left_bins`:

         0            nodes            0   1   2   3   4
        / \           left_child       1   3   0   0   0        (0 marks a leaf)
       1   2          first_category   0   2
      / \             category_count   2   3
     3   4            left_bins        4 7 | 1 2 9

When a round of boosting has several trees, each one's nodes follow those of the last.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from milliner_models.jit.compiling import routine
from milliner_models.spec.arrays import Array
from milliner_training.learners.trees.binning import LAST_BIN, BinnedMatrix, BinnedTable
from milliner_training.learners.trees.growing.categories import (
    BUCKETS,
    OccupiedBins,
    make_occupied_bins,
)
from milliner_training.learners.trees.growing.monotone import LeafOrder, make_leaf_order
from milliner_training.learners.trees.growing.splitting import SPLIT_INFO
from milliner_training.learners.trees.growing.thread_team import make_mailboxes

NODE = np.dtype(
    [
        ("left_child", np.int32),
        ("depth", np.int32),
        ("rows", np.int32),  # how many of its rows have weight
        # Its best split, as in `SPLIT_INFO`. A leaf may have one that was never made.
        ("column", np.int32),
        ("threshold_bin", np.int32),
        ("category_count", np.int32),
        ("first_category", np.int64),
        ("gain", np.float64),
        ("left_sums", np.int64),
        ("value", np.float64),
        ("gaps_left", np.bool_),
        # Only boosting uses these.
        ("histogram", np.int32),  # which histogram of the pool it holds
        ("sums", np.int64),
        # Only CART uses this: a bit for each of the first columns that has one value in this node.
        ("constant_columns", np.int64),
    ],
    align=True,
)
NO_NODE = -1
SIBLINGS = 2

# A stretch of `sample_indices`. A node has one for its weighted rows and one for the others.
SPAN = np.dtype([("start", np.int32), ("stop", np.int32)], align=True)
WEIGHTED, UNWEIGHTED = range(2)
SPANS_OF_A_NODE = 2

# Floats are summed in blocks of this many rows, however the blocks are divided among threads.
BLOCK_ROWS = 512
# Kernels prefetch the row this far ahead in `sample_indices`, which is longer by as much.
LOOK_AHEAD = 24
# Arrays with an entry for each bin are padded, so that they can be read this many at a time.
BINS_AT_ONCE = 64

# How much of `nodes` and `left_bins` is filled, and where the tree that is growing starts.
_USED = np.dtype([("nodes", np.int64), ("left_bins", np.int64), ("root", np.int64)], align=True)
_HOOKS = np.dtype([("partition", np.int64)], align=True)
_LEFT_BINS_FOR_A_ROW = 32


class Workspace(NamedTuple):
    matrix: BinnedMatrix
    max_depth: int
    # With a limit, the node that gains most is split first. 0 is no limit.
    max_leaves: int

    # The trees.
    nodes: Array  # NODE [node_capacity]
    node_capacity: int
    left_bins: Array  # int32 [left_bin_capacity]
    left_bin_capacity: int
    used: Array  # one record
    splittable: Array  # int32: a stack of the leaves that have a split worth making
    leaf_order: LeafOrder

    # The rows of each node. `partition` has a sketch.
    chunks: int
    chunk_rows: int
    sample_indices: Array  # int32 [rows + LOOK_AHEAD]
    spare_indices: Array  # int32 [rows]
    spans: Array  # SPAN [chunks, node_capacity, SPANS_OF_A_NODE]

    # Columns are drawn at random by shuffling these.
    column_order: Array  # int32 [columns]
    random_state: Array  # uint64 [1]

    # Each thread's scratch space.
    threads: int
    bin_capacity: int
    goes_left: Array  # uint8 [threads, bin_capacity]
    occupied: OccupiedBins  # each [threads, bin_capacity]
    best_splits: Array  # SPLIT_INFO [threads, SIBLINGS]
    best_left_bins: Array  # int32 [threads, SIBLINGS, bin_capacity]
    mailboxes: Array
    hooks: Array


def most_leaves(rows: int, max_depth: int | None, max_leaves: int | None) -> int:
    return min(rows, 2 ** min(max_depth or 31, 31), max_leaves or rows)


def make_workspace(
    binned: BinnedTable,
    monotone: Sequence[int],
    max_depth: int | None,
    max_leaves: int | None,
    threads: int,
    chunks: int = 1,
    trees: int = 1,
) -> Workspace:
    """Room for this many trees at once. Memory that they do not use is never touched.

    There is one chunk of rows, or else one for each thread.
    """
    matrix = binned.matrix
    tree_nodes = 2 * most_leaves(matrix.rows, max_depth, max_leaves)
    most_bins = max(int(matrix.bin_counts.max()), LAST_BIN + 1, BUCKETS + 1)
    bin_capacity = (most_bins // BINS_AT_ONCE + 2) * BINS_AT_ONCE
    left_bins = min(tree_nodes * bin_capacity, _LEFT_BINS_FOR_A_ROW * matrix.rows + bin_capacity)
    return Workspace(
        matrix=matrix,
        max_depth=int(max_depth or matrix.rows),
        max_leaves=int(max_leaves or 0),
        nodes=np.empty(trees * tree_nodes, NODE),
        node_capacity=trees * tree_nodes,
        left_bins=np.empty(trees * left_bins, np.int32),
        left_bin_capacity=trees * left_bins,
        used=np.zeros(1, _USED),
        splittable=np.empty(tree_nodes, np.int32),
        leaf_order=make_leaf_order(np.take(monotone, binned.features), trees * tree_nodes),
        chunks=chunks,
        chunk_rows=-(-matrix.rows // (chunks * BLOCK_ROWS)) * BLOCK_ROWS,
        sample_indices=np.zeros(matrix.rows + LOOK_AHEAD, np.int32),
        spare_indices=np.empty(matrix.rows, np.int32),
        spans=np.empty((chunks, trees * tree_nodes, SPANS_OF_A_NODE), SPAN),
        column_order=np.arange(matrix.columns, dtype=np.int32),
        random_state=np.zeros(1, np.uint64),
        threads=threads,
        bin_capacity=bin_capacity,
        goes_left=np.zeros((threads, bin_capacity), np.uint8),
        occupied=make_occupied_bins((threads, bin_capacity)),
        best_splits=np.zeros((threads, SIBLINGS), SPLIT_INFO),
        best_left_bins=np.empty((threads, SIBLINGS, bin_capacity), np.int32),
        mailboxes=make_mailboxes(threads),
        hooks=np.zeros(1, _HOOKS),
    )


@routine()
def spans_of(workspace: Workspace, node: int, chunk: int) -> Array:
    """The node's rows in one chunk, as two spans: `[WEIGHTED]` and `[UNWEIGHTED]`."""
    return workspace.spans + (chunk * workspace.node_capacity + node) * SPANS_OF_A_NODE


@routine()
def best_splits_of(workspace: Workspace, thread: int) -> Array:
    """A thread's `SPLIT_INFO` for each of the two siblings."""
    return workspace.best_splits + thread * SIBLINGS


@routine()
def best_left_bins_of(workspace: Workspace, thread: int, sibling: int) -> Array:
    """The bins that go left in one of those splits, if it is categorical."""
    return workspace.best_left_bins + (thread * SIBLINGS + sibling) * workspace.bin_capacity


@routine()
def occupied_bins_of(workspace: Workspace, thread: int) -> OccupiedBins:
    every, skip = workspace.occupied, thread * workspace.bin_capacity
    return OccupiedBins(
        every.bins + skip,
        every.sums + skip,
        every.keys + skip,
        every.order + skip,
        every.sorted_bins + skip,
        every.cumulative + skip,
        every.gains + skip,
        every.degrees + skip,
    )


@routine()
def copy_items(source: Array, target: Array, count: int) -> None:
    for i in range(count):
        target[i] = source[i]
