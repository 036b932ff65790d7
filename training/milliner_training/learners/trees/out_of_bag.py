"""Scores each row with only the trees that never saw it."""

import threading

import numpy as np

from milliner_models.jit.kernel import lean_kernel
from milliner_models.spec.arrays import Array
from milliner_training.core.examples import Examples
from milliner_training.learners.trees.cart import Planted

# Values are rounded to this, so that they add up exactly in whatever order the trees come.
_GRAIN = 2.0**-18


def mean_error(
    sums: Array, counts: Array, y: Array, weights: Array, is_regression: bool
) -> float | None:
    """The share misclassified, or the mean squared error. None if no row was left out.

    Each row has the sum of the answers of the `counts` members that did not see it.
    """
    rows = np.flatnonzero(counts * weights)
    if not len(rows):
        return None
    if is_regression:
        errors = (sums[rows, 0] / counts[rows] - y[rows]) ** 2
    else:
        errors = sums.argmax(axis=1)[rows] != y[rows]
    return float(np.average(errors, weights=weights[rows]))


class OutOfBag:
    def __init__(self, examples: Examples, weights: Array) -> None:
        self._weights, self._is_regression = weights, examples.task == "regression"
        self._shift, self._scale, self._y = 0.0, 1.0, examples.y
        if self._is_regression:
            self._shift, self._scale = float(examples.y.mean()), float(examples.y.std()) or 1.0
            self._y = (examples.y - self._shift) / self._scale
        self._sums = np.zeros((len(examples), examples.outputs))
        # For each row, its number of trees and the sum of their answers' squares.
        self._moments = np.zeros((len(examples), 2))
        self._lock = threading.Lock()

    def add(self, planted: Planted, drawn: Array) -> None:
        leaves = planted.trees.leaves
        values = (leaves.values.astype(np.float64) - self._shift) / self._scale
        table = (leaves.starts, leaves.outputs, values)
        with self._lock:
            _add(np.flatnonzero(drawn == 0), planted.leaf_of, *table, self._sums, self._moments)

    def error(self) -> float | None:
        counts, y = self._moments[:, 0], self._y
        error = mean_error(self._sums, counts, y, self._weights, self._is_regression)
        return None if error is None else error * self._scale**2

    def compare(self, other: "OutOfBag", trees: int) -> tuple[float, float]:
        """The share of the other's squared error that this saves, and its standard error."""
        rows = np.flatnonzero(
            (self._moments[:, 0] > 1) * (other._moments[:, 0] > 1) * self._weights
        )
        own, others = self._squared_errors(rows, trees), other._squared_errors(rows, trees)
        weights = self._weights[rows]
        whole, saved = float((weights * others).sum()), weights * (others - own)
        if whole <= 0:
            return 0.0, 0.0
        return float(saved.sum()) / whole, float(saved.std() * np.sqrt(len(rows))) / whole

    def _squared_errors(self, rows: Array, trees: int) -> Array:
        """What a forest of this many trees would score, judged from the few so far.

        A forest's squared error is that of an endless one plus its trees' variance over their
        number. Two trees for a row are enough to estimate both without bias.
        """
        counts, squares = self._moments[rows].T
        length = np.einsum("ij,ij->i", self._sums, self._sums)[rows] / counts**2
        if self._is_regression:
            errors = (self._sums[rows, 0] / counts - self._y[rows]) ** 2
        else:
            errors = length - 2 * self._sums[rows, self._y[rows]] / counts + 1
        variances = (squares - counts * length) / (counts - 1)
        return np.asarray(errors + variances * (1 / trees - 1 / counts))


@lean_kernel
def _add(
    rows: Array,
    leaf_of: Array,
    starts: Array,
    outputs: Array,
    values: Array,
    sums: Array,
    moments: Array,
) -> None:
    for row in rows:
        moments[row, 0] += 1
        for i in range(starts[leaf_of[row]], starts[leaf_of[row] + 1]):
            value = np.rint(values[i] / _GRAIN) * _GRAIN
            sums[row, outputs[i]] += value
            moments[row, 1] += value * value
