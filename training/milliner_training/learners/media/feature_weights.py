"""How much a head should heed each part of a backbone's features."""

import numpy as np

from milliner_models.spec.arrays import Array
from milliner_models.steps.dense import Scale

# The variance of each later part, where the first part's is 1.
_SHARES = (0.0, 0.25, 1.0, 4.0)
_RIDGE = 0.5
_MOST_ROWS = 800


def weigh_parts(features: Array, y: Array, widths: tuple[int, ...]) -> Scale:
    """Centres the features, and gives the later parts the share that predicts `y` best."""
    centre, every = features.mean(axis=0), len(y) // _MOST_ROWS + 1
    parts = np.split(features[::every] - centre, np.cumsum(widths)[:-1], axis=1)
    variances = [float(part.var(axis=0).sum()) or 1.0 for part in parts]
    first, *later = (part @ part.T / spread for part, spread in zip(parts, variances, strict=True))
    wanted = (y[::every, None] == np.unique(y[::every])).astype(float)

    def error(share: float) -> float:
        """Ridge regression's, on each row when it is left out, which has a closed form."""
        likeness = (first + share * sum(later)) / (1 + share * len(later))
        # The 1 gives it an intercept: without one, centred rows give away the row left out.
        inverse = np.linalg.inv(likeness + 1 + _RIDGE * np.eye(len(wanted)))
        return float(np.mean((inverse @ wanted / inverse.diagonal()[:, None]) ** 2))

    shares = [1.0, *[min(_SHARES, key=error)] * len(later)] if later else [1.0]
    factor = np.repeat(np.sqrt(np.divide(shares, variances)), widths).astype(np.float32)
    return Scale(factor, -centre * factor)
