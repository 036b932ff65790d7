"""Cost against the number of training rows, and against λ or the model's size."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from milliner_models.errors import InvalidInput
from milliner_models.jit import clock
from milliner_models.system.cores import map_in_threads
from milliner_training.core.learner import Context, Learner
from milliner_training.core.wrappers import innermost
from milliner_training.learners.search.result import CurveModel, SearchResult
from milliner_training.pipeline.cross_validation import (
    FEWEST_ROWS,
    CrossValidation,
    FoldResult,
    fit_fold,
)
from milliner_training.pipeline.trained import Trained
from milliner_training.report.sweeps import sweep_of

# The time that the curves are planned to take: this fraction of the fit's, or at least so long.
_FRACTION_OF_FIT = 0.12
_SECONDS = 0.05
_MEDIA_SECONDS = 1.5
_MOST_SECONDS = 10.0
# Small fits take longer than their rows suggest. They are stopped this long past the plan.
_GRACE_SECONDS = 10.0
# The work of both curves on all the rows, in fits of one fold.
_FITS = 5
# A network takes as many steps on fewer pictures, so its curves are drawn only if nearly all the
# rows can be afforded.
_LEAST_FRACTION_OF_MEDIA = 0.75
_FEWEST_SWEPT_ROWS = 200
# Each of the learning curve's points has this many times the rows of the one before.
_ROWS_STEP = 3
_SMALLER_SIZES = 3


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


class _PlannedPoint(NamedTuple):
    x: float
    learner: Learner
    rows: int


def cost_curves(
    trained: Trained, validation: CrossValidation, context: Context
) -> tuple[Curve | None, Curve | None]:
    """The learning curve and the setting's curve, on as many rows as their time allows."""
    curve_model = _curve_model(trained, validation)
    seconds = min(_seconds(trained), context.seconds_left())
    if curve_model is None or seconds <= 0 or trained.is_cut_short:
        return None, None
    affordable = seconds * context.threads / (max(curve_model.seconds, 1e-3) * _FITS)
    if affordable < _LEAST_FRACTION_OF_MEDIA and trained.table is None:
        return None, None
    splits = validation.splits[: max(1, int(affordable))]
    all_rows = len(splits[0][0])
    rows = min(all_rows, max(int(all_rows * affordable), _FEWEST_SWEPT_ROWS))
    deadline = clock.now() + min(seconds + _GRACE_SECONDS, context.seconds_left())
    each = Context(context.seed, deadline=deadline)

    # A fit of many columns is slow on any number of rows, and may not stop when it is told to.
    fraction = min(max(rows, len(trained.dataset.examples.levels)) / all_rows, 1)
    longest = min(fraction * curve_model.seconds, _GRACE_SECONDS / 2)

    def measure(planned: _PlannedPoint) -> Point | None:
        nonlocal longest
        fits: list[FoldResult] = []
        try:
            for split in splits:
                if each.seconds_left() <= longest:
                    return None
                fits.append(fit_fold(trained, planned.learner, split, each, planned.rows))
                longest = max(longest, fits[-1].seconds)
        except InvalidInput:  # the learner refuses so few rows, or diverges at this setting
            return None
        # A fit that the deadline cut short is not the model that it claims to be.
        return None if any(fit.is_cut_short for fit in fits) else _point(planned.x, fits)

    known = [_point(all_rows, validation.folds[: len(splits)])] if validation.folds else []
    largest = min(2 * rows, all_rows // _ROWS_STEP) if known else rows
    sizes = [largest // _ROWS_STEP**step for step in range(_SMALLER_SIZES + (not known))][::-1]
    by_size = [
        _PlannedPoint(size, curve_model.learner, size) for size in sizes if size >= FEWEST_ROWS
    ]
    sweep = sweep_of(curve_model.learner)
    by_setting = [
        _PlannedPoint(x, learner, rows) for x, learner in (sweep.learners.items() if sweep else ())
    ]
    points = map_in_threads(measure, [*by_size, *by_setting], context.threads)
    learning = [point for point in points[: len(by_size)] if point] + known
    swept = [point for point in points[len(by_size) :] if point]
    name = curve_model.name
    return (
        Curve("rows", name, int(learning[-1].x), learning) if len(learning) > 1 else None,
        Curve(sweep.title, name, rows, swept) if sweep and len(swept) > 1 else None,
    )


def _curve_model(trained: Trained, validation: CrossValidation) -> CurveModel | None:
    if isinstance(trained.fitted, SearchResult):
        return trained.fitted.curve_model if validation.splits else None
    if not validation.folds:
        return None
    seconds = min(fold.seconds for fold in validation.folds)
    # Rounds and epochs must suit each size and setting. Other choices are not made again.
    stops_early = "n_iter_no_change" in innermost(trained.learner).__struct_fields__
    learner = trained.learner if stops_early else trained.fitted.refit_learner or trained.learner
    return CurveModel(trained.options.model, learner, seconds)


def _seconds(trained: Trained) -> float:
    if isinstance(trained.fitted, SearchResult):
        return trained.fitted.study_seconds
    least = _SECONDS if trained.table else _MEDIA_SECONDS
    return min(max(_FRACTION_OF_FIT * trained.fit_seconds, least), _MOST_SECONDS)


def _point(x: float, fits: Sequence[FoldResult]) -> Point:
    costs = [(fit.train_cost, fit.validation_cost) for fit in fits]
    return Point(x, *np.mean(costs, axis=0).tolist())
