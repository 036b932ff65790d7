"""Ridge regression and support vector machines on n-grams, by coordinate descent on the dual.

Each step solves exactly for one row's dual variable, so there is no learning rate, and a few
epochs are enough. See Hsieh and others, "A dual coordinate descent method for large-scale linear
SVM" (2008). Problems on the same matrix, such as classes and folds, share a vector's lanes.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from milliner_models.jit.compiling import routine
from milliner_models.jit.kernel import lean_kernel
from milliner_models.jit.pointers import pointer
from milliner_models.jit.vectors import (
    aligned_zeros,
    load,
    repeat,
    store,
    sum_of,
    where_less,
    zeros,
)
from milliner_models.spec.arrays import Array
from milliner_training.core.learner import Context
from milliner_training.learners.text.ngram_matrix import NgramMatrix

# A cache line of float32. It is the same on every processor, so that the model is too.
PROBLEMS = 16

_MOST_EPOCHS = 30
# It ends once an epoch adds less than this fraction to the dual objective.
_TOLERANCE = 0.01
# A deadline after an epoch that added less than this costs the model next to nothing.
_LOOSE_TOLERANCE = 0.05
# The square of the constant input whose weight is the bias.
_CONSTANT_SQUARED = 0.1
_ROWS_AT_ONCE = 20_000


class Solution(NamedTuple):
    # `[buckets + 1, PROBLEMS]`: each weight times its bucket's idf, and then the biases.
    weights: Array
    is_cut_short: bool

    def scores(self, matrix: NgramMatrix, rows: Array) -> Array:
        scores = np.empty((len(rows), PROBLEMS), np.float32)
        _score_rows(matrix.starts, matrix.places, matrix.scales, self.weights, rows, scores)
        return scores


def solve(
    matrix: NgramMatrix, targets: Array, costs: Array, is_hinge: bool, context: Context
) -> Solution:
    """Lowers `sum(w²) / 2 + sum(costs errors²)` for each column of `[rows, PROBLEMS]` targets.

    A problem leaves out the rows whose target is NaN. With the hinge, targets are 1 or -1, and a
    score beyond its target is no error.
    """
    weights, duals = aligned_zeros(len(matrix.idf) + 1, PROBLEMS), aligned_zeros(*targets.shape)
    rows = np.flatnonzero(~np.isnan(targets).all(axis=1) & (costs > 0))
    arrays = (matrix.starts, matrix.places, matrix.scales, matrix.idf.astype(np.float32) ** 2)
    problem = (targets, costs, 0.0 if is_hinge else -math.inf)
    random, objective = np.random.default_rng(context.seed), 0.0
    is_close = False
    for _ in range(_MOST_EPOCHS):
        order, gain = random.permutation(rows), 0.0
        for start in range(0, len(order), _ROWS_AT_ONCE):
            if (objective or start) and context.is_late():
                return Solution(weights, is_cut_short=not is_close)
            some = order[start : start + _ROWS_AT_ONCE]
            gain += _descend(*arrays, *problem, some, duals, weights)
        objective += gain
        is_close = gain <= _LOOSE_TOLERANCE * objective
        if gain <= _TOLERANCE * objective:
            break
    return Solution(weights, is_cut_short=False)


@lean_kernel
def _descend(
    starts: Array,
    places: Array,
    scales: Array,
    idf_squared: Array,
    targets: Array,
    costs: Array,
    floor: float,
    order: Array,
    duals: Array,
    weights: Array,
) -> float:
    """One step for each row. Returns twice the gain in the dual objective.

    The weights are always the sum of the rows times their duals. A dual is set to 0 unless its
    product with the target is above `floor`, which it never is for NaN.
    """
    zero, gain, biases = zeros(PROBLEMS), 0.0, (len(weights) - 1) * PROBLEMS
    for row in order:
        at, first, end = row * PROBLEMS, starts[row], starts[row + 1]
        target, dual = load(targets, at, PROBLEMS, zero), load(duals, at, PROBLEMS, zero)
        slack = 0.5 / costs[row]
        curvature = (first < end) + _CONSTANT_SQUARED + slack
        error = target - _score(starts, places, scales, weights, row) - dual * repeat(slack, zero)
        best = dual + error * repeat(1 / curvature, zero)
        best = where_less(repeat(floor, zero), best * target, best, zero)
        step = best - dual
        moved = sum_of(step * step)
        if moved == 0:
            continue
        gain += moved * curvature
        store(duals, at, PROBLEMS, best)
        _add(weights, biases, step * repeat(_CONSTANT_SQUARED, zero))
        scaled = step * repeat(scales[row], zero)
        for entry in range(first, end):
            place = pointer(places)[entry]
            _add(weights, place * PROBLEMS, scaled * repeat(pointer(idf_squared)[place], zero))
    return gain


@lean_kernel
def _score_rows(
    starts: Array, places: Array, scales: Array, weights: Array, rows: Array, scores: Array
) -> None:
    for at in range(len(rows)):
        store(scores, at * PROBLEMS, PROBLEMS, _score(starts, places, scales, weights, rows[at]))


@routine(inline=True)
def _score(starts: Array, places: Array, scales: Array, weights: Array, row: int) -> Any:
    total = zero = zeros(PROBLEMS)
    for entry in range(starts[row], starts[row + 1]):
        total = total + load(weights, pointer(places)[entry] * PROBLEMS, PROBLEMS, zero)
    biases = load(weights, (len(weights) - 1) * PROBLEMS, PROBLEMS, zero)
    return total * repeat(scales[row], zero) + biases


@routine(inline=True)
def _add(weights: Array, at: int, step: Any) -> None:
    store(weights, at, PROBLEMS, load(weights, at, PROBLEMS, step) + step)
