"""Timing a learner on a few rows, to tell how many it can learn from before a deadline."""

import math
from dataclasses import replace
from typing import NamedTuple

from milliner_models.errors import InvalidInput
from milliner_models.jit import clock
from milliner_models.spec.arrays import Array
from milliner_models.spec.step import Step
from milliner_training.core.examples import Examples
from milliner_training.core.learner import Context, Learner
from milliner_training.core.model_size import publishing_seconds
from milliner_training.learners.ensembles.per_label import PerLabel

# A dated table's latest rows are held out, and matter most. So its first fit gets only this
# fraction of the time, and the rest is for fitting again.
FRACTION_BEFORE_REFIT = 0.4
# The least that gives a model, such as binning and one round, may take this fraction of the time.
_START_FRACTION = 1 / 6
# Or this much, where that is all there is to the fit.
_WHOLE_FIT_FRACTION = 0.5
_FIRST_ROWS, _FIRST_MEDIA = 250, 3
_ROWS_STEP = 4
# Pilots grow until one takes the first fraction of the time, or the second while most of a
# pilot's time is a fixed cost.
_PILOT_FRACTION, _DEAR_FRACTION = 0.01, 0.07
# A pilot's time is partly a fixed cost. No more than this fraction is taken to be.
_MOST_FIXED = 0.7
_FEWEST_ROWS_A_CLASS = 3
_TIMED_LABELS = 2
_PREDICTED_ROWS = 2000


class Pilot(NamedTuple):
    # For each second that a fit has.
    rows_a_second: float = math.inf
    fewest_rows: int = 0
    # These are the least model's, so they leave out trees to come.
    seconds_a_prediction: float = 0.0
    publishing_seconds: float = 0.0

    def affordable_rows(self, seconds: float) -> float:
        return max(self.rows_a_second * max(seconds, 1e-9), self.fewest_rows)


def run_pilot(learner: Learner, examples: Examples, rows: Array, context: Context) -> Pilot:
    """A learner that is already late does the least that gives a model, and that is timed."""
    seconds, repeats = context.seconds_left(), 1.0
    if _is_per_label(learner) and examples.outputs > _TIMED_LABELS:
        repeats = examples.outputs / _TIMED_LABELS
        examples = replace(examples, y=examples.y[:, :_TIMED_LABELS], outputs=_TIMED_LABELS)
    late = Context(context.seed, context.threads, deadline=clock.now())
    count, before = _FIRST_ROWS if examples.levels else _FIRST_MEDIA, None
    pilot = Pilot()
    while _ROWS_STEP * count <= len(rows):
        # Each pilot has other rows, since a backbone keeps the features of those it has seen.
        step = len(rows) // count
        some, others = (examples.take(rows[start::step][:count]) for start in (step // 2, step - 1))
        started = clock.now()
        try:
            fitted = learner.fit(some, replace(late, validation=some.take(slice(count // 8 + 1))))
        except InvalidInput:  # it refuses so few rows
            count *= _ROWS_STEP
            continue
        took = clock.now() - started
        # The first also loads what the learner needs, so it is relied on only if it was dear.
        if before is None and examples.levels and took >= _DEAR_FRACTION * seconds:
            before = took
        if before is not None:
            growing = max((took - before) / (1 - 1 / _ROWS_STEP), (1 - _MOST_FIXED) * took)
            is_whole = learner.caches_features or not fitted.is_cut_short
            fraction = (_WHOLE_FIT_FRACTION if is_whole else _START_FRACTION) / repeats
            pilot = Pilot(
                fraction * count / (min(growing, took) + 1e-9),
                max(count, _FEWEST_ROWS_A_CLASS * examples.outputs),
                repeats * _seconds_a_prediction(fitted.predictor, others.X, context.threads),
                repeats * publishing_seconds(fitted.predictor),
            )
            is_telling = (
                took >= (_PILOT_FRACTION if took > 2 * before else _DEAR_FRACTION) * seconds
            )
            if is_telling or took / count * len(rows) <= fraction * seconds:
                break
        count, before = count * _ROWS_STEP, took
    return pilot


def _seconds_a_prediction(predictor: Step, X: Array, threads: int) -> float:
    run, few = predictor.compile(threads), X[: min(len(X) // 2, _PREDICTED_ROWS)]
    run(X[-1:])  # which may have to load kernels
    started = clock.now()
    run(few)
    return (clock.now() - started) / len(few)


def _is_per_label(learner: Learner | None) -> bool:
    while learner is not None and not isinstance(learner, PerLabel):
        learner = getattr(learner, "learner", None)
    return learner is not None
