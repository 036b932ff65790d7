"""The test of how far an input's features are from those of the examples."""

from typing import NamedTuple

import numpy as np

from milliner_models.spec.arrays import Array
from milliner_models.steps.familiarity import Distance
from milliner_training.learners.familiarity.clusters import FEWEST_HOLDERS, fit_distance
from milliner_training.learners.familiarity.limits import Bounds, bounds_for
from milliner_training.learners.familiarity.sample import Sample

# However alike the examples are, an input may differ by this much: between vectors of unit length,
# and as a multiple of the usual distance.
LEAST_UNIT_LIMIT, _LEAST_RATIO = 0.05, 1.2


class DistanceTest(NamedTuple):
    step: Distance
    bounds: Bounds


def distance_test(
    sample: Sample, features: Array, rate: float, least: float, unit_parts: tuple[int, ...] = ()
) -> DistanceTest | None:
    """None if the examples are too few for a mean to hide any of them."""
    sample, features = sample.without_copies(features)
    holders = sample.holders
    if holders.max(initial=0) + 1 < FEWEST_HOLDERS:
        return None

    def measure(learn: Array, held: Array) -> Array:
        return fit_distance(features[learn], holders[learn], unit_parts).compile(1)(features[held])

    # Squares are skewed, unless the vectors' length bounds them.
    power = 1 if unit_parts else 4
    usual, limit = bounds_for(np.maximum(sample.held_out(measure), 0) ** (1 / power), rate)
    bounds = Bounds(usual**power, limit**power).at_least(max(least, _LEAST_RATIO * usual**power))
    return DistanceTest(fit_distance(features, holders, unit_parts), bounds)
