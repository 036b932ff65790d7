"""Grows one tree: picks the next leaf, splits it, and asks the splitter about its children.

A splitter is a pinned tuple with a hook, `find_splits(splitter, parent, first, second)`. The hook
is given two new siblings. For each one that is worth splitting, it calls `take_best_split` and sets
the node's `gain`. The root comes alone, as `first`, and the other two are then `NO_NODE`.
"""

from typing import Any

import numpy as np

from milliner_models.jit.compiling import int64, routine
from milliner_training.learners.trees.growing.hooks import address_of, call_hook, link_hooks
from milliner_training.learners.trees.growing.partition import partition
from milliner_training.learners.trees.growing.splitting import NO_SPLIT
from milliner_training.learners.trees.growing.thread_team import run_in_parallel
from milliner_training.learners.trees.growing.workspace import (
    NO_NODE,
    SIBLINGS,
    WEIGHTED,
    Workspace,
    best_left_bins_of,
    best_splits_of,
    copy_items,
    spans_of,
)

# A smaller node is partitioned by one thread.
_ROWS_WORTH_THREADS = 2048
# Columns are drawn by a linear congruential generator, of whose 64 bits the top ones are used.
_MULTIPLIER = 6364136223846793005
_RANDOM_BITS = 31


def link_grower(workspace: Workspace, workspace_type: Any) -> None:
    """Make a pinned workspace ready for `grow`."""
    link_hooks(workspace, workspace_type, partition=partition)


@routine()
def grow(workspace: Workspace, find_splits: int, splitter: int, smaller_first: bool) -> None:
    """Add a tree to `workspace.nodes`. Each chunk must have had `init_root_rows`.

    `find_splits` and `splitter` are addresses. Without a limit on leaves the tree grows depth
    first: into the left child, or with `smaller_first` into the one with fewer rows, which keeps
    few nodes waiting.
    """
    nodes, splittable, used = workspace.nodes, workspace.splittable, workspace.used[0]
    used.root = used.nodes
    _add_node(workspace, 0)
    parent, first, second = NO_NODE, used.root, NO_NODE
    leaves, waiting = 1, 0
    while True:
        call_hook(find_splits, splitter, parent, first, second)
        for child in (second, first):
            if child != NO_NODE and nodes[child].gain >= 0:
                splittable[waiting] = child
                waiting += 1
        if waiting == 0 or leaves == workspace.max_leaves:
            return

        top = waiting - 1
        if workspace.max_leaves:
            # The leaf that gains most is brought to the top of the stack.
            for i in range(top):
                if nodes[splittable[i]].gain > nodes[splittable[top]].gain:
                    splittable[i], splittable[top] = splittable[top], splittable[i]
        parent = int64(splittable[top])
        first = _split_node(workspace, parent)
        second = first + 1
        if smaller_first and nodes[first].rows > nodes[second].rows:
            first, second = second, first
        leaves, waiting = leaves + 1, waiting - 1


@routine()
def _split_node(workspace: Workspace, parent: int) -> int:
    """Give a leaf two children, with their rows. Returns the left one."""
    node, left = workspace.nodes[parent], workspace.used[0].nodes
    node.left_child = left
    hook, state = workspace.hooks[0].partition, address_of(workspace)
    if node.rows > _ROWS_WORTH_THREADS:
        run_in_parallel(workspace.mailboxes, workspace.chunks, hook, state, parent, 0)
    else:
        for chunk in range(workspace.chunks):
            call_hook(hook, state, chunk, parent, 0)
    for _ in range(SIBLINGS):
        _add_node(workspace, node.depth + 1)
    workspace.nodes[left].sums = node.left_sums
    workspace.nodes[left + 1].sums = node.sums - node.left_sums
    return int64(left)


@routine()
def _add_node(workspace: Workspace, depth: int) -> None:
    """Append a leaf. Its spans must be filled already."""
    used = workspace.used[0]
    node = workspace.nodes[used.nodes]
    node.left_child, node.depth, node.rows = 0, depth, 0
    node.gain, node.category_count = NO_SPLIT, 0
    for chunk in range(workspace.chunks):
        span = spans_of(workspace, used.nodes, chunk)[WEIGHTED]
        node.rows += span.stop - span.start
    used.nodes += 1


@routine()
def take_best_split(workspace: Workspace, node: Any, sibling: int, threads: int) -> float:
    """Copy the best of these threads' splits to the node. Returns its score, or `NO_SPLIT`.

    A tie goes to the first column, so it does not matter which thread searched which.
    """
    best, winner = best_splits_of(workspace, 0)[sibling], 0
    for thread in range(1, threads):
        rival = best_splits_of(workspace, thread)[sibling]
        if rival.score > best.score or (rival.score == best.score and rival.column < best.column):
            best, winner = rival, thread
    used = workspace.used[0]
    if best.score < 0 or used.left_bins + best.category_count > workspace.left_bin_capacity:
        return NO_SPLIT
    node.column, node.threshold_bin = best.column, best.threshold_bin
    node.gaps_left, node.left_sums = best.gaps_left, best.left_sums
    node.first_category, node.category_count = used.left_bins, best.category_count
    left_bins = best_left_bins_of(workspace, winner, sibling)
    copy_items(left_bins, workspace.left_bins + used.left_bins, int64(best.category_count))
    used.left_bins += best.category_count
    return float(best.score)


@routine()
def draw_column(workspace: Workspace, place: int, among: int) -> int:
    """One step of a Fisher-Yates shuffle of `column_order[:among]`. Returns what `place` gets."""
    columns, state = workspace.column_order, workspace.random_state
    state[0] = state[0] * np.uint64(_MULTIPLIER) + np.uint64(1)
    random = int64(state[0] >> np.uint64(64 - _RANDOM_BITS))
    other = place + ((random * (among - place)) >> _RANDOM_BITS)
    columns[place], columns[other] = columns[other], columns[place]
    return int64(columns[place])
