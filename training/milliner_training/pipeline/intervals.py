"""Gives a trained regression its intervals, from the errors on rows that were held out."""

from dataclasses import replace
from typing import Any

import numpy as np
from msgspec import structs

from milliner_models.errors import InvalidInput
from milliner_models.spec.arrays import Array
from milliner_models.spec.schema import Regression
from milliner_models.steps.backbone import Backbone
from milliner_training.core.coverage import coverage_of
from milliner_training.core.examples import Dataset
from milliner_training.core.held_out import HeldOut, cross_fitting_folds
from milliner_training.core.learner import Context
from milliner_training.core.metrics import guess, predict_scores
from milliner_training.core.sampling import sample_rows
from milliner_training.core.splits import folds
from milliner_training.learners.features.base import base_features
from milliner_training.learners.features.featured import Featured
from milliner_training.learners.intervals.conformal import IntervalLearner, bounds_of
from milliner_training.learners.intervals.margins import COVERAGE
from milliner_training.learners.intervals.spread import SPREAD_TREES, Term, Values, Words
from milliner_training.learners.linear.linear import Linear
from milliner_training.learners.search.result import OutOfFold
from milliner_training.pipeline.cross_validation import FEWEST_ROWS, fit_fold
from milliner_training.pipeline.trained import Trained

# Of the test rows, and again of the validation rows: at most so many, and so many values.
_MOST_ROWS, _MOST_VALUES, _LEAST_SAMPLED_ROWS = 10_000, 500_000, 2500
# The model that predicted the test rows is most like the stored one, so validation rows only make
# their number up to this when the margins' length is set.
_ENOUGH_ROWS = 2500
_FOLDS = 5
_MOST_TEXTS = 3
# However late it is, the spread gets this long.
_LEAST_SECONDS = 0.15


def with_intervals(trained: Trained, out_of_fold: OutOfFold | None, context: Context) -> Trained:
    """The test rows are scored with intervals that have not learned from them.

    The stored ones then learn from those rows too, unless they are the user's own test set.
    """
    context = Context(context.seed, deadline=context.with_at_least(_LEAST_SECONDS).deadline)
    dataset, learner = trained.dataset, _learner(trained)
    test = _with_features(HeldOut(trained.test, trained.test_predictions), trained, learner)
    validation = _validation(trained, out_of_fold, context)
    if validation is None and (dataset.test or not cross_fitting_folds(test.examples, 2, 0)):
        # Nothing was held out to learn from, so the errors of a guess stand in.
        some = trained.examples_at(sample_rows(np.arange(len(trained.train_rows)), _ENOUGH_ROWS))
        validation = HeldOut(some, guess(some, len(some)))

    if validation is None:
        ends = np.empty((len(test.scores), 2))
        for learn, held in cross_fitting_folds(test.examples, _FOLDS, context.seed):
            interval = learner._replace(terms=()).fit(_sampled(test.take(learn)), context)
            ends[held] = interval.compile(1)(test.examples.X[held], test.scores[held])
        interval = learner.fit(_sampled(test), context)
    else:
        validation = _sampled(_with_features(validation, trained, learner))
        interval = learner.fit(validation, context.with_fraction(1 if dataset.test else 0.4))
        ends = interval.compile(1)(test.examples.X, test.scores)
        if dataset.test is None:
            both, trust = _joined(_sampled(test), validation)
            interval = learner.fit(both, context, trust)

    assert isinstance(dataset.output, Regression)
    return replace(
        trained,
        dataset=replace(dataset, output=structs.replace(dataset.output, coverage=COVERAGE)),
        interval=interval,
        test_coverage=coverage_of(ends, test.scores[:, 0], test.examples, COVERAGE),
    )


def _learner(trained: Trained) -> IntervalLearner:
    bounds = bounds_of(trained.dataset.examples)
    if trained.table is not None:
        return IntervalLearner(bounds, _table_terms(trained))
    # A network that learns has other features after its final fit.
    is_frozen = trained.learner.caches_features
    if is_frozen and isinstance(trained.fitted.predictor.in_order()[0], Backbone):
        return IntervalLearner(bounds, [Values(Linear())], after=1)
    return IntervalLearner(bounds)


def _table_terms(trained: Trained) -> list[Term]:
    dataset, table = trained.dataset, trained.table
    assert table is not None
    if not (places := table.text_places):
        return _column_terms(dataset, places)
    from milliner_training.pipeline.text_planning import without_text

    # A text that the model does not read need not be sent.
    read_with = trained.fitted.details.get("text", {})
    read = [at for at, place in enumerate(places) if read_with.get(table.columns[place].name)]
    words: list[Term] = [Words(places, column) for column in read[:_MOST_TEXTS]]
    return words if dataset.is_all_text else [*_column_terms(without_text(dataset), places), *words]


def _column_terms(dataset: Dataset, text_places: tuple[int, ...]) -> list[Term]:
    """The target's level through time is no use for the size of its errors."""
    base = base_features(dataset)._replace(time_columns=())
    if len(base.hidden) == len(dataset.examples.levels) and not base.recent_dates:
        return []
    learner = SPREAD_TREES if base.is_plain else Featured(learner=SPREAD_TREES, base=base)
    return [Values(learner, text_places)]


def _validation(trained: Trained, found: OutOfFold | None, context: Context) -> HeldOut | None:
    """A table with too few rows for a validation cost still has errors to learn from."""
    if found is not None:
        return HeldOut(trained.examples_at(found.rows), found.scores)
    if trained.table is None or len(trained.train_rows) >= FEWEST_ROWS:
        return None
    try:
        splits = folds(trained.train, _FOLDS, context.seed)
        learner, unhurried = trained.fitted.refit_learner or trained.learner, Context(context.seed)
        scores = [fit_fold(trained, learner, split, unhurried).scores for split in splits]
    except InvalidInput:  # too few even for that
        return None
    rows = np.concatenate([held for _, held in splits])
    return HeldOut(trained.examples_at(rows), np.concatenate(scores))


def _with_features(held: HeldOut, trained: Trained, learner: IntervalLearner) -> HeldOut:
    """With what the spread reads in place of pictures or recordings."""
    if trained.table is not None:
        return held
    X: Array = np.empty((len(held.scores), 0), np.float32)
    if learner.after:
        X = predict_scores(trained.fitted.predictor.in_order()[0], held.examples.X)
    return HeldOut(replace(held.examples, X=X, recordings=None), held.scores)


def _sampled(held: HeldOut) -> HeldOut:
    columns = max(held.examples.values.shape[1], 1)
    most = min(max(_MOST_VALUES // columns, _LEAST_SAMPLED_ROWS), _MOST_ROWS)
    return held.take(sample_rows(np.arange(len(held.scores)), most))


def _joined(test: HeldOut, validation: HeldOut) -> tuple[HeldOut, Array]:
    """Both, and how much each row counts towards the margins' length."""
    rows, others = len(test.scores), validation.examples.by_row
    arrays: dict[str, Any] = {
        name: np.concatenate([values, others[name]])
        for name, values in test.examples.by_row.items()
    }
    both = HeldOut(
        replace(test.examples, **arrays), np.concatenate([test.scores, validation.scores])
    )
    share = np.clip((_ENOUGH_ROWS - rows) / len(validation.scores), 0, 1)
    return both, np.where(np.arange(len(both.scores)) < rows, 1.0, share)
