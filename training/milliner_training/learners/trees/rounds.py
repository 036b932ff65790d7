"""One round of boosting, as a kernel: the loss's gradients, then a tree for each output."""

from typing import Any, NamedTuple

import numpy as np

from milliner_models.jit.compiling import routine
from milliner_models.jit.kernel import hook, lean_kernel
from milliner_models.spec.arrays import Array
from milliner_training.learners.trees.gradients import Gradients, search
from milliner_training.learners.trees.grower import (
    BLOCK,
    OWN_JOBS,
    PARTITION,
    SEARCH,
    Growth,
    admit,
    grow,
    partition,
    spans_of,
)
from milliner_training.learners.trees.sums import gradient_of, hessian_of, pack, scale_for
from milliner_training.learners.trees.thread_team import run, serve

SQUARED, LOGISTIC, SOFTMAX = range(3)

_PREDICT, _PACK, _ADD = range(OWN_JOBS, OWN_JOBS + 3)
_LARGEST_LOGIT_STEP = 20.0
_ONE = np.float32(1)


class Round(NamedTuple):
    gradients: Gradients
    loss: int
    outputs: int
    # A hessian is `curvature * p * (1 - p) + flatness`.
    curvature: float
    flatness: float
    rate: float
    ridge: float
    least_hessian: float
    least_share: float
    subsample: float
    y: Array  # float32 [rows]
    weights: Array  # float32 [rows]
    drawn: Array  # the weights of this round's subsample
    scores: Array  # float32 [outputs, rows]
    steps: Array  # where the new trees' values are added: `scores`, unless a line search follows
    predicted: Array  # float32 [outputs, rows]
    magnitudes: Array  # float64 [blocks, outputs, 2]: the sums of |gradient| and of hessian
    scales: Array  # float64 [2]
    totals: Array  # int64 [parts]
    ends: Array  # int64 [outputs]: where each tree's nodes end


@lean_kernel
def boost(work: Any, share: int, seed: int) -> None:
    """Share 0 grows the round's trees. The others help until they are dismissed."""
    if share:
        serve(work, share)
        return
    growth, state = work.growth, work.measure
    growth.used[0] = growth.used[1] = 0
    run(work, _PREDICT, seed, 0, True)
    for output in range(state.outputs):
        root, scales = growth.used[0], state.gradients.scales[0]
        magnitude = hessian = 0.0
        for block in range(-(-work.bins.rows // BLOCK)):
            sums = state.magnitudes + 2 * (block * state.outputs + output)
            magnitude, hessian = magnitude + sums[0], hessian + sums[1]
        high = state.scales[0] = scale_for(max(magnitude, 1e-20))
        low = state.scales[1] = scale_for(max(hessian, 1e-20))
        least = max(state.least_hessian, state.least_share * hessian) * low
        scales.ridge, scales.unit = state.ridge * low, low / high / high
        scales.least = int(min(max(least, 1.0), 2.0**30))

        run(work, _PACK, output, 0, True)
        growth.nodes[root].sums = 0
        for part in range(growth.parts):
            growth.nodes[root].sums += state.totals[part]
        grow(work, True)
        for index in range(root, growth.used[0]):
            node = growth.nodes[index]
            step = -gradient_of(node.sums) / max(hessian_of(node.sums) + scales.ridge, 1.0)
            step *= low / high
            if state.loss != SQUARED:
                step = min(max(step, -_LARGEST_LOGIT_STEP), _LARGEST_LOGIT_STEP)
            node.value = state.rate * step
        run(work, _ADD, root, output, True)
        state.ends[output] = growth.used[0]


@hook
def perform(work: Any, share: int, job: int, first: int, second: int) -> None:
    bins, growth, state = work.bins, work.growth, work.measure
    start = min(share * growth.part_rows, bins.rows)
    stop = min(start + growth.part_rows, bins.rows)
    if job == PARTITION:
        partition(bins, growth, share, first)
    elif job == SEARCH:
        search(bins, growth, state.gradients, share, first, second)
    elif job == _PREDICT:
        for row in range(start, stop, BLOCK):
            count = min(BLOCK, stop - row)
            if state.subsample < 1:
                _draw(state.weights, state.drawn, row, count, first, state.subsample)
            _predict(state, bins.rows, row, count)
            for output in range(state.outputs):
                _measure(state, output, bins.rows, row, count)
    elif job == _PACK:
        state.totals[share] = _pack(state, first, bins.rows, start, stop)
        admit(growth, share, start, stop, state.drawn)
    else:
        _add_tree(growth, share, first, state.steps + second * bins.rows)


@routine()
def _add_tree(growth: Growth, part: int, root: int, steps: Array) -> None:
    for index in range(root, growth.used[0]):
        if not growth.nodes[index].left:
            spans, value = spans_of(growth, index, part), np.float32(growth.nodes[index].value)
            for span in range(0, 4, 2):
                for i in range(spans[span], spans[span + 1]):
                    steps[growth.order[i]] += value


@routine()
def _draw(weights: Array, drawn: Array, start: int, count: int, seed: int, share: float) -> None:
    """Whether a row is drawn is a hash of its number and the seed."""
    limit = np.uint32(share * 2**32)
    for row in range(start, start + count):
        mixed = np.uint32(row * 0x9E3779B1 + seed)
        mixed = np.uint32((mixed ^ (mixed >> 16)) * 0x7FEB352D)
        mixed = np.uint32((mixed ^ (mixed >> 15)) * 0x846CA68B)
        drawn[row] = weights[row] * np.float32(np.uint32(mixed ^ (mixed >> 16)) < limit)


@routine()
def _predict(state: Round, rows: int, start: int, count: int) -> None:
    """For squared error, `predicted` is `scores` itself."""
    scores, predicted, outputs = state.scores + start, state.predicted + start, state.outputs
    if state.loss == LOGISTIC:
        for i in range(count):
            predicted[i] = _ONE / (_ONE + exponential(-scores[i]))
    elif state.loss == SOFTMAX:
        # One more row of `predicted` holds each example's largest score, and then its total.
        spare = predicted + outputs * rows
        for i in range(count):
            spare[i] = scores[i]
        for skip in range(0, outputs * rows, rows):
            for i in range(count):
                spare[i] = max(spare[i], scores[skip + i])
        for skip in range(0, outputs * rows, rows):
            for i in range(count):
                predicted[skip + i] = exponential(scores[skip + i] - spare[i])
        for i in range(count):
            spare[i] = 0
        for skip in range(0, outputs * rows, rows):
            for i in range(count):
                spare[i] += predicted[skip + i]
        for skip in range(0, outputs * rows, rows):
            for i in range(count):
                predicted[skip + i] /= spare[i]


@routine(fastmath={"contract"})
def exponential(x: Any) -> Any:
    """exp of a float32, clipped to ±40, in plain arithmetic so that loops over it vectorise."""
    x = min(max(x, np.float32(-40)), np.float32(40)) * np.float32(1.4426950408889634)
    whole = np.rint(x)
    rest = (x - whole) * np.float32(0.6931471805599453)
    series = _ONE
    for term in range(6, 0, -1):
        series = _ONE + series * rest * np.float32(1 / term)
    return series * np.int32((np.int32(whole) + 127) << 23).view(np.float32)


@routine()
def _derivatives(state: Round, output: int, p: Any, y: Any) -> Any:
    target = np.float32(y == np.float32(output)) if state.loss == SOFTMAX else y
    return p - target, np.float32(state.curvature) * p * (_ONE - p) + np.float32(state.flatness)


@routine(fastmath={"reassoc", "nsz"})
def _measure(state: Round, output: int, rows: int, start: int, count: int) -> None:
    predicted, y, drawn = state.predicted + output * rows, state.y, state.drawn
    magnitude = total = np.float32(0)
    for row in range(start, start + count):
        gradient, hessian = _derivatives(state, output, predicted[row], y[row])
        magnitude += abs(gradient) * drawn[row]
        total += hessian * drawn[row]
    sums = state.magnitudes + 2 * (start // BLOCK * state.outputs + output)
    sums[0], sums[1] = magnitude, total


@routine()
def _pack(state: Round, output: int, rows: int, start: int, stop: int) -> int:
    predicted, y, drawn = state.predicted + output * rows, state.y, state.drawn
    high, low, total = np.float32(state.scales[0]), np.float32(state.scales[1]), 0
    for row in range(start, stop):
        gradient, hessian = _derivatives(state, output, predicted[row], y[row])
        amount = pack(gradient * high, hessian * low, drawn[row]) if drawn[row] else 0
        state.gradients.packed[row] = amount
        total += amount
    return total
