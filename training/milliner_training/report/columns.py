"""Which columns matter, and which give the target away."""

import time

import numpy as np
from msgspec import Struct

from milliner_models.spec.arrays import Array
from milliner_models.spec.schema import TableInput
from milliner_training.core.examples import Examples
from milliner_training.core.metrics import cost
from milliner_training.core.sampling import sample
from milliner_training.pipeline.trained import Trained

_GIVEAWAY = 0.95
_GIVEAWAY_VALUES = 1 << 19
_FEWEST_ROWS = 30
# Shuffling gets this share of the fit's time, and at least so long.
_SHUFFLING_SHARE = 0.05
_SHUFFLING_SECONDS = 0.04
_LONGEST_SHUFFLING = 0.4
_TIMED_ROWS = 100
_MOST_SHUFFLED_ROWS = 3000


class Share(Struct, frozen=True):
    column: str
    share: float


def giveaways(examples: Examples, table: TableInput) -> list[Share]:
    """Columns that alone explain nearly all of the target.

    Sorted by such a column, neighbouring rows have the same target: that holds for a copy, a
    rescaling, a renaming, a threshold, and a column that is blank for one class.
    """
    # Shuffled, so that the file's own order does not decide among equal values.
    most = max(1000, _GIVEAWAY_VALUES // len(table.columns))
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
    leaks = np.flatnonzero(explained >= _GIVEAWAY)
    return [Share(table.columns[place].name, float(explained[place])) for place in leaks]


def importances(trained: Trained, table: TableInput) -> tuple[list[Share], str]:
    """Each column's share, the largest first, and how that was measured."""
    weights, method = _shuffling_harm(trained), "the rise in test cost when it is shuffled"
    if weights is None:
        weights, method = trained.fitted.importances, "the gain in training"
    if weights is None or not weights.sum() > 0:
        return [], method
    shares, order = weights / weights.sum(), np.argsort(-weights, kind="stable")
    return [Share(table.columns[place].name, float(shares[place])) for place in order], method


def _shuffling_harm(trained: Trained) -> Array | None:
    """None if the model is too slow for it, and the learner has a measure of its own."""
    run, few = trained.fitted.predictor.compile(1), trained.test.X[:_TIMED_ROWS]
    run(few)
    started = time.thread_time()
    run(few)
    seconds = (time.thread_time() - started) * few.shape[1] + 1e-9
    allowed = min(
        max(_SHUFFLING_SECONDS, _SHUFFLING_SHARE * trained.fit_seconds), _LONGEST_SHUFFLING
    )
    rows = int(len(few) * allowed / seconds)
    if rows < len(few) and trained.fitted.importances is not None:
        return None
    test = sample(trained.test, min(max(rows, _TIMED_ROWS), _MOST_SHUFFLED_ROWS))
    X, plain = test.X.copy(), cost(run(test.X), test)
    order, harm = np.random.default_rng(0).permutation(len(X)), np.zeros(X.shape[1])
    for column in range(X.shape[1]):
        X[:, column] = test.X[order, column]
        harm[column] = max(cost(run(X), test) - plain, 0)
        X[:, column] = test.X[:, column]
    return harm
