"""The layers' loops, other than matrix products. Arrays are C-ordered float32.

Each writes its result to its last argument, unless it says otherwise. A vector holds `LANES`
columns, and the `count` given to `load` and `store` stops the last one at the end of its row.
"""

import numpy as np

from milliner_models.jit.kernel import lean_kernel
from milliner_models.jit.vectors import LANES, load, repeat, root, store, where_less, zeros
from milliner_models.spec.arrays import Array

# A hash for dropout: 2^32 over the golden ratio, and the two multipliers that end MurmurHash3.
_GOLDEN_STEP, _FIRST_MIX, _SECOND_MIX = 0x9E3779B1, 0x85EBCA6B, 0xC2B2AE35


@lean_kernel
def relu_back(dY: Array, Y: Array) -> None:
    """Takes a gradient back through a ReLU, in place."""
    zero, size = zeros(LANES), dY.size
    for at in range(0, size, LANES):
        y, dy = load(Y, at, size - at, zero), load(dY, at, size - at, zero)
        store(dY, at, size - at, where_less(zero, y, dy, zero))


@lean_kernel
def dropout(X: Array, rate: float, seed: int, Y: Array) -> None:
    """Zeroes the fraction `rate` of a flat array, and scales up the rest.

    A hash of each index and the seed decides, so the backward pass can make the same choice.
    """
    limit, factor = np.uint32(rate * 2.0**32), np.float32(1 / (1 - rate))
    for i in range(len(X)):
        bits = np.uint32(np.uint32(i + seed) * np.uint32(_GOLDEN_STEP))
        bits = np.uint32((bits ^ bits >> np.uint32(16)) * np.uint32(_FIRST_MIX))
        bits = np.uint32((bits ^ bits >> np.uint32(13)) * np.uint32(_SECOND_MIX))
        Y[i] = X[i] * (factor if bits >= limit else np.float32(0))


@lean_kernel
def sum_rows(A: Array, out: Array) -> None:
    zero, width = zeros(LANES), A.shape[1]
    for j in range(0, width, LANES):
        total = zero
        for i in range(len(A)):
            total = total + load(A, i * width + j, width - j, zero)
        store(out, j, width - j, total)


@lean_kernel
def batch_norm(
    X: Array, gamma: Array, beta: Array, epsilon: float, moments: Array, Y: Array
) -> None:
    """Standardises each column, scales and shifts it. `moments` gets the means and variances."""
    zero, width = zeros(LANES), X.shape[1]
    one_over_n = repeat(1 / len(X), zero)
    for j in range(0, width, LANES):
        count, mean, variance = width - j, zero, zero
        for i in range(len(X)):
            mean = mean + load(X, i * width + j, count, zero)
        mean = mean * one_over_n
        for i in range(len(X)):
            centred = load(X, i * width + j, count, zero) - mean
            variance = variance + centred * centred
        variance = variance * one_over_n
        store(moments, j, count, mean)
        store(moments, width + j, count, variance)
        factor = load(gamma, j, count, zero) / root(variance + repeat(epsilon, zero))
        shift = load(beta, j, count, zero)
        for i in range(len(X)):
            centred = load(X, i * width + j, count, zero) - mean
            store(Y, i * width + j, count, centred * factor + shift)


@lean_kernel
def batch_norm_back(
    dY: Array, X: Array, gamma: Array, epsilon: float, moments: Array, dgamma: Array, dbeta: Array
) -> None:
    """Turns `dY` into `dX`, in place, and writes the gradients of gamma and beta."""
    zero, width = zeros(LANES), X.shape[1]
    one_over_n = repeat(1 / len(X), zero)
    for j in range(0, width, LANES):
        count, sum_dy, sum_dy_centred = width - j, zero, zero
        mean = load(moments, j, count, zero)
        deviation = root(load(moments, width + j, count, zero) + repeat(epsilon, zero))
        for i in range(len(X)):
            dy = load(dY, i * width + j, count, zero)
            sum_dy = sum_dy + dy
            sum_dy_centred = sum_dy_centred + dy * (load(X, i * width + j, count, zero) - mean)
        store(dbeta, j, count, sum_dy)
        store(dgamma, j, count, sum_dy_centred / deviation)
        factor = load(gamma, j, count, zero) / deviation
        # Each input also moved the batch's mean and variance, and these two terms allow for that.
        through_mean = sum_dy * one_over_n
        through_variance = sum_dy_centred * one_over_n / (deviation * deviation)
        for i in range(len(X)):
            centred = load(X, i * width + j, count, zero) - mean
            dy = load(dY, i * width + j, count, zero)
            dx = (dy - through_mean - centred * through_variance) * factor
            store(dY, i * width + j, count, dx)


@lean_kernel
def pool(X: Array, corners: Array, window: Array, channels: int, is_max: bool, Y: Array) -> None:
    """Each channel's maximum or mean over each window.

    `corners` has the offset in X of each window, and `window` that of each pixel from its corner.
    """
    zero = zeros(LANES)
    scale = repeat(1 if is_max else 1 / len(window), zero)
    for i in range(len(corners)):
        for j in range(0, channels, LANES):
            y = load(X, corners[i] + j, channels - j, zero)
            for k in range(1, len(window)):
                x = load(X, corners[i] + window[k] + j, channels - j, zero)
                y = where_less(y, x, x, y) if is_max else y + x
            store(Y, i * channels + j, channels - j, y * scale)


@lean_kernel
def pool_back(
    dY: Array,
    Y: Array,
    X: Array,
    corners: Array,
    window: Array,
    channels: int,
    is_max: bool,
    dX: Array,
) -> None:
    """Adds each window's gradient to `dX`: all of it at its maximum, or spread evenly."""
    zero = zeros(LANES)
    scale = repeat(1 if is_max else 1 / len(window), zero)
    for i in range(len(corners)):
        for j in range(0, channels, LANES):
            count = channels - j
            y = load(Y, i * channels + j, count, zero)
            dx = unclaimed = load(dY, i * channels + j, count, zero) * scale
            for k in range(len(window)):
                at = corners[i] + window[k] + j
                if is_max:
                    # Of several equal maxima, only the first gets the gradient.
                    dx = where_less(load(X, at, count, zero), y, zero, unclaimed)
                    unclaimed = unclaimed - dx
                store(dX, at, count, load(dX, at, count, zero) + dx)
