"""How much text there is memory and time to learn from."""

import math
from collections.abc import Sequence

import numpy as np

from milliner_models.spec.arrays import Array
from milliner_training.core.examples import Examples
from milliner_training.core.learner import Context
from milliner_training.core.sampling import sample_to_learn
from milliner_training.learners.text.dual_solver import PROBLEMS

# N-grams take about 6 bytes a character while they are learned from.
_FEWEST_CHARACTERS, _MOST_CHARACTERS = 500_000, 120_000_000
# To hash one for a fit and a refit, and as much again to solve each batch of problems.
_SECONDS_A_CHARACTER = 2e-7
# Where another learner follows, each output has this many problems, and that learner half the time.
_CROSS_FITS = 5


def affordable_characters(examples: Examples, is_followed: bool, context: Context) -> float:
    outputs = examples.outputs if examples.outputs > 2 else 1
    batches = math.ceil(outputs * (_CROSS_FITS if is_followed else 1) / PROBLEMS)
    seconds = context.seconds_left() / (2 if is_followed else 1)
    affordable = seconds / _SECONDS_A_CHARACTER / (1 + batches / context.threads)
    return max(min(affordable, _MOST_CHARACTERS), _FEWEST_CHARACTERS)


def rows_within(examples: Examples, places: Sequence[int], characters: float) -> Array:
    """All the rows, or a sample whose texts at these places have about so many characters."""
    total = float(np.nansum(examples.values[:, list(places)], dtype=float))
    rows = np.arange(len(examples))
    return sample_to_learn(examples, rows, len(rows) * characters / max(total, 1))
