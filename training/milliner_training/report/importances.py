"""Which columns matter: permutation importance, or else the gain in training."""

import time

import numpy as np
from msgspec import Struct

from milliner_models.spec.arrays import Array
from milliner_models.spec.row_blocks import texts_of, values_of
from milliner_models.spec.schema import TableInput
from milliner_training.core.metrics import cost
from milliner_training.core.sampling import sample
from milliner_training.pipeline.trained import Trained

# Shuffling gets this fraction of the fit's time, and at least so long.
_SHUFFLING_FRACTION = 0.05
_SHUFFLING_SECONDS = 0.04
_LONGEST_SHUFFLING = 0.4
_TIMED_ROWS = 100
_MOST_SHUFFLED_ROWS = 3000


class ColumnShare(Struct, frozen=True):
    """A column's part of a whole: of all the importance, or of the target that it explains."""

    column: str
    share: float


def importances(
    trained: Trained, table: TableInput, seconds_left: float
) -> tuple[list[ColumnShare], str]:
    """Each column's share, the largest first, and how that was measured."""
    weights = _permutation_importances(trained, table, seconds_left)
    method = "the rise in test cost when it is shuffled"
    if weights is None:
        weights, method = trained.fitted.importances, "the gain in training"
    if weights is None or not weights.sum() > 0:
        return [], method
    shares, order = weights / weights.sum(), np.argsort(-weights, kind="stable")
    return [ColumnShare(table.columns[place].name, float(shares[place])) for place in order], method


def _permutation_importances(
    trained: Trained, table: TableInput, seconds_left: float
) -> Array | None:
    """None if the model is slow and has a measure of its own, or too slow for the time left."""
    run, few = trained.fitted.predictor.compile(1), trained.test.X[:_TIMED_ROWS]
    run(few)
    started = time.thread_time()
    run(few)
    seconds = (time.thread_time() - started) * len(table.columns) + 1e-9
    planned = max(_SHUFFLING_SECONDS, _SHUFFLING_FRACTION * trained.fit_seconds)
    allowed = min(planned, _LONGEST_SHUFFLING, seconds_left / 3)
    rows = int(len(few) * allowed / seconds)
    is_too_slow = seconds > max(seconds_left / 2, _LONGEST_SHUFFLING)
    if rows < len(few) and (trained.fitted.importances is not None or is_too_slow):
        return None
    test = sample(trained.test, min(max(rows, _TIMED_ROWS), _MOST_SHUFFLED_ROWS))
    X, plain = test.X.copy(), cost(run(test.X), test)
    shuffled = test.X[np.random.default_rng(0).permutation(len(X))]
    rises, text_places = np.zeros(len(table.columns)), table.text_places
    for column in range(len(rises)):
        _copy_column(X, shuffled, column, text_places)
        rises[column] = max(cost(run(X), test) - plain, 0)
        _copy_column(X, test.X, column, text_places)
    return rises


def _copy_column(rows: Array, source: Array, column: int, text_places: tuple[int, ...]) -> None:
    values_of(rows)[:, column] = values_of(source)[:, column]
    texts, source_texts = texts_of(rows), texts_of(source)
    if texts is not None and source_texts is not None and column in text_places:
        texts[:, text_places.index(column)] = source_texts[:, text_places.index(column)]
