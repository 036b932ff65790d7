"""The splits on which a search compares candidates: as many, and as large, as its time allows."""

import math

from milliner_models.errors import InvalidInput
from milliner_models.spec.arrays import Array
from milliner_training.core.examples import Examples
from milliner_training.core.sampling import hold_out_at_most, sample_rows, sample_to_learn
from milliner_training.core.splits import Split, folds

_FOLDS = 5
_ROWS_FOR_TEN_FOLDS = 60_000
_MOST_HELD_ROWS = 60_000
# Work is roughly rows times columns. Each thread-second of the budget pays for this much work on
# further folds, and a single fold is cut down to the second amount.
_WORK_FOR_A_FOLD = 12_000
_MOST_WORK = 100_000
_FEWEST_ROWS = 1000
_FEWEST_ROWS_A_CLASS = 5


def choose_splits(
    examples: Examples, seed: int, thread_seconds: float
) -> tuple[list[Split], Array]:
    """Every fold of a small table, one of a large one, and part of one of a huge one.

    Also gives all the rows that the first split could learn from.
    """
    work_a_row = (examples.X.shape[1] + 10) * math.sqrt(max(examples.outputs - 1, 1))
    count = 2 * _FOLDS if len(examples) >= _ROWS_FOR_TEN_FOLDS else _FOLDS
    wanted = round(thread_seconds * _WORK_FOR_A_FOLD / (work_a_row * len(examples)))
    fewest = max(_FEWEST_ROWS, _FEWEST_ROWS_A_CLASS * examples.outputs)
    most_rows = max(fewest, int(thread_seconds * _MOST_WORK / work_a_row))
    most_held = min(most_rows, _MOST_HELD_ROWS)
    try:
        if len(examples) > most_rows + most_held:
            learn, held = hold_out_at_most(examples, 1 / count, seed, most_held)
            return [(sample_to_learn(examples, learn, most_rows), held)], learn
        latest_first = folds(examples, count, seed)[::-1][: max(wanted, 1)]
    except InvalidInput as error:
        raise InvalidInput(
            "--model auto needs at least 3 rows, groups or times: to learn from, to choose by and "
            "to test on. Give more, or name another --model."
        ) from error
    splits = [(learn, sample_rows(held, most_held)) for learn, held in latest_first]
    return splits, splits[0][0]
