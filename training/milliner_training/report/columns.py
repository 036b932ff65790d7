"""Which columns matter, and which give the target away."""

import time

import numpy as np
from msgspec import Struct

from milliner_models.arrays import Array
from milliner_models.schema import TableInput
from milliner_training.features.crosses import as_columns
from milliner_training.learning import Examples
from milliner_training.report.facts import Trained
from milliner_training.sampling import sample
from milliner_training.scoring import cost

_GIVEAWAY = 0.95
_GIVEAWAY_VALUES = 1 << 21
_FEWEST_ROWS = 30
_SHUFFLING_SECONDS = 0.4
_SHUFFLED_ROWS = (100, 5000)


class Share(Struct, frozen=True):
    column: str
    share: float


def giveaways(examples: Examples, table: TableInput) -> list[Share]:
    """Columns that alone explain nearly all of the target.

    Sorted by such a column, neighbouring rows have the same target: that holds for a copy, a
    rescaling, a renaming, a threshold, and a column that is blank for one class.
    """
    examples = sample(
        examples, max(1000, _GIVEAWAY_VALUES // (len(table.columns) * examples.outputs))
    )
    shuffled = examples.take(np.random.default_rng(0).permutation(len(examples)))
    targets = as_columns(shuffled).astype(np.float64)
    spread = targets.var(axis=0)
    if len(examples) < _FEWEST_ROWS or not spread.any():
        return []
    found = []
    for column, values in zip(table.columns, shuffled.X.T, strict=True):
        jumps = (np.diff(targets[np.argsort(values, kind="stable")], axis=0) ** 2).mean(axis=0) / 2
        if examples.task == "multilabel":
            unexplained = (jumps[spread > 0] / spread[spread > 0]).min()
        else:
            unexplained = jumps.sum() / spread.sum()
        if 1 - unexplained >= _GIVEAWAY:
            found.append(Share(column.name, float(1 - unexplained)))
    return found


def importances(trained: Trained, table: TableInput, threads: int) -> tuple[list[Share], str]:
    """Each column's share, the largest first, and how that was measured."""
    weights, method = _shuffling_harm(trained, threads), "the rise in test cost when it is shuffled"
    if weights is None:
        weights, method = trained.fitted.importances, "the gain in training"
    if weights is None or not weights.sum() > 0:
        return [], method
    order = np.argsort(-weights, kind="stable")
    return [Share(table.columns[i].name, float(weights[i] / weights.sum())) for i in order], method


def _shuffling_harm(trained: Trained, threads: int) -> Array | None:
    """None if the model is too slow for it, and the learner has a measure of its own."""
    run, (fewest, most) = trained.fitted.predictor.compile(threads), _SHUFFLED_ROWS
    few = trained.test.X[:fewest]
    run(few)
    started = time.monotonic()
    run(few)
    seconds = (time.monotonic() - started) * few.shape[1] + 1e-9
    rows = int(len(few) * _SHUFFLING_SECONDS / seconds)
    if rows < len(few) and trained.fitted.importances is not None:
        return None
    test = sample(trained.test, min(max(rows, _FEWEST_ROWS), most))
    X, plain = test.X.copy(), cost(run(test.X), test)
    order, harm = np.random.default_rng(0).permutation(len(X)), np.zeros(X.shape[1])
    for column in range(X.shape[1]):
        X[:, column] = test.X[order, column]
        harm[column] = max(cost(run(X), test) - plain, 0)
        X[:, column] = test.X[:, column]
    return harm
