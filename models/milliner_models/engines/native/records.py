"""Arrays of records, whose fields a kernel reads by name."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from milliner_models.spec.arrays import Array


def records(dtype: np.dtype[Any], count: int, **fields: ArrayLike) -> Array:
    """An array of `count` records, given the values of each field."""
    array = np.zeros(count, dtype)
    for name, values in fields.items():
        array[name] = values
    return array
