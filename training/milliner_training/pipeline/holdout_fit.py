"""The fit that is scored: it learns from the training rows, and predicts the test rows."""

from dataclasses import replace

import numpy as np

from milliner_models.errors import InvalidInput
from milliner_models.jit import clock
from milliner_training.core.examples import Dataset, Examples
from milliner_training.core.learner import Context, Learner
from milliner_training.core.metrics import predict_scores, score
from milliner_training.core.options import Options
from milliner_training.core.progress import Say, stage
from milliner_training.core.splits import ENOUGH_HELD_ROWS, Split, hold_out, partition_in_place
from milliner_training.pipeline.trained import Trained

TEST_FRACTION = 0.2

# A table is large if it has this many training rows, and this many cells times outputs.
_LARGE_ROWS = 1000
_LARGE_VALUES = 100_000
_LEAST_HELD_FRACTION, _MOST_HELD_FRACTION = 0.1, 0.2


def fit_and_test(
    dataset: Dataset, learner: Learner, options: Options, context: Context, say: Say | None
) -> Trained:
    examples = dataset.examples
    train_rows, test_rows = _test_split(dataset, options.seed)
    if not examples.levels:  # pictures or recordings, too large to hold twice
        train_rows, test_rows = partition_in_place(examples, (train_rows, test_rows))
    learn, validation = examples.take(train_rows), None
    if fold := _single_validation_fold(learn, options):
        learn, validation = learn.take(fold[0]), learn.take(fold[1])

    started = clock.now()
    with stage(f"Fitting {options.model} on {len(learn):,} rows", say) as progress:
        fitted = learner.fit(learn, replace(context, validation=validation, progress=progress))
    is_cut_short = context.is_late()
    seconds, test = clock.now() - started, examples.take(test_rows)
    predictions = predict_scores(fitted.predictor, test.X, context.threads)
    return Trained(
        options=options,
        dataset=dataset,
        train_rows=train_rows,
        test_rows=test_rows,
        learner=learner,
        fitted=fitted,
        fit_seconds=seconds,
        test_predictions=predictions,
        test_scores=score(predictions, test, dataset.output, options.metric),
        is_cut_short=is_cut_short,
        fold=fold,
    )


def _test_split(dataset: Dataset, seed: int) -> Split:
    examples, testable = dataset.examples, dataset.testable
    if testable is None:
        return hold_out(examples, TEST_FRACTION, seed)
    rows = np.arange(len(examples))
    # Row numbers stand in for the pictures, which are then not copied.
    some = replace(examples, X=rows).take(testable)
    held = testable[hold_out(some, TEST_FRACTION * len(rows) / len(testable), seed)[1]]
    return np.setdiff1d(rows, held), held


def _single_validation_fold(train: Examples, options: Options) -> Split | None:
    """On a large table, rows held out of the scored fit serve for early stopping and validation.

    A small table has no rows to spare, and is quick to cross-validate instead.
    """
    values = train.X.size * max(train.outputs - 1, 1)
    is_large_table = train.levels and len(train) >= _LARGE_ROWS and values >= _LARGE_VALUES
    if not is_large_table or options.model == "auto" or "validation_fraction" in options.settings:
        return None
    fraction = min(max(ENOUGH_HELD_ROWS / len(train), _LEAST_HELD_FRACTION), _MOST_HELD_FRACTION)
    try:
        return hold_out(train, fraction, options.seed)
    except InvalidInput:  # one group, or one moment
        return None
