"""The step that averages a blend's members."""

import math
from collections.abc import Sequence

import numpy as np

from milliner_models.spec.step import Step
from milliner_models.steps.combine import Average, Chain, Concat
from milliner_models.steps.dense import Dense
from milliner_models.steps.features import Clip, Select
from milliner_models.steps.median import WeightedMedian

# A median's weights are whole, and sum to about this.
_VOTES = 10_000


def averaged(weighted: Sequence[tuple[Step, float]], reach: float = math.inf) -> Step:
    """The weighted mean, in which no member counts as further than `reach` from the median.

    On a row unlike any in training, a linear model or a network can run far beyond the others.
    """
    steps, weights = map(list, zip(*weighted, strict=True))
    count, shares = len(steps), np.divide(weights, sum(weights))
    if count == 1:
        return weighted[0][0]
    if reach == math.inf:
        return Average(steps, weights)
    median = WeightedMedian(np.ceil(shares * _VOTES).astype(np.int32))
    # The median comes last, and stays as it is while the others become their distances from it.
    distances = np.eye(count + 1, dtype=np.float32)
    distances[count, :count] = -1
    reaches = np.append(np.full(count, reach), np.finfo(np.float64).max)
    return Chain(
        [
            Concat(steps),
            Concat([Select(np.arange(count, dtype=np.int32)), median]),
            Dense(distances, np.zeros(count + 1, np.float32)),
            Clip(-reaches, reaches),
            Dense(np.append(shares, 1).astype(np.float32)[:, None], np.zeros(1, np.float32)),
        ]
    )
