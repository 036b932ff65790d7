"""Fits of parts of the training rows: the validation cost, and a stand-in for the baseline."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from milliner_models.errors import InvalidInput
from milliner_models.spec.arrays import Array
from milliner_models.spec.step import Step
from milliner_models.system.cores import map_in_threads
from milliner_training.core.examples import Examples
from milliner_training.core.learner import Context, Learner
from milliner_training.core.metrics import cost, in_pieces, scores_of
from milliner_training.core.sampling import sample, some_of
from milliner_training.core.splits import ENOUGH_HELD_ROWS, Split, folds
from milliner_training.learners.ensembles.reference_model import boosted
from milliner_training.learners.features import with_features
from milliner_training.learners.search.outcome import Searched, Validation
from milliner_training.report.facts import Trained

T = TypeVar("T")
R = TypeVar("R")

FEWEST_ROWS = 20

_FOLDS = 5
_SCORED_ROWS = 3000
_SCORED_MEDIA = 1000
_LONGEST_MEDIA_FIT = 5.0
_STAND_IN = {
    "learning_rate": 0.25,
    "n_estimators": 100,
    "n_iter_no_change": 5,
    "max_depth": 4,
    "max_bins": 63,
}
# It learns from no more rows than hold this many values, for all of its trees in a round.
_STAND_IN_VALUES = 250_000
_FEWEST_STAND_IN_ROWS = 1000


class Measured(NamedTuple):
    train: float
    validation: float
    # For the rows that were held out.
    scores: Array
    # One thread's time for the fit.
    seconds: float


@dataclass(frozen=True)
class Refits:
    trained: Trained
    context: Context

    @cached_property
    def splits(self) -> list[Split]:
        """Of the training rows. A small table takes several to hold enough rows out."""
        trained = self.trained
        if trained.fold is not None:
            return [trained.fold]
        if len(trained.train) < FEWEST_ROWS:
            return []
        try:
            latest_first = folds(trained.train, _FOLDS, self.context.seed)[::-1]
        except InvalidInput:  # one group, or one moment
            return []
        wanted = math.ceil(ENOUGH_HELD_ROWS / len(latest_first[0][1])) if trained.table else 1
        return latest_first[:wanted]

    @cached_property
    def own_folds(self) -> list[Measured]:
        """The model on each split. None for a search, or where another fit costs too much."""
        trained, threads = self.trained, self.context.threads
        if trained.fold is not None:
            learn, held = trained.fold
            seen = trained.examples_at(some_of(learn, _SCORED_ROWS))
            seconds = trained.fit_seconds * threads
            return [_measure(trained.fitted.predictor, seen, trained.examples_at(held), seconds)]
        # A backbone remembers its pictures' features, so only its first fit is slow.
        is_cheap = trained.table or hasattr(trained.learner, "backbone")
        longest = min(math.inf if is_cheap else _LONGEST_MEDIA_FIT, self.seconds_left())
        if isinstance(trained.fitted, Searched) or trained.fit_seconds > longest:
            return []
        # What the fit chose, such as its rounds or its leaves' size, need not be chosen again.
        learner = trained.fitted.settled or trained.learner
        threads = max(1, threads // max(1, len(self.splits)))
        try:
            return self.each(lambda split: self.fit(learner, split, threads=threads), self.splits)
        except InvalidInput:
            return []

    @cached_property
    def validation(self) -> Validation | None:
        if isinstance(self.trained.fitted, Searched):
            return self.trained.fitted.validation
        if not self.own_folds:
            return None
        rows = np.concatenate([held for _, held in self.splits])
        scores = np.concatenate([fold.scores for fold in self.own_folds])
        return Validation(rows, scores, float(np.mean([fold.train for fold in self.own_folds])))

    def stand_in_cost(self) -> float | None:
        """The validation cost of a flexible model, unless this one is such a model or a search."""
        options, table, examples = self.trained.options, self.trained.table, self.trained.test
        is_held_back = options.settings or options.select or options.budget
        if (
            table is None
            or not self.own_folds
            or (options.model == "boosting" and not is_held_back)
        ):
            return None
        trees = examples.outputs if examples.outputs > 2 else 1
        rows = max(_STAND_IN_VALUES // (len(table.columns) * trees), _FEWEST_STAND_IN_ROWS)
        learner = with_features(boosted(examples.task, **_STAND_IN), table)
        fits = self.each(lambda split: self.fit(learner, split, rows), self.splits)
        return float(np.mean([fit.validation for fit in fits]))

    def fit(
        self,
        learner: Learner,
        split: Split,
        most_rows: int | None = None,
        deadline: float | None = None,
        threads: int = 1,
    ) -> Measured:
        learn_rows, held_rows = split
        if most_rows is not None and most_rows < len(learn_rows):
            learn_rows, held_rows = some_of(learn_rows, most_rows), some_of(held_rows, _SCORED_ROWS)
        learn, held = self.trained.examples_at(learn_rows), self.trained.examples_at(held_rows)
        # Stopping early on many more rows than it learns from would cost more than the fit.
        stop_on = sample(held, max(len(learn), ENOUGH_HELD_ROWS))
        context = replace(self.context, threads=threads, validation=stop_on, deadline=deadline)
        started = time.thread_time()
        predictor = learner.fit(learn, context).predictor
        seconds = (time.thread_time() - started) * threads
        return _measure(predictor, sample(learn, _SCORED_ROWS), held, seconds)

    def each(self, work: Callable[[T], R], tasks: Sequence[T]) -> list[R]:
        return map_in_threads(work, tasks, self.context.threads)

    def seconds_left(self) -> float:
        return (self.context.deadline or math.inf) - time.monotonic()


def training_cost(trained: Trained, threads: int) -> float:
    seen = sample(trained.train, _SCORED_ROWS if trained.table else _SCORED_MEDIA)
    return cost(scores_of(trained.fitted.predictor, seen.X, threads), seen)


def _measure(predictor: Step, seen: Examples, held: Examples, seconds: float) -> Measured:
    run = predictor.compile(1)
    scores = in_pieces(run, held.X)
    return Measured(cost(in_pieces(run, seen.X), seen), cost(scores, held), scores, seconds)
