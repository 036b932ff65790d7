"""Part of the examples, for work that does not need them all."""

import numpy as np

from milliner_models.spec.arrays import Array
from milliner_training.core.examples import Examples
from milliner_training.core.splits import Split, hold_out

# Enough rows to measure a cost on.
SCORED_ROWS = 3000


def sample(examples: Examples, most: int) -> Examples:
    if len(examples) <= most:
        return examples
    return examples.take(sample_rows(np.arange(len(examples)), most))


def sample_to_learn(examples: Examples, rows: Array, most: float) -> Array:
    """About `most` of these row numbers, in order, with every class that they have."""
    if len(rows) <= most:
        return rows
    kept = np.random.default_rng(0).random(len(rows)) < most / len(rows)
    if examples.task == "classification":
        last_of_class = np.full(examples.outputs, -1)
        last_of_class[examples.y[rows]] = np.arange(len(rows))
        kept[last_of_class[last_of_class >= 0]] = True
    return rows[kept]


def hold_out_at_most(examples: Examples, fraction: float, seed: int, most: int) -> Split:
    """A shorter period would be easier to predict, so by time the held rows are thinned instead."""
    if examples.times is None:
        return hold_out(examples, min(fraction, most / len(examples)), seed)
    learn, held = hold_out(examples, fraction, seed)
    return learn, sample_rows(held, most)


def sample_rows(rows: Array, most: int) -> Array:
    """Up to `most` of these row numbers, in order. A smaller sample is part of a larger one."""
    return rows[np.sort(np.random.default_rng(0).permutation(len(rows))[:most])]
