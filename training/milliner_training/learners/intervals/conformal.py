"""Split conformal intervals, scaled by the prediction and by a model of the spread."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from milliner_models.spec.arrays import Array
from milliner_models.steps.interval import SPREAD_LIMITS, Interval
from milliner_training.core.examples import Examples
from milliner_training.core.held_out import HeldOut
from milliner_training.core.learner import Context
from milliner_training.learners.intervals.margins import Bins, fit_margins
from milliner_training.learners.intervals.spread import Term, fit_spread

# A target piles up at an end of its scale if this share of the rows has that very value, and
# they are so many rows or subjects.
_PILED_SHARE, _PILED_HOLDERS = 0.01, 10
# The square root of an error's size, over the usual one, counts as at most this.
_LARGEST_TARGET = 3.0


class IntervalLearner(NamedTuple):
    # What the target cannot pass.
    bounds: tuple[float, float]
    # They read what the predictor's first `after` steps give, which is the `X` of the held rows.
    terms: Sequence[Term] = ()
    after: int = 0

    def fit(self, held: HeldOut, context: Context, trust: Array | None = None) -> Interval:
        """`trust` says how much each row counts towards the length of the margins."""
        examples, predictions = held.examples, held.scores[:, 0].astype(np.float64)
        bins = Bins.of(predictions, examples)
        sizes = np.abs(examples.y - predictions) / bins.sizes_at(predictions)
        targets = replace(examples, y=np.minimum(np.sqrt(sizes), _LARGEST_TARGET))
        spread, ones = fit_spread(targets, self.terms, context), np.ones(len(examples))
        factors = np.clip(spread.values, *SPREAD_LIMITS) ** 2 if spread else ones
        knots, margins = fit_margins(
            predictions, examples, bins, factors, self.bounds, ones if trust is None else trust
        )
        least, greatest = (bound if math.isfinite(bound) else None for bound in self.bounds)
        if spread is None:
            return Interval(knots, margins, least, greatest)
        return Interval(knots, margins, least, greatest, spread.step, self.after)


def bounds_of(examples: Examples) -> tuple[float, float]:
    """Zero for a target that was never below it, or an end at which many rows pile up.

    Such an end is that of a rating or of a cap, and is no one row's value.
    """
    y, subjects = examples.y, examples.subjects

    def is_piled(end: float) -> bool:
        rows = np.flatnonzero(y == end)
        holders = len(rows if subjects is None else np.unique(subjects[rows]))
        # In time, a level may pass what it has never reached.
        is_many = holders >= _PILED_HOLDERS and len(rows) >= _PILED_SHARE * len(y)
        return is_many and examples.times is None

    least, greatest = float(y.min()), float(y.max())
    return (
        least if is_piled(least) else 0.0 if least >= 0 else -math.inf,
        greatest if is_piled(greatest) else math.inf,
    )
