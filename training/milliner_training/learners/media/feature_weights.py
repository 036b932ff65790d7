"""Scaling the groups of a backbone's features against one another, before a head sees them."""

import numpy as np

from milliner_models.spec.arrays import Array
from milliner_models.steps.dense import Scale

# The choices for each later group's total variance, where the first group's is 1.
_RELATIVE_VARIANCES = (1.0, 0.0, 0.25, 4.0)
_RIDGE = 0.5
_MOST_ROWS = 800


def scale_feature_groups(
    features: Array, y: Array, widths: tuple[int, ...], equally: bool = False
) -> Scale:
    """Centres the features, and gives the later groups the variance that predicts `y` best.

    `y` is `[rows, outputs]`.
    """
    centre, every = features.mean(axis=0), len(y) // _MOST_ROWS + 1
    groups = np.split(features[::every] - centre, np.cumsum(widths)[:-1], axis=1)
    variances = [float(group.var(axis=0).sum()) or 1.0 for group in groups]
    first, *later = (
        group @ group.T / spread for group, spread in zip(groups, variances, strict=True)
    )

    def errors(variance: float) -> Array:
        gram = (first + variance * sum(later)) / (1 + variance * len(later))
        return np.asarray(np.square(left_out_misses(gram, y[::every])).sum(axis=1))

    def sure_gain(variance: float) -> float:
        """Over equal variances, less twice its standard error: few pictures favour any by luck."""
        gains = errors(1.0) - errors(variance)
        return float(gains.mean() - 2 * gains.std() / np.sqrt(len(gains)))

    best = 1.0 if equally or not later else max(_RELATIVE_VARIANCES, key=sure_gain)
    chosen = [1.0, *[best] * len(later)]
    factor = np.repeat(np.sqrt(np.divide(chosen, variances)), widths).astype(np.float32)
    return Scale(factor, -centre * factor)


def left_out_misses(gram: Array, y: Array) -> Array:
    """The leave-one-out errors of ridge regression, which have a closed form."""
    # The 1 gives it an intercept: without one, centred rows give away the row left out.
    inverse = np.linalg.inv(gram + 1 + _RIDGE * np.eye(len(y)))
    return np.asarray(inverse @ (y - y.mean(axis=0)) / inverse.diagonal()[:, None])
