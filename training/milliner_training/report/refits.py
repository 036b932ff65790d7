"""Fits of parts of the training rows: the validation cost, the curves and a stand-in baseline."""

import math
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np
from msgspec import Struct

from milliner_models.arrays import Array
from milliner_models.errors import InvalidInput
from milliner_training.features import with_features
from milliner_training.learning import Context, Learner
from milliner_training.report.facts import Trained
from milliner_training.report.knobs import knob_of
from milliner_training.sampling import sample
from milliner_training.scoring import cost, scores_of
from milliner_training.scout import boosted
from milliner_training.search.outcome import Probe, Searched, Validation
from milliner_training.splits import Split, folds

T = TypeVar("T")
R = TypeVar("R")

_FOLDS = 5
_ENOUGH_HELD_ROWS = 1000
_SCORED_ROWS = 5000
_FEWEST_ROWS = 20
_STAND_IN_ROWS = 20_000
_STAND_IN = {"learning_rate": 0.15, "n_estimators": 200, "n_iter_no_change": 10}

_LONGEST_MEDIA_FIT = 5.0
_CURVE_SECONDS = 1.5
_CURVE_SHARE_OF_FIT = 0.3
_CURVE_SHARES = (1 / 16, 1 / 8, 1 / 4, 1 / 2, 1.0)
# The work of both curves, in fits of one fold.
_CURVE_FITS = 10
# A network takes as many steps on fewer pictures, so its curves cannot be made much cheaper.
_FEWEST_MEDIA_CURVES = 0.5


class Point(Struct, frozen=True):
    x: float
    train: float
    validation: float


class Curve(Struct, frozen=True):
    """Costs against `setting`, measured on `model` with up to `rows` training rows."""

    setting: str
    model: str
    rows: int
    points: list[Point]


class _Measured(NamedTuple):
    train: float
    validation: float
    scores: Array
    seconds: float


@dataclass(frozen=True)
class Refits:
    trained: Trained
    context: Context

    @cached_property
    def validation(self) -> Validation | None:
        """None where another fit would cost too much, or the rows are too few to divide."""
        if isinstance(self.trained.fitted, Searched):
            return self.trained.fitted.validation
        if not self._own_folds:
            return None
        rows = np.concatenate([held for _, held in self._splits])
        scores = np.concatenate([fold.scores for fold in self._own_folds])
        return Validation(rows, scores, float(np.mean([fold.train for fold in self._own_folds])))

    def stand_in_cost(self) -> float | None:
        """The validation cost of a flexible model, where no search has tried one."""
        if self.trained.table is None or not self._own_folds:
            return None
        learner = with_features(boosted(self.trained.train.task, **_STAND_IN), self.trained.table)
        fits = self._each(lambda split: self._fit(learner, split, _STAND_IN_ROWS), self._splits)
        return float(np.mean([fit.validation for fit in fits]))

    def curves(self) -> tuple[Curve | None, Curve | None]:
        """Cost against training rows, and against λ or size, on as many rows as time allows."""
        probe, seconds = self._probe, min(self._curve_seconds, self._seconds_left())
        if probe is None or seconds <= 0:
            return None, None
        deadline, knob = time.monotonic() + seconds, knob_of(probe.learner)
        affordable = seconds * self.context.threads / (probe.seconds * _CURVE_FITS)
        if affordable < _FEWEST_MEDIA_CURVES and self.trained.table is None:
            return None, None
        splits = self._splits if affordable >= len(self._splits) else self._splits[:1]
        whole = len(splits[0][0])
        rows = min(whole, max(int(whole * affordable), 10 * _FEWEST_ROWS))

        def measure(task: tuple[float, Learner, int]) -> Point | None:
            x, learner, size = task
            fits = []
            try:
                for split in splits:
                    if time.monotonic() < deadline:
                        fits.append(self._fit(learner, split, size, deadline))
            except InvalidInput:  # the learner refuses so few rows, or diverges at this setting
                return None
            # A fit that the deadline cut short is not the model that it claims to be.
            return _point(x, fits) if time.monotonic() < deadline else None

        most = whole if self._own_folds and 2 * rows >= whole else rows
        sizes = [size for share in _CURVE_SHARES if (size := int(most * share)) >= _FEWEST_ROWS]
        known = [_point(whole, self._own_folds[: len(splits)])] if self._own_folds else []
        by_size = [(size, probe.learner, size) for size in sizes if size < whole or not known]
        by_setting = [(x, learner, rows) for x, learner in (knob.learners.items() if knob else ())]
        points = self._each(measure, [*by_size, *by_setting])
        learning = [point for point in points[: len(by_size)] if point] + known
        sweep = [point for point in points[len(by_size) :] if point]
        return (
            Curve("rows", probe.name, int(learning[-1].x), learning) if len(learning) > 1 else None,
            Curve(knob.title, probe.name, rows, sweep) if knob and len(sweep) > 1 else None,
        )

    @cached_property
    def _splits(self) -> list[Split]:
        train = self.trained.train
        if len(train) < _FEWEST_ROWS:
            return []
        try:
            splits = folds(train, _FOLDS, self.context.seed)[::-1]  # by time, the latest first
        except InvalidInput:  # one group, or one moment
            return []
        wanted = math.ceil(_ENOUGH_HELD_ROWS / len(splits[0][1])) if self.trained.table else 1
        return splits[:wanted]

    @cached_property
    def _own_folds(self) -> list[_Measured]:
        trained = self.trained
        longest = min(math.inf if trained.table else _LONGEST_MEDIA_FIT, self._seconds_left())
        if isinstance(trained.fitted, Searched) or trained.fit_seconds > longest:
            return []
        threads = max(1, self.context.threads // max(1, len(self._splits)))
        try:
            return self._each(
                lambda split: self._fit(trained.learner, split, len(split[0]), threads=threads),
                self._splits,
            )
        except InvalidInput:
            return []

    @property
    def _probe(self) -> Probe | None:
        if isinstance(self.trained.fitted, Searched):
            return self.trained.fitted.probe if self._splits else None
        if not self._own_folds:
            return None
        seconds = min(fold.seconds for fold in self._own_folds)
        return Probe(self.trained.options.model, self.trained.learner, seconds)

    @property
    def _curve_seconds(self) -> float:
        if isinstance(self.trained.fitted, Searched):
            return self.trained.fitted.study_seconds
        return max(_CURVE_SECONDS, _CURVE_SHARE_OF_FIT * self.trained.fit_seconds)

    def _seconds_left(self) -> float:
        return (self.context.deadline or math.inf) - time.monotonic()

    def _each(self, work: Callable[[T], R], tasks: Sequence[T]) -> list[R]:
        with ThreadPoolExecutor(self.context.threads) as pool:
            return list(pool.map(work, tasks))

    def _fit(
        self,
        learner: Learner,
        split: Split,
        rows: int,
        deadline: float | None = None,
        threads: int = 1,
    ) -> _Measured:
        learn, held = (self.trained.train.take(part) for part in split)
        if rows < len(learn):
            learn, held = sample(learn, rows), sample(held, _SCORED_ROWS)
        started = time.monotonic()
        context = replace(self.context, threads=threads, validation=held, deadline=deadline)
        predictor = learner.fit(learn, context).predictor
        seen = sample(learn, _SCORED_ROWS)
        train = cost(scores_of(predictor, seen.X, threads), seen)
        scores = scores_of(predictor, held.X, threads)
        return _Measured(train, cost(scores, held), scores, (time.monotonic() - started) * threads)


def training_cost(trained: Trained, threads: int) -> float:
    seen = sample(trained.train, _SCORED_ROWS if trained.table else _ENOUGH_HELD_ROWS)
    return cost(scores_of(trained.fitted.predictor, seen.X, threads), seen)


def _point(x: float, fits: Sequence[_Measured]) -> Point:
    train, validation = np.mean([fit[:2] for fit in fits], axis=0).tolist()
    return Point(x, train, validation)
