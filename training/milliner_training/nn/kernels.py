"""The layers' loops, other than matrix products. Arrays are C-ordered float32.

Each writes its result to its last argument, unless it says otherwise.
"""

import numpy as np

from milliner_models.jit.kernel import lean_kernel
from milliner_models.jit.vectors import LANES, load, repeat, root, store, where_less, zeros
from milliner_models.spec.arrays import Array


@lean_kernel
def gate(dY: Array, Y: Array) -> None:
    """Takes a gradient back through a ReLU, in place."""
    zero, size = zeros(LANES), dY.size
    for at in range(0, size, LANES):
        y, slope = load(Y, at, size - at, zero), load(dY, at, size - at, zero)
        store(dY, at, size - at, where_less(zero, y, slope, zero))


@lean_kernel
def drop(X: Array, rate: float, seed: int, Y: Array) -> None:
    """Zeroes this share of a flat array and scales up the rest. A seed fixes the choice."""
    limit, factor = np.uint32(rate * 2.0**32), np.float32(1 / (1 - rate))
    for i in range(len(X)):
        bits = np.uint32(np.uint32(i + seed) * np.uint32(0x9E3779B1))
        bits = np.uint32((bits ^ bits >> np.uint32(16)) * np.uint32(0x85EBCA6B))
        bits = np.uint32((bits ^ bits >> np.uint32(13)) * np.uint32(0xC2B2AE35))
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
def normalise(
    X: Array, gamma: Array, beta: Array, epsilon: float, moments: Array, Y: Array
) -> None:
    """Standardises each column, scales and shifts it. `moments` gets the means and variances."""
    zero, width = zeros(LANES), X.shape[1]
    share = repeat(1 / len(X), zero)
    for j in range(0, width, LANES):
        left, mean, variance = width - j, zero, zero
        for i in range(len(X)):
            mean = mean + load(X, i * width + j, left, zero)
        mean = mean * share
        for i in range(len(X)):
            centred = load(X, i * width + j, left, zero) - mean
            variance = variance + centred * centred
        variance = variance * share
        store(moments, j, left, mean)
        store(moments, width + j, left, variance)
        factor = load(gamma, j, left, zero) / root(variance + repeat(epsilon, zero))
        shift = load(beta, j, left, zero)
        for i in range(len(X)):
            centred = load(X, i * width + j, left, zero) - mean
            store(Y, i * width + j, left, centred * factor + shift)


@lean_kernel
def normalise_back(
    dY: Array, X: Array, gamma: Array, epsilon: float, moments: Array, dgamma: Array, dbeta: Array
) -> None:
    """Turns `dY` into `dX`."""
    zero, width = zeros(LANES), X.shape[1]
    share = repeat(1 / len(X), zero)
    for j in range(0, width, LANES):
        left, total, along = width - j, zero, zero
        mean = load(moments, j, left, zero)
        spread = root(load(moments, width + j, left, zero) + repeat(epsilon, zero))
        for i in range(len(X)):
            slope = load(dY, i * width + j, left, zero)
            total = total + slope
            along = along + slope * (load(X, i * width + j, left, zero) - mean)
        store(dbeta, j, left, total)
        store(dgamma, j, left, along / spread)
        factor = load(gamma, j, left, zero) / spread
        total, along = total * share, along * share / (spread * spread)
        for i in range(len(X)):
            centred = load(X, i * width + j, left, zero) - mean
            slope = load(dY, i * width + j, left, zero) - total - centred * along
            store(dY, i * width + j, left, slope * factor)


@lean_kernel
def pool(X: Array, corners: Array, window: Array, channels: int, largest: bool, Y: Array) -> None:
    """Summarises the channels that start at `X[corner + place]`, over the places in a window."""
    zero = zeros(LANES)
    share = repeat(1 if largest else 1 / len(window), zero)
    for i in range(len(corners)):
        for j in range(0, channels, LANES):
            y = load(X, corners[i] + j, channels - j, zero)
            for k in range(1, len(window)):
                x = load(X, corners[i] + window[k] + j, channels - j, zero)
                y = where_less(y, x, x, y) if largest else y + x
            store(Y, i * channels + j, channels - j, y * share)


@lean_kernel
def pool_back(
    dY: Array,
    Y: Array,
    X: Array,
    corners: Array,
    window: Array,
    channels: int,
    largest: bool,
    dX: Array,
) -> None:
    """Adds to `dX`."""
    zero = zeros(LANES)
    share = repeat(1 if largest else 1 / len(window), zero)
    for i in range(len(corners)):
        for j in range(0, channels, LANES):
            left = channels - j
            y = load(Y, i * channels + j, left, zero)
            given = unclaimed = load(dY, i * channels + j, left, zero) * share
            for k in range(len(window)):
                at = corners[i] + window[k] + j
                if largest:  # of equal values, only the first gets the gradient
                    given = where_less(load(X, at, left, zero), y, zero, unclaimed)
                    unclaimed = unclaimed - given
                store(dX, at, left, load(dX, at, left, zero) + given)
