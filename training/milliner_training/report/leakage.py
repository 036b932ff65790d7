"""Target leakage: columns that give the target away."""

import numpy as np

from milliner_models.spec.schema import TableInput
from milliner_training.core.examples import Examples
from milliner_training.report.importances import ColumnShare

# A column leaks if it explains this much of the target.
_LEAKING = 0.95
# The most cells that are looked at.
_MOST_VALUES = 1 << 19
_FEWEST_ROWS = 30


def find_leaks(examples: Examples, table: TableInput) -> list[ColumnShare]:
    """Columns that alone explain nearly all of the target.

    Sorted by such a column, neighbouring rows have the same target: that holds for a copy, a
    rescaling, a renaming, a threshold, and a column that is blank for one class.
    """
    # Shuffled, so that the file's own order does not decide among equal values.
    most = max(1000, _MOST_VALUES // len(table.columns))
    examples = examples.take(np.random.default_rng(0).permutation(len(examples))[:most])
    if len(examples) < _FEWEST_ROWS:
        return []
    # NumPy sorts several times as fast without NaN.
    orders = np.argsort(np.fmin(examples.X.T, np.float32(np.inf), order="C"), axis=1)
    explained = np.zeros(len(orders))
    for y in examples.y.reshape(len(examples), -1).T:
        if examples.task == "regression":
            by_chance, steps = 2 * y.var(), (np.diff(y[orders]) ** 2).mean(axis=1)
        else:
            by_chance = 1 - ((np.bincount(y) / len(y)) ** 2).sum()
            steps = (np.diff(y[orders]) != 0).mean(axis=1)
        if by_chance > 0:
            explained = np.maximum(explained, 1 - steps / by_chance)
    leaks = np.flatnonzero(explained >= _LEAKING)
    return [ColumnShare(table.columns[place].name, float(explained[place])) for place in leaks]
