"""Tries other recipes as `train` would, on the same folds, where that is quick."""

import math
import threading
import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from milliner_models.errors import InvalidInput
from milliner_models.jit import clock
from milliner_models.spec.arrays import Array
from milliner_models.system.cores import map_in_threads
from milliner_training.core.learner import Context
from milliner_training.core.metrics import cost
from milliner_training.core.options import Options
from milliner_training.core.sampling import sample
from milliner_training.learners.features.blocks import count_terms
from milliner_training.pipeline.budget import Budget
from milliner_training.pipeline.cross_validation import CrossValidation, cross_validate
from milliner_training.pipeline.holdout_fit import fit_and_test
from milliner_training.pipeline.table_planning import table_learner
from milliner_training.pipeline.trained import Trained

# One core's time that trials may take: so long, and this fraction of the fit's time.
_SECONDS = 0.08
_FRACTION_OF_FIT = 0.2
# A trial is stopped this long past the plan.
_GRACE_SECONDS = 3.0
# A fit's usual time for each cell and output. Only these kinds have their kernels in every run.
_SECONDS_A_VALUE = {"boosting": 1.5e-7, "linear": 6e-8}
_LEAST_SQUARES_SECONDS_A_VALUE = 1.5e-8
# Smaller trees take more rounds, so a trial of the model's own kind outlasts its fit.
_LONGER_THAN_OWN = 1.6


def try_recipes(
    recipes: Sequence[Options], trained: Trained, validation: CrossValidation, context: Context
) -> list[float | None]:
    """Each one's validation cost: infinite if it is refused, None if there was no time for it."""
    own = validation.out_of_fold
    if trained.table is None or own is None or not validation.folds:
        return [None] * len(recipes)
    left = min(_SECONDS + _FRACTION_OF_FIT * trained.fit_seconds, context.seconds_left())
    each = Context(
        context.seed, deadline=clock.now() + min(left + _GRACE_SECONDS, context.seconds_left())
    )
    accounts = threading.Lock()

    def try_if_quick(recipe: Options) -> float | None:
        nonlocal left
        expected = _expected_seconds(recipe, trained, validation)
        with accounts:
            if expected > left or each.is_late():
                return None
            left -= expected
        # A thread's own time, so that a busy machine tries as many.
        started = time.thread_time()
        found = _validation_cost(recipe, trained, own.rows, each)
        with accounts:
            left += expected - (time.thread_time() - started)
        return found

    return map_in_threads(try_if_quick, recipes, context.threads)


def _expected_seconds(recipe: Options, trained: Trained, validation: CrossValidation) -> float:
    examples, numbers = trained.dataset.examples, trained.dataset.examples.levels.count(0)
    # A small table is fitted once to choose its rounds, and then once for each fold.
    fits = 1 if trained.fold else len(validation.folds) + 2
    is_own_kind = recipe.model == trained.options.model
    own = trained.fit_seconds if trained.fold else fits * min(f.seconds for f in validation.folds)
    if recipe.model not in _SECONDS_A_VALUE:
        return own if is_own_kind else math.inf
    is_least_squares = recipe.model == "linear" and examples.task == "regression"
    rate = _LEAST_SQUARES_SECONDS_A_VALUE if is_least_squares else _SECONDS_A_VALUE[recipe.model]
    columns = examples.values.shape[1] + count_terms(numbers, recipe.degree)
    outputs = examples.outputs if examples.task == "multilabel" or examples.outputs > 2 else 1
    has_text = examples.texts is not None
    usual = fits * len(validation.splits[0][0]) * (columns + has_text * outputs) * outputs * rate
    usual += has_text * own  # to learn the texts' scores again
    return max(usual, _LONGER_THAN_OWN * own) if is_own_kind else usual


def _validation_cost(
    recipe: Options, trained: Trained, rows: Array, context: Context
) -> float | None:
    """None unless it is validated in full, and on these rows as the model was."""
    # The test set has no say, so a large one need not be predicted.
    dataset = replace(trained.dataset, test=trained.dataset.test and sample(trained.test, 1))
    try:
        learner, budget = table_learner(recipe, dataset), Budget(None, context, is_search=False)
        tried = fit_and_test(dataset, learner, recipe, budget, None)
    except InvalidInput:
        return math.inf
    found = None if tried.is_cut_short else cross_validate(tried, context).out_of_fold
    if found is None or not np.array_equal(found.rows, rows):
        return None
    return cost(found.scores, tried.examples_at(rows))
