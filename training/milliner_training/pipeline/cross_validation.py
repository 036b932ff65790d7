"""Cross-validation on the training rows, which gives the validation cost."""

import math
import time
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from milliner_models.errors import InvalidInput
from milliner_models.spec.arrays import Array
from milliner_models.spec.step import Step
from milliner_models.system.cores import map_in_threads
from milliner_training.core.examples import Examples
from milliner_training.core.learner import Context, Learner
from milliner_training.core.metrics import cost, predict_examples
from milliner_training.core.sampling import SCORED_ROWS, sample, sample_rows
from milliner_training.core.splits import ENOUGH_HELD_ROWS, Split, folds
from milliner_training.learners.search.result import OutOfFold, SearchResult
from milliner_training.pipeline.metric_choices import wants_threshold
from milliner_training.pipeline.trained import Trained

FEWEST_ROWS = 20

_FOLDS = 5
_ENOUGH_HELD_GROUPS = 50
_SCORED_MEDIA = 1000
_LONGEST_MEDIA_FIT = 5.0


class FoldResult(NamedTuple):
    train_cost: float
    validation_cost: float
    # The predictions for the rows that were held out.
    scores: Array
    # One thread's time for the fit.
    seconds: float
    is_cut_short: bool = False


class CrossValidation(NamedTuple):
    # Of the training rows. There are none if those are too few, or if the fit was cut short.
    splits: list[Split]
    # The model on each split. Empty for a search, or where another fit would take too long.
    folds: list[FoldResult]
    # From those folds, or from the search's own.
    out_of_fold: OutOfFold | None
    # On the rows that were learned from: by the folds' models, or else by the scored fit.
    train_cost: float


def cross_validate(trained: Trained, context: Context) -> CrossValidation:
    """Ends by `context.deadline`, and uses only fits that got as far as the scored one."""
    splits = _splits(trained, context.seed)
    if isinstance(trained.fitted, SearchResult):
        out_of_fold = trained.fitted.out_of_fold
        return CrossValidation(splits, [], out_of_fold, out_of_fold.train_cost)
    results = _fit_folds(trained, splits, context)
    if not results:
        return CrossValidation(splits, [], None, _training_cost(trained, context.threads))
    rows = np.concatenate([held for _, held in splits])
    scores = np.concatenate([fold.scores for fold in results])
    train_cost = float(np.mean([fold.train_cost for fold in results]))
    return CrossValidation(splits, results, OutOfFold(rows, scores, train_cost), train_cost)


def fit_fold(
    trained: Trained, learner: Learner, split: Split, context: Context, most_rows: int | None = None
) -> FoldResult:
    """Fits any learner to one split of the training rows, or to a sample of that split."""
    learn_rows, held_rows = split
    if most_rows is not None and most_rows < len(learn_rows):
        learn_rows = sample_rows(learn_rows, most_rows)
        held_rows = sample_rows(held_rows, SCORED_ROWS)
    learn, held = trained.examples_at(learn_rows), trained.examples_at(held_rows)
    # Stopping early on many more rows than it learns from would cost more than the fit.
    stop_on = sample(held, max(len(learn), ENOUGH_HELD_ROWS))
    started = time.thread_time()
    fitted = learner.fit(learn, replace(context, validation=stop_on))
    seconds = (time.thread_time() - started) * context.threads
    scored = _score_fold(fitted.predictor, sample(learn, SCORED_ROWS), held, seconds)
    return scored._replace(is_cut_short=fitted.is_cut_short)


def _splits(trained: Trained, seed: int) -> list[Split]:
    """Only as many folds as it takes to hold enough rows out."""
    if trained.fold is not None:
        return [trained.fold]
    # Another fit would get further than one that was cut short, and describe a better model.
    if trained.is_cut_short or len(trained.train) < FEWEST_ROWS:
        return []
    try:
        latest_first = folds(trained.train, _FOLDS, seed)[::-1]
    except InvalidInput:  # one group, or one moment
        return []
    if wants_threshold(trained.train, trained.options):  # it takes many rows to place one well
        return latest_first
    if not (trained.table or trained.learner.caches_features):
        return latest_first[:1]
    return latest_first[: _folds_wanted(trained.train, latest_first[0][1])]


def _folds_wanted(train: Examples, held: Array) -> int:
    """Intervals need the errors of many groups, as each group's errors go together."""
    wanted = ENOUGH_HELD_ROWS / len(held)
    if train.task == "regression" and train.groups is not None:
        wanted = max(wanted, _ENOUGH_HELD_GROUPS / len(np.unique(train.groups[held])))
    return math.ceil(wanted)


def _fit_folds(trained: Trained, splits: list[Split], context: Context) -> list[FoldResult]:
    if not splits:
        return []
    if trained.fold is not None:  # the scored fit has left this fold out already
        learn, held = trained.fold
        seen = trained.examples_at(sample_rows(learn, SCORED_ROWS))
        seconds = trained.fit_seconds * context.threads
        return [_score_fold(trained.fitted.predictor, seen, trained.examples_at(held), seconds)]
    is_cheap = trained.table or trained.learner.caches_features
    longest = math.inf if is_cheap else _LONGEST_MEDIA_FIT
    waves = math.ceil(len(splits) / context.threads)
    if trained.fit_seconds > min(longest, context.seconds_left() / waves):
        return []
    # What the fit chose, such as its rounds or its leaves' size, need not be chosen again.
    learner = trained.fitted.refit_learner or trained.learner
    threads = max(1, context.threads // len(splits))
    each = Context(context.seed, threads, deadline=context.deadline)
    try:
        results = map_in_threads(
            lambda split: fit_fold(trained, learner, split, each), splits, context.threads
        )
    except InvalidInput:  # the learner refuses so few rows
        return []
    return [] if any(fold.is_cut_short for fold in results) else results


def _training_cost(trained: Trained, threads: int) -> float:
    seen = sample(trained.train, SCORED_ROWS if trained.table else _SCORED_MEDIA)
    return cost(predict_examples(trained.fitted.predictor, seen, threads), seen)


def _score_fold(predictor: Step, seen: Examples, held: Examples, seconds: float) -> FoldResult:
    scores = predict_examples(predictor, held)
    train_cost = cost(predict_examples(predictor, seen), seen)
    return FoldResult(train_cost, cost(scores, held), scores, seconds)
