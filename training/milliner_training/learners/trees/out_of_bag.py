"""Scores each row with only the trees that never saw it."""

import threading

import numpy as np

from milliner_models.jit.kernel import lean_kernel
from milliner_models.spec.arrays import Array
from milliner_training.core.examples import Examples
from milliner_training.learners.trees.cart.builder import BuiltTree

# Values are rounded to this, so that they add up exactly in whatever order the trees come.
_GRAIN = 2.0**-18


def mean_error(
    sums: Array, counts: Array, y: Array, weights: Array, is_regression: bool
) -> float | None:
    """The fraction misclassified, or the mean squared error. None if no row was left out.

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
        # For each row, how many trees left it out, and the sum of their answers' squares.
        self._counts, self._squares = np.zeros(len(examples)), np.zeros(len(examples))
        self._lock = threading.Lock()

    def add(self, built: BuiltTree, tree_weights: Array) -> None:
        leaves = built.trees.leaves
        values = (leaves.values.astype(np.float64) - self._shift) / self._scale
        table = (leaves.starts, leaves.outputs, values)
        totals = (self._sums, self._counts, self._squares)
        with self._lock:
            _add_answers(np.flatnonzero(tree_weights == 0), built.leaf_of_row, *table, *totals)

    def error(self) -> float | None:
        error = mean_error(self._sums, self._counts, self._y, self._weights, self._is_regression)
        return None if error is None else error * self._scale**2

    def compare(self, other: "OutOfBag", trees: int) -> tuple[float, float]:
        """The fraction of the other's squared error that this saves, and its standard error."""
        rows = np.flatnonzero((self._counts > 1) & (other._counts > 1) & (self._weights > 0))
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
        counts, squares = self._counts[rows], self._squares[rows]
        squared_norm = np.einsum("ij,ij->i", self._sums, self._sums)[rows] / counts**2
        if self._is_regression:
            errors = (self._sums[rows, 0] / counts - self._y[rows]) ** 2
        else:
            errors = squared_norm - 2 * self._sums[rows, self._y[rows]] / counts + 1
        variances = (squares - counts * squared_norm) / (counts - 1)
        return np.asarray(errors + variances * (1 / trees - 1 / counts))


@lean_kernel
def _add_answers(
    rows: Array,
    leaf_of_row: Array,
    starts: Array,
    outputs: Array,
    values: Array,
    sums: Array,
    counts: Array,
    squares: Array,
) -> None:
    """`starts`, `outputs` and `values` are those of the tree's `Leaves`."""
    for row in rows:
        counts[row] += 1
        for i in range(starts[leaf_of_row[row]], starts[leaf_of_row[row] + 1]):
            value = np.rint(values[i] / _GRAIN) * _GRAIN
            sums[row, outputs[i]] += value
            squares[row] += value * value
