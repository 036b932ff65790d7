"""Part of the examples, for work that does not need them all."""

import numpy as np

from milliner_models.spec.arrays import Array
from milliner_training.core.examples import Examples

# Enough rows to measure a cost on.
SCORED_ROWS = 3000


def sample(examples: Examples, most: int) -> Examples:
    if len(examples) <= most:
        return examples
    return examples.take(sample_rows(np.arange(len(examples)), most))


def sample_rows(rows: Array, most: int) -> Array:
    """Up to `most` of these row numbers, in order. A smaller sample is part of a larger one."""
    return rows[np.sort(np.random.default_rng(0).permutation(len(rows))[:most])]
