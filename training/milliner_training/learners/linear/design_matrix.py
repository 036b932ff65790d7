"""A linear model's matrix of inputs: columns of numbers, then flags, which are nearly all zero."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from milliner_models.jit.kernel import in_threads, lean_kernel
from milliner_models.jit.pointers import pointer
from milliner_models.jit.vectors import double_zeros, load, store
from milliner_models.spec.arrays import Array
from milliner_training.nn.losses import Loss
from milliner_training.nn.training_data import TrainingData, as_floats

_VALUES_AT_ONCE = 1 << 17
_LEAST_ROWS = 256
# Chunks of rows are added into up to this many partial sums. The number does not depend on the
# threads, so neither does the order of the additions, nor the model.
_MOST_PARTIAL_SUMS = 8
_CHUNKS_PER_PARTIAL_SUM = 4
_VECTOR_WIDTH = 8
# The loss and its gradients are summed as one array, in which they start at these rows.
_LOSS_ROW, _BIAS_ROW, _WEIGHT_ROWS = range(3)
_NO_FLAGS = np.empty(0, np.int32), np.empty(0, np.int32)


class DesignMatrix:
    """It is read a chunk of rows at a time, so that pictures are never all floats at once.

    `set_flags` are the row and the number of each flag that is set, row by row.
    """

    def __init__(
        self,
        samples: TrainingData,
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

        def sum_chunk(X: Array, rows: slice) -> Array:
            rooted = X if roots is None else X * roots[rows]
            with_flags = np.zeros((count, self.numbers))
            if count:
                flag_rows, flags = self._flags_set_in(rows)
                _add_rows(
                    X if roots is None else X * weights[rows, None], flag_rows, with_flags, flags
                )
            return np.vstack([rooted.T @ rooted, with_flags])

        products = np.zeros((self.inputs, self.inputs))
        products[:, : self.numbers] = self._mean(sum_chunk, 4 * self.numbers)
        if count:
            together = np.zeros((count, count))
            _count_pairs(self._rows, self._flags, weights, together)
            products[self.numbers :, self.numbers :] = together / len(weights)
            products[: self.numbers] = products[:, : self.numbers].T
        return np.asarray(products - np.outer(self.means, self.means))

    def loss_and_gradients(self, loss: Loss, W: Array, b: Array) -> tuple[float, Array, Array]:
        """The mean loss and its gradients."""
        y, weights, W, b = self.samples.y, self.samples.weights, as_floats(W), as_floats(b)
        numbers, has_flags = self.numbers, self.inputs > self.numbers

        def sum_chunk(X: Array, rows: slice) -> Array:
            Z, sums = X @ W[:numbers], np.zeros((_WEIGHT_ROWS + len(W), len(b)))
            Z += b
            if has_flags:
                flag_rows, flags = self._flags_set_in(rows)
                _add_rows(W[numbers:], flags, Z, flag_rows)
            sums[_LOSS_ROW, 0], dZ = loss.value_and_gradient(Z, y[rows], weights[rows], 1.0)
            sums[_BIAS_ROW], dW = np.ones(len(X), np.float32) @ dZ, sums[_WEIGHT_ROWS:]
            dW[:numbers] = (dZ.T @ X).T
            if has_flags:
                _add_rows(dZ, flag_rows, dW[numbers:], flags)
            return sums

        means = self._mean(sum_chunk)
        return means[_LOSS_ROW, 0], means[_WEIGHT_ROWS:], means[_BIAS_ROW]

    def _flags_set_in(self, rows: slice) -> tuple[Array, Array]:
        """The row within this chunk, and the number, of each flag that is set there."""
        first, end = self._rows.searchsorted(np.array([rows.start, rows.stop], np.int32))
        return self._rows[first:end] - rows.start, self._flags[first:end]

    def _mean(self, sum_chunk: Callable[[Array, slice], Array], least_rows: int = 0) -> Array:
        """The mean over all rows, given a function that sums over one chunk of them."""
        X = self.samples.X
        size = max(_LEAST_ROWS, least_rows, _VALUES_AT_ONCE // max(self.numbers, 32))
        chunks = [slice(start, start + size) for start in range(0, len(X), size)]
        count = min(1 + len(chunks) // _CHUNKS_PER_PARTIAL_SUM, _MOST_PARTIAL_SUMS)

        def work(first: int) -> Array:
            parts = (sum_chunk(self._prepare(X[rows]), rows) for rows in chunks[first::count])
            return sum(parts, np.zeros(()))

        groups = (range(count)[at : at + self._threads] for at in range(0, count, self._threads))
        return np.asarray(
            sum(part for group in groups for part in in_threads(work, group)) / len(X)
        )


@lean_kernel
def _add_rows(source: Array, source_rows: Array, target: Array, target_rows: Array) -> None:
    """`target[target_rows] += source[source_rows]`, in which a target row may be repeated."""
    zero, width = double_zeros(_VECTOR_WIDTH), source.shape[1]
    for entry in range(len(source_rows)):
        start, to = source_rows[entry] * width, target_rows[entry] * width
        if width == 1:
            pointer(target)[to] += pointer(source)[start]
            continue
        for at in range(0, width, _VECTOR_WIDTH):
            count = width - at
            total = load(target, to + at, count, zero) + load(source, start + at, count, zero)
            store(target, to + at, count, total)


@lean_kernel
def _count_pairs(rows: Array, flags: Array, weights: Array, together: Array) -> None:
    """Adds to `together[a, b]` the weight of each row that sets both flag a and flag b."""
    row_start = 0
    for entry in range(len(rows)):
        if rows[entry] != rows[row_start]:
            row_start = entry
        flag, weight = flags[entry], weights[rows[entry]]
        together[flag, flag] += weight
        for earlier in range(row_start, entry):
            together[flag, flags[earlier]] += weight
            together[flags[earlier], flag] += weight
