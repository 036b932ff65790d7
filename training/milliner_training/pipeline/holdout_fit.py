"""The fit that is scored: it learns from the training rows, and predicts the test rows."""

from dataclasses import replace

import numpy as np

from milliner_models.errors import InvalidInput
from milliner_models.jit import clock
from milliner_models.spec.arrays import Array
from milliner_training.core.examples import Dataset, Examples, Origin
from milliner_training.core.fingerprints import fingerprints
from milliner_training.core.learner import Context, Fitted, Learner
from milliner_training.core.metrics import predict_examples, score
from milliner_training.core.options import Options
from milliner_training.core.progress import Say, stage
from milliner_training.core.sampling import hold_out_at_most, sample_rows, sample_to_learn
from milliner_training.core.splits import ENOUGH_HELD_ROWS, Split, hold_out, partition_in_place
from milliner_training.learners.pilot import FRACTION_BEFORE_REFIT, run_pilot
from milliner_training.learners.search.result import SearchResult
from milliner_training.pipeline.budget import LEAST_FIT_SECONDS, Budget
from milliner_training.pipeline.metric_choices import wants_threshold
from milliner_training.pipeline.trained import Trained

TEST_FRACTION = 0.2

# A table is large if it has this many training rows, and this many cells times outputs.
_LARGE_ROWS = 1000
_LARGE_VALUES = 100_000
_LEAST_HELD_FRACTION, _MOST_HELD_FRACTION = 0.1, 0.2
# Of the time for fitting: the most that scoring the test rows may take, and the least that is left.
_SCORING_FRACTION, _LEAST_LEARNING_FRACTION = 0.15, 0.3
_FEWEST_TEST_ROWS = 60


def fit_and_test(
    dataset: Dataset, learner: Learner, options: Options, budget: Budget, say: Say | None
) -> Trained:
    examples, most_held = dataset.examples, budget.most_held_rows(dataset.examples)
    train_rows, test_rows = _test_split(dataset, options.seed, most_held)
    context, all_rows = budget.for_fit(), len(train_rows)
    if budget.seconds and not budget.is_search:
        train_rows, test_rows, context = _within_time(
            dataset, learner, (train_rows, test_rows), context
        )
    if not examples.levels and 0 < len(test_rows) == len(examples) - len(train_rows):
        # Pictures or recordings are too large to hold twice.
        for by_row in (dataset.names, dataset.origins):
            if isinstance(by_row, np.ndarray):
                by_row[:] = by_row[np.concatenate([train_rows, test_rows])]
        train_rows, test_rows = partition_in_place(examples, (train_rows, test_rows))
    learn, validation = examples.take(train_rows), None
    if fold := _single_validation_fold(learn, learner, options, most_held, len(test_rows) > 0):
        learn, validation = learn.take(fold[0]), learn.take(fold[1])

    started = clock.now()
    with stage(f"Fitting {options.model} on {len(learn):,} rows", say) as progress:
        fitted = learner.fit(learn, replace(context, validation=validation, progress=progress))
    seconds, test = clock.now() - started, dataset.test or examples.take(test_rows)
    predictions = predict_examples(fitted.predictor, test, context.threads)
    sample_size = len(train_rows) if len(train_rows) < all_rows or dataset.unread else None
    if isinstance(fitted, SearchResult):
        sample_size = fitted.sample_size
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
        is_cut_short=fitted.is_cut_short or sample_size is not None,
        sample_size=sample_size,
        fold=fold,
    )


def with_stored_model(trained: Trained, final: Fitted, threads: int) -> Trained:
    """For a final fit that has not learned from the test set, which then scores that very model."""
    test, output = trained.test, trained.dataset.output
    predictions = predict_examples(final.predictor, test, threads)
    return replace(
        trained,
        fitted=replace(trained.fitted, predictor=final.predictor),
        test_predictions=predictions,
        test_scores=score(predictions, test, output, trained.options.metric),
        fold=None,
    )


def _test_split(dataset: Dataset, seed: int, most: int) -> Split:
    examples, testable = dataset.examples, dataset.testable
    if dataset.test is not None:
        return np.arange(len(examples)), np.arange(0)
    if (origins := dataset.origins) is not None:
        # The data is split as it would be by itself, so that live was tested on the same rows.
        own = replace(dataset, examples=examples.take(dataset.own_rows), origins=None)
        learn, held = _test_split(own, seed, most)
        tested = np.flatnonzero(origins == Origin.TESTED_OUTCOME)
        learned = np.setdiff1d(dataset.correction_rows, tested)
        return np.append(learn, learned), np.append(held, tested)
    if testable is None:
        learn, held = hold_out_at_most(examples, TEST_FRACTION, seed, most)
        if dataset.has_copies:  # as after oversampling, which must not weigh on the score
            held = np.sort(held[np.unique(fingerprints(examples.X[held]), return_index=True)[1]])
        return learn, held
    rows = np.arange(len(examples))
    # Row numbers stand in for the pictures, which are then not copied.
    some = replace(examples, X=rows).take(testable)
    held = testable[hold_out(some, TEST_FRACTION * len(rows) / len(testable), seed)[1]]
    return np.setdiff1d(rows, held), held


def _within_time(
    dataset: Dataset, learner: Learner, split: Split, context: Context
) -> tuple[Array, Array, Context]:
    """The rows that there is time to learn from and to score, and the time for the learning."""
    examples, (train_rows, test_rows) = dataset.examples, split
    if examples.times is not None:
        context = context.with_fraction(FRACTION_BEFORE_REFIT).with_at_least(LEAST_FIT_SECONDS)
    seconds, pilot = context.seconds_left(), run_pilot(learner, examples, train_rows, context)
    if pilot.seconds_a_prediction:
        affordable = int(_SCORING_FRACTION * seconds / pilot.seconds_a_prediction)
        test_rows = sample_rows(test_rows, max(affordable, _FEWEST_TEST_ROWS))
    scoring = pilot.seconds_a_prediction * len(dataset.test or test_rows)
    context = context.sooner_by(scoring + pilot.publishing_seconds)
    context = context.with_at_least(_LEAST_LEARNING_FRACTION * seconds)
    rows = pilot.affordable_rows(context.seconds_left())
    return sample_to_learn(examples, train_rows, rows), test_rows, context


def _single_validation_fold(
    train: Examples, learner: Learner, options: Options, most: int, has_test_rows: bool
) -> Split | None:
    """On a large table, rows held out of the scored fit serve for early stopping and validation.

    A small table has no rows to spare, and is quick to cross-validate instead. A threshold
    needs validation rows even where there will be no time for that, and so do intervals where
    the test set is the user's own.
    """
    values = train.values.size * max(train.outputs - 1, 1)
    is_large_table = train.levels and len(train) >= _LARGE_ROWS and values >= _LARGE_VALUES
    is_slow = options.budget or not (train.levels or learner.caches_features)
    needs_errors = train.task == "regression" and is_slow and not has_test_rows
    if train.levels and options.model == "auto":
        return None
    if wants_threshold(train, options) and (is_large_table or is_slow):
        fraction = _MOST_HELD_FRACTION
    elif needs_errors or (is_large_table and "validation_fraction" not in options.settings):
        wanted = ENOUGH_HELD_ROWS / len(train)
        fraction = min(max(wanted, _LEAST_HELD_FRACTION), _MOST_HELD_FRACTION)
    else:
        return None
    try:
        return hold_out_at_most(train, fraction, options.seed, most)
    except InvalidInput:  # one group, or one moment
        return None
