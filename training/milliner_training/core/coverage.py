"""How often a regression's intervals hold the truth."""

import numpy as np
from msgspec import Struct

from milliner_models.spec.arrays import Array
from milliner_training.core.examples import Examples
from milliner_training.core.held_out import standard_error
from milliner_training.core.metrics import Estimate, as_fraction, students_t


class Coverage(Struct, frozen=True):
    """`thirds` is the coverage among the lowest, the middle and the highest predictions."""

    nominal: float
    coverage: Estimate
    thirds: list[float]
    mean_width: float

    def __str__(self) -> str:
        held, width = self.coverage, self.mean_width
        text = (
            f"The {self.nominal:.0%} intervals hold {held.value:.1%} of the true values "
            f"({held.low:.1%} to {held.high:.1%}), and are "
            f"{width:{',.0f' if width >= 1000 else '.4g'}} wide on average."
        )
        thirds = ", ".join(f"{share:.1%}" for share in self.thirds)
        return f"{text} By thirds, from the lowest predictions: {thirds}." if thirds else text


def coverage_of(
    intervals: Array, predictions: Array, examples: Examples, nominal: float
) -> Coverage:
    (low, high), weights = intervals.T, examples.weights
    is_held = (low <= examples.y) & (examples.y <= high)
    # Shuffled, since a file that is sorted by its target would put ties in that order.
    shuffled = np.random.default_rng(0).permutation(len(examples))
    thirds = np.array_split(shuffled[np.argsort(predictions[shuffled], kind="stable")], 3)
    shares = (
        float(np.average(is_held[rows], weights=None if weights is None else weights[rows]))
        for rows in thirds
    )
    share = float(np.average(is_held, weights=weights))
    margin = students_t(max(len(examples) - 1, 1)) * standard_error(is_held, examples)
    return Coverage(
        nominal,
        as_fraction(share, len(examples), Estimate(share, share - margin, share + margin)),
        list(shares) if len(examples) >= len(thirds) else [],
        float(np.average(high - low, weights=weights)),
    )
