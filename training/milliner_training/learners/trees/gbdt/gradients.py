"""The gradient and the hessian of the loss at each row, from the raw scores.

They are worked out twice and never stored as floats: once to total them, which settles the scales
at which they fit a packed sum, and once to pack them.
"""

from typing import Any, NamedTuple

import numpy as np

from milliner_models.jit.compiling import routine
from milliner_models.spec.arrays import Array
from milliner_training.learners.trees.growing.packed_sums import pack

SQUARED, LOGISTIC, SOFTMAX, POISSON, QUANTILE = range(5)

_ZERO, _ONE = np.float32(0), np.float32(1)
_LARGEST_EXPONENT = np.float32(40)
_LOG2_E, _LN_2 = np.float32(1.4426950408889634), np.float32(0.6931471805599453)
_TAYLOR_TERMS = 6
_FLOAT32_BIAS, _FLOAT32_FRACTION_BITS = 127, 23


class Objective(NamedTuple):
    loss: int
    outputs: int
    rows: int
    # A row's hessian is `hessian_factor * p * (1 - p) + constant_hessian`, and for Poisson loss
    # the same without `1 - p`.
    hessian_factor: float
    constant_hessian: float
    quantile: float
    subsample: float
    y: Array  # float32 [rows]
    weights: Array  # float32 [rows]
    sampled_weights: Array  # the same, but 0 for a row that this round's subsample leaves out
    scores: Array  # float32 [outputs, rows]
    # The probabilities p, shaped as `scores`. For squared error this is `scores` itself, and for
    # softmax it has one more row, as scratch space. For Poisson loss they are the means. Quantile
    # loss depends on the errors alone: its scores are those, `y` is 0, and p is the gradient.
    predictions: Array


@routine()
def draw_subsample(objective: Objective, start: int, stop: int, seed: int) -> None:
    """A row is drawn by a hash of its number and the seed, so any thread would draw it alike."""
    limit = np.uint32(objective.subsample * 2**32)
    for row in range(start, stop):
        # The constants are arbitrary odd numbers that mix the bits well.
        mixed = np.uint32(row * 0x9E3779B1 + seed)
        mixed = np.uint32((mixed ^ (mixed >> 16)) * 0x7FEB352D)
        mixed = np.uint32((mixed ^ (mixed >> 15)) * 0x846CA68B)
        weight, is_drawn = objective.weights[row], np.uint32(mixed ^ (mixed >> 16)) < limit
        objective.sampled_weights[row] = weight if is_drawn else _ZERO


@routine()
def update_predictions(objective: Objective, start: int, stop: int) -> None:
    """Turn these rows' scores into predictions. Each inner loop is over rows, and vectorises."""
    scores, predictions = objective.scores + start, objective.predictions + start
    count, rows, cells = stop - start, objective.rows, objective.outputs * objective.rows
    if objective.loss == LOGISTIC:
        for i in range(count):
            predictions[i] = _ONE / (_ONE + exponential(-scores[i]))
    elif objective.loss == POISSON:
        for i in range(count):
            predictions[i] = exponential(scores[i])
    elif objective.loss == QUANTILE:
        if_over, if_under = np.float32(1 - objective.quantile), np.float32(-objective.quantile)
        for i in range(count):
            predictions[i] = if_over if scores[i] > 0 else if_under if scores[i] < 0 else _ZERO
    elif objective.loss == SOFTMAX:
        # The scratch row holds each example's largest score, and after that its total.
        largest = total = predictions + cells
        for i in range(count):
            largest[i] = scores[i]
        for output_start in range(0, cells, rows):
            for i in range(count):
                largest[i] = max(largest[i], scores[output_start + i])
        for output_start in range(0, cells, rows):
            for i in range(count):
                predictions[output_start + i] = exponential(scores[output_start + i] - largest[i])
        for i in range(count):
            total[i] = 0
        for output_start in range(0, cells, rows):
            for i in range(count):
                total[i] += predictions[output_start + i]
        for output_start in range(0, cells, rows):
            for i in range(count):
                predictions[output_start + i] /= total[i]


@routine(fastmath={"contract"})
def exponential(x: Any) -> Any:
    """exp of a float32, clipped to ±40, in plain arithmetic so that loops over it vectorise.

    It is 2 ** whole * exp(rest): the first is written straight into a float's exponent, and the
    second is a short Taylor series.
    """
    power = min(max(x, -_LARGEST_EXPONENT), _LARGEST_EXPONENT) * _LOG2_E
    whole = np.rint(power)
    rest = (power - whole) * _LN_2
    series = _ONE
    for term in range(_TAYLOR_TERMS, 0, -1):
        series = _ONE + series * rest * np.float32(1 / term)
    bits = np.int32((np.int32(whole) + _FLOAT32_BIAS) << _FLOAT32_FRACTION_BITS)
    return series * bits.view(np.float32)


@routine(fastmath={"reassoc", "nsz"})
def sum_magnitudes(objective: Objective, output: int, start: int, stop: int) -> tuple[Any, Any]:
    """These rows' weighted sums of the absolute gradient and of the hessian, in float32."""
    predictions = objective.predictions + output * objective.rows
    y, weights = objective.y, objective.sampled_weights
    sum_gradients = sum_hessians = _ZERO
    for row in range(start, stop):
        gradient, hessian = _derivatives(objective, output, predictions[row], y[row])
        sum_gradients += abs(gradient) * weights[row]
        sum_hessians += hessian * weights[row]
    return sum_gradients, sum_hessians


@routine()
def pack_gradients(
    objective: Objective, output: int, start: int, stop: int, scales: Any, packed: Array
) -> int:
    """Fill `packed` for these rows, and return their packed sums."""
    predictions = objective.predictions + output * objective.rows
    y, weights = objective.y, objective.sampled_weights
    gradient_scale, hessian_scale = np.float32(scales.gradient), np.float32(scales.hessian)
    total = 0
    for row in range(start, stop):
        gradient, hessian = _derivatives(objective, output, predictions[row], y[row])
        weight = weights[row]
        amount = pack(gradient * gradient_scale, hessian * hessian_scale, weight) if weight else 0
        packed[row] = amount
        total += amount
    return total


@routine()
def _derivatives(objective: Objective, output: int, p: Any, y: Any) -> tuple[Any, Any]:
    target = y
    if objective.loss == SOFTMAX:
        target = _ONE if y == np.float32(output) else _ZERO
    factor, constant = np.float32(objective.hessian_factor), np.float32(objective.constant_hessian)
    rest = _ONE if objective.loss == POISSON else _ONE - p
    return p - target, factor * p * rest + constant
