"""A linear model's matrix of inputs: columns of numbers, then flags, which are nearly all zero."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from milliner_models.jit.kernel import in_threads, lean_kernel
from milliner_models.jit.pointers import pointer
from milliner_models.jit.vectors import double_zeros, load, store
from milliner_models.spec.arrays import Array
from milliner_training.nn.losses import Loss
from milliner_training.nn.samples import Samples, as_floats

_VALUES_AT_ONCE = 1 << 17
_LEAST_ROWS = 256
# Rows are summed in this many shares, whatever the threads, so that those cannot change a model.
_SHARES = 8
_RUNS_A_SHARE = 4
_WIDTH = 8
_NO_FLAGS = np.empty(0, np.int32), np.empty(0, np.int32)


class Design:
    """It is met a run of rows at a time, so that pictures are never all floats.

    `set_flags` are the row and the number of each flag that is set, row by row.
    """

    def __init__(
        self,
        samples: Samples,
        threads: int,
        prepare: Callable[[Array], Array] = np.asarray,
        flags: int = 0,
        set_flags: tuple[Array, Array] = _NO_FLAGS,
    ) -> None:
        self.samples, self.numbers = samples, samples.X[0].size
        self.inputs = self.numbers + flags
        self._threads, self._prepare, (self._rows, self._flags) = threads, prepare, set_flags
        self.means = self.mean_times(samples.weights)

    def mean_times(self, values: Array) -> Array:
        """The mean of each input times its row's value."""
        of_flags = np.bincount(self._flags, values[self._rows], self.inputs - self.numbers)
        of_numbers = self._mean(lambda X, rows: values[rows] @ X)
        return np.concatenate([of_numbers, of_flags / len(values)])

    @cached_property
    def covariance(self) -> Array:
        weights, count = self.samples.weights, self.inputs - self.numbers
        roots = None if (weights == 1).all() else np.sqrt(weights[:, None])

        def summed(X: Array, rows: slice) -> Array:
            rooted = X if roots is None else X * roots[rows]
            with_flags = np.zeros((count, self.numbers))
            if count:
                places, flags = self._set_in(rows)
                _add_rows(
                    X if roots is None else X * weights[rows, None], places, with_flags, flags
                )
            return np.vstack([rooted.T @ rooted, with_flags])

        products = np.zeros((self.inputs, self.inputs))
        products[:, : self.numbers] = self._mean(summed, 4 * self.numbers)
        if count:
            together = np.zeros((count, count))
            _count_pairs(self._rows, self._flags, weights, together)
            products[self.numbers :, self.numbers :] = together / len(weights)
            products[: self.numbers] = products[:, : self.numbers].T
        return np.asarray(products - np.outer(self.means, self.means))

    def slopes(self, loss: Loss, W: Array, b: Array) -> tuple[float, Array, Array]:
        """The mean loss and its gradients."""
        y, weights, W, b = self.samples.y, self.samples.weights, as_floats(W), as_floats(b)
        numbers, flagged = self.numbers, self.inputs > self.numbers

        def summed(X: Array, rows: slice) -> Array:
            Z, sums = X @ W[:numbers], np.zeros((2 + len(W), len(b)))
            Z += b
            if flagged:
                places, flags = self._set_in(rows)
                _add_rows(W[numbers:], flags, Z, places)
            sums[0, 0], dZ = loss.measure(Z, y[rows], weights[rows], 1.0)
            sums[1], sums[2 : 2 + numbers] = np.ones(len(X), np.float32) @ dZ, (dZ.T @ X).T
            if flagged:
                _add_rows(dZ, places, sums[2 + numbers :], flags)
            return sums

        means = self._mean(summed)
        return means[0, 0], means[2:], means[1]

    def _set_in(self, rows: slice) -> tuple[Array, Array]:
        first, end = self._rows.searchsorted(np.array([rows.start, rows.stop], np.int32))
        return self._rows[first:end] - rows.start, self._flags[first:end]

    def _mean(self, summed: Callable[[Array, slice], Array], least_rows: int = 0) -> Array:
        X = self.samples.X
        size = max(_LEAST_ROWS, least_rows, _VALUES_AT_ONCE // max(self.numbers, 32))
        runs = [slice(start, start + size) for start in range(0, len(X), size)]
        count = min(1 + len(runs) // _RUNS_A_SHARE, _SHARES)

        def work(share: int) -> Array:
            parts = (summed(self._prepare(X[rows]), rows) for rows in runs[share::count])
            return sum(parts, np.zeros(()))

        groups = (range(count)[at : at + self._threads] for at in range(0, count, self._threads))
        return np.asarray(
            sum(part for group in groups for part in in_threads(work, group)) / len(X)
        )


@lean_kernel
def _add_rows(source: Array, taken: Array, target: Array, given: Array) -> None:
    """`target[given] += source[taken]`, where a row may be given several."""
    zero, width = double_zeros(_WIDTH), source.shape[1]
    for entry in range(len(taken)):
        start, to = taken[entry] * width, given[entry] * width
        if width == 1:
            pointer(target)[to] += pointer(source)[start]
            continue
        for at in range(0, width, _WIDTH):
            left = width - at
            total = load(target, to + at, left, zero) + load(source, start + at, left, zero)
            store(target, to + at, left, total)


@lean_kernel
def _count_pairs(rows: Array, flags: Array, weights: Array, together: Array) -> None:
    first = 0
    for entry in range(len(rows)):
        first = first if rows[first] == rows[entry] else entry
        own, weight = flags[entry], weights[rows[entry]]
        together[own, own] += weight
        for earlier in range(first, entry):
            together[own, flags[earlier]] += weight
            together[flags[earlier], own] += weight
