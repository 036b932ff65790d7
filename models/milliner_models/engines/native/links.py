"""Logits -> probabilities, computed in float64 and given in the logits' precision."""

import numpy as np

from milliner_models.jit.kernel import lean_kernel
from milliner_models.jit.vectors import (
    double_zeros,
    exp,
    greatest_of,
    load,
    repeat,
    store,
    sum_of,
    where_less,
)
from milliner_models.spec.arrays import Array

# The vectors have this width on every processor, so that all of them add in the same order.
_WIDTH = 8


def logistic(logits: Array) -> Array:
    logits = _as_floats(logits)
    probabilities = np.empty((len(logits), 2), logits.dtype)
    _logistic(logits, probabilities)
    return probabilities


def softmax(logits: Array) -> Array:
    logits = _as_floats(logits)
    probabilities = np.empty(logits.shape, logits.dtype)
    _softmax(logits, probabilities)
    return probabilities


def _as_floats(logits: Array) -> Array:
    """The kernels read float32 or float64, and a model may hand them pixels."""
    return np.ascontiguousarray(logits, np.promote_types(logits.dtype, np.float32))


@lean_kernel
def _logistic(logits: Array, out: Array) -> None:
    """Each row gets the sigmoids of `-logit` and `logit`. `exp(-|z|)` cannot overflow."""
    zero, size = double_zeros(_WIDTH), out.size
    one = repeat(1.0, zero)
    for row in range(len(logits)):
        out[row, 0], out[row, 1] = -logits[row, 0], logits[row, 0]
    for at in range(0, size, _WIDTH):
        z = load(out, at, size - at, zero)
        odds = exp(where_less(z, zero, z, zero - z))
        store(out, at, size - at, where_less(z, zero, odds, one) / (one + odds))


@lean_kernel
def _softmax(logits: Array, out: Array) -> None:
    """The greatest logit of each row is subtracted first, so that `exp` cannot overflow."""
    zero, width = double_zeros(_WIDTH), out.shape[1]
    minus_infinity = repeat(-np.inf, zero)
    for row in range(len(out)):
        start, end = row * width, (row + 1) * width
        greatest, total = minus_infinity, zero
        for at in range(start, end, _WIDTH):
            z = load(logits, at, end - at, minus_infinity)
            greatest = where_less(greatest, z, z, greatest)
        greatest = repeat(greatest_of(greatest), zero)
        for at in range(start, end, _WIDTH):
            odds = exp(load(logits, at, end - at, minus_infinity) - greatest)
            store(out, at, end - at, odds)
            total = total + odds
        total = repeat(sum_of(total), zero)
        for at in range(start, end, _WIDTH):
            store(out, at, end - at, load(out, at, end - at, zero) / total)
