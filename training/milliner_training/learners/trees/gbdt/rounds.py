"""One round of boosting, as a kernel: the loss's gradients, and then a tree for each output.

Three steps go over every row. They are hooks, which each thread runs on its own chunk of rows.
Quantile loss has a fourth, in which the threads take turns at the leaves.
"""

from typing import Any, NamedTuple

import numpy as np

from milliner_models.jit.compiling import routine
from milliner_models.jit.kernel import hook, lean_kernel
from milliner_models.jit.pointers import Pinned
from milliner_models.spec.arrays import Array
from milliner_training.learners.trees.gbdt.gradients import (
    POISSON,
    QUANTILE,
    SQUARED,
    Objective,
    draw_subsample,
    pack_gradients,
    sum_magnitudes,
    update_predictions,
)
from milliner_training.learners.trees.gbdt.leaf_quantiles import quantile_step
from milliner_training.learners.trees.gbdt.splitter import GradientSplitter, link_splitter
from milliner_training.learners.trees.growing.grower import grow
from milliner_training.learners.trees.growing.hooks import address_of, link_hooks
from milliner_training.learners.trees.growing.monotone import order_leaves
from milliner_training.learners.trees.growing.packed_sums import (
    LARGEST_SUM,
    gradient_of,
    hessian_of,
    scale_for,
)
from milliner_training.learners.trees.growing.partition import init_root_rows, rows_of_chunk
from milliner_training.learners.trees.growing.thread_team import run_in_parallel
from milliner_training.learners.trees.growing.workspace import (
    BLOCK_ROWS,
    SPANS_OF_A_NODE,
    spans_of,
)

_PAIR = np.dtype([("gradient", np.float64), ("hessian", np.float64)], align=True)
_HOOKS = np.dtype(
    [(name, np.int64) for name in ("predict", "start_tree", "step_leaves", "add_tree")], align=True
)
_LARGEST_LOGIT_STEP = 20.0
# Newton's step grows with the ratio of a count to its mean, and the right one with its logarithm.
_LARGEST_LOG_STEP = 4.0
# A smaller total would give a scale that float32 cannot hold.
_SMALLEST_TOTAL = 1e-20


class Regularization(NamedTuple):
    learning_rate: float
    reg_lambda: float
    # A child needs this sum of hessians, and this fraction of the root's.
    min_child_weight: float
    min_child_fraction: float


class RoundState(NamedTuple):
    objective: Objective
    splitter: GradientSplitter
    regularization: Regularization
    # The new trees' values are added to this. It is the scores, unless a line search is to follow.
    updates: Array  # float32 [outputs, rows]
    roots: Array  # int64 [outputs]
    blocks: int
    magnitudes: Array  # _PAIR [blocks, outputs]: the sums from `sum_magnitudes`
    scales: Array  # one _PAIR: what the growing tree's gradients and hessians are multiplied by
    chunk_sums: Array  # int64 [chunks], packed
    items: Array  # int64 [rows]: scratch space for quantile loss
    hooks: Array


def make_round_state(
    objective: Objective, splitter: GradientSplitter, regularization: Regularization, updates: Array
) -> Pinned[RoundState]:
    blocks = -(-objective.rows // BLOCK_ROWS)
    state = RoundState(
        objective=objective,
        splitter=splitter,
        regularization=regularization,
        updates=updates,
        roots=np.empty(objective.outputs, np.int64),
        blocks=blocks,
        magnitudes=np.empty((blocks, objective.outputs), _PAIR),
        scales=np.empty(1, _PAIR),
        chunk_sums=np.empty(splitter.workspace.chunks, np.int64),
        items=np.empty(objective.rows if objective.loss == QUANTILE else 1, np.int64),
        hooks=np.zeros(1, _HOOKS),
    )
    pinned = Pinned(state)
    own_type = pinned.numba_type
    link_hooks(state, own_type, predict=_predict, start_tree=_start_tree, add_tree=_add_tree)
    if objective.loss == QUANTILE:
        link_hooks(state, own_type, step_leaves=_step_to_quantiles)
    link_splitter(splitter, own_type.typeof("splitter"))
    return pinned


@lean_kernel
def boost_one_round(state: Any, seed: int) -> None:
    """Leave the round's trees in the workspace, and add their values to `state.updates`."""
    splitter, workspace, hooks = state.splitter, state.splitter.workspace, state.hooks[0]
    mailboxes, chunks, used = workspace.mailboxes, workspace.chunks, workspace.used[0]
    used.nodes = used.left_bins = 0
    run_in_parallel(mailboxes, chunks, hooks.predict, address_of(state), seed, 0)
    for output in range(state.objective.outputs):
        _choose_scales(state, output)
        run_in_parallel(mailboxes, chunks, hooks.start_tree, address_of(state), output, 0)
        state.roots[output] = used.nodes
        root = workspace.nodes[used.nodes]
        root.sums = 0
        for chunk in range(chunks):
            root.sums += state.chunk_sums[chunk]
        grow(workspace, splitter.hooks[0].find_splits, address_of(splitter), True)
        if state.objective.loss == QUANTILE:
            run_in_parallel(mailboxes, chunks, hooks.step_leaves, address_of(state), 0, 0)
        else:
            _set_values(state)
        if workspace.leaf_order.is_constrained:
            _keep_constraints(state)
        run_in_parallel(mailboxes, chunks, hooks.add_tree, address_of(state), output, 0)


@hook
def _predict(state: Any, chunk: int, seed: int, _: int) -> None:
    """Draw the subsample and total the gradients, a block at a time while it is in the cache."""
    objective = state.objective
    chunk_start, chunk_stop = rows_of_chunk(state.splitter.workspace, chunk)
    for start in range(chunk_start, chunk_stop, BLOCK_ROWS):
        stop = min(start + BLOCK_ROWS, chunk_stop)
        if objective.subsample < 1:
            draw_subsample(objective, start, stop, seed)
        update_predictions(objective, start, stop)
        for output in range(objective.outputs):
            sums = state.magnitudes[start // BLOCK_ROWS * objective.outputs + output]
            sums.gradient, sums.hessian = sum_magnitudes(objective, output, start, stop)


@routine()
def _choose_scales(state: RoundState, output: int) -> None:
    """Scale the next tree's gradients and hessians to fill a packed sum, and its settings alike."""
    sum_gradients = sum_hessians = 0.0
    for block in range(state.blocks):
        sums = state.magnitudes[block * state.objective.outputs + output]
        sum_gradients, sum_hessians = sum_gradients + sums.gradient, sum_hessians + sums.hessian
    scales, scaled, given = state.scales[0], state.splitter.scaled[0], state.regularization
    scales.gradient = scale_for(max(sum_gradients, _SMALLEST_TOTAL))
    scales.hessian = scale_for(max(sum_hessians, _SMALLEST_TOTAL))
    least = max(given.min_child_weight, given.min_child_fraction * sum_hessians) * scales.hessian
    scaled.min_child_hessian = int(min(max(least, 1.0), LARGEST_SUM))
    scaled.reg_lambda = given.reg_lambda * scales.hessian
    scaled.gain_unit = scales.hessian / scales.gradient / scales.gradient


@hook
def _start_tree(state: Any, chunk: int, output: int, _: int) -> None:
    """Pack the chunk's gradients for this output, and give its rows to the root."""
    objective, workspace, packed = state.objective, state.splitter.workspace, state.splitter.packed
    start, stop = rows_of_chunk(workspace, chunk)
    sums = pack_gradients(objective, output, start, stop, state.scales[0], packed)
    state.chunk_sums[chunk] = sums
    init_root_rows(workspace, chunk, objective.sampled_weights)


@routine()
def _set_values(state: RoundState) -> None:
    """Give each node of the new tree its Newton step, -G / (H + λ), times the learning rate."""
    workspace, scales, scaled = state.splitter.workspace, state.scales[0], state.splitter.scaled[0]
    for index in range(workspace.used[0].root, workspace.used[0].nodes):
        node = workspace.nodes[index]
        step = -gradient_of(node.sums) / max(hessian_of(node.sums) + scaled.reg_lambda, 1.0)
        step *= scales.hessian / scales.gradient
        if state.objective.loss != SQUARED:
            most = _LARGEST_LOG_STEP if state.objective.loss == POISSON else _LARGEST_LOGIT_STEP
            step = min(max(step, -most), most)
        node.value = state.regularization.learning_rate * step


@hook
def _step_to_quantiles(state: Any, thread: int, _: int, __: int) -> None:
    """Give each of the thread's leaves its best step, shrunk by λ as Newton's would be."""
    splitter, workspace = state.splitter, state.splitter.workspace
    rows_before = 0
    for index in range(workspace.used[0].root, workspace.used[0].nodes):
        node = workspace.nodes[index]
        if node.left_child:
            continue
        if index % workspace.chunks == thread:
            items, weight = state.items + rows_before, hessian_of(node.sums)
            step = quantile_step(workspace, state.objective, splitter.packed, index, items)
            step *= weight / max(weight + splitter.scaled[0].reg_lambda, 1.0)
            node.value = state.regularization.learning_rate * step
        rows_before += node.rows


@routine()
def _keep_constraints(state: RoundState) -> None:
    workspace, used = state.splitter.workspace, state.splitter.workspace.used[0]
    for index in range(used.root, used.nodes):
        curvature = hessian_of(workspace.nodes[index].sums) + state.splitter.scaled[0].reg_lambda
        workspace.leaf_order.node_weights[index] = curvature
    order_leaves(workspace.leaf_order, workspace.nodes, used.root, used.nodes)


@hook
def _add_tree(state: Any, chunk: int, output: int, _: int) -> None:
    """Add each leaf's value to the updates of its rows in the chunk, weighted or not."""
    workspace, updates = state.splitter.workspace, state.updates + output * state.objective.rows
    for index in range(workspace.used[0].root, workspace.used[0].nodes):
        node = workspace.nodes[index]
        if node.left_child:
            continue
        spans, value = spans_of(workspace, index, chunk), np.float32(node.value)
        for kind in range(SPANS_OF_A_NODE):
            for i in range(spans[kind].start, spans[kind].stop):
                updates[workspace.sample_indices[i]] += value
