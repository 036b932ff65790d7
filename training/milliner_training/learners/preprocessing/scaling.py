"""Scaling the inputs that are not tables."""

import numpy as np

from milliner_models.spec.arrays import Array
from milliner_models.steps.dense import Scale
from milliner_training.nn.training_data import as_floats


def standard_scale(X: Array) -> Scale:
    """Gives pictures or feature maps a mean of 0 and a variance of 1, judging by a sample."""
    sample = as_floats(X[:: 1 + X.size // 4_000_000])
    factor = 1 / (sample.std(dtype=float) or 1.0)
    return Scale(np.array([factor]), np.array([-sample.mean(dtype=float) * factor]))
