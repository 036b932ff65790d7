"""A network's training data, which is converted to floats one batch at a time."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeAlias, cast

import numpy as np

from milliner_models.errors import InvalidInput
from milliner_models.spec.arrays import Array, Shape

# Gives a varied copy of the examples with these row numbers. Several threads may call it at once.
Augmenter: TypeAlias = Callable[[Array, np.random.Generator], Array]
# Some rows of a matrix.
Selection: TypeAlias = slice | Array

_VALUES_AT_ONCE = 1 << 17
# A smaller matrix is quicker to hold than to make again in every epoch.
_MOST_VALUES_HELD = 1 << 25
_LARGEST = np.finfo(np.float32).max


@dataclass(frozen=True)
class TrainingData:
    """`X` has any numeric dtype and may be on disk; `y` is as the loss's `targets` gives it."""

    X: Array
    y: Array
    weights: Array
    draw: Augmenter | None = None

    def __len__(self) -> int:
        return len(self.y)

    def split(self, fraction: float) -> tuple["TrainingData", "TrainingData"]:
        """Sets the last rows aside."""
        cut = len(self) - math.ceil(len(self) * fraction)
        if cut < 1:
            raise InvalidInput(f"Setting {fraction:.0%} aside leaves no examples to train on.")
        learn, held = (
            TrainingData(self.X[rows], self.y[rows], normalised_weights(self.weights[rows], 0))
            for rows in (slice(cut), slice(cut, None))
        )
        return learn, held

    def weighted(self, factors: Array) -> "TrainingData":
        return replace(self, weights=normalised_weights(self.weights * factors, len(self)))

    def augmented(self, augment: Augmenter) -> "TrainingData":
        """`augment` is given the examples themselves, not their row numbers."""
        return replace(self, draw=lambda rows, random: augment(self.X[rows], random))

    def batch(self, rows: Array, random: np.random.Generator) -> Array:
        if self.draw is None:
            return as_floats(self.X[rows])
        X, shape = as_floats(self.draw(rows, random)), (len(rows), *self.X.shape[1:])
        if X.shape != shape:
            raise InvalidInput(f"Augmenting a batch of shape {shape} gave one of {X.shape}.")
        return X


@dataclass(frozen=True)
class _ComputedMatrix:
    make: Callable[[Selection], Array]
    shape: Shape

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Selection) -> Array:
        return self.make(rows)


def computed_matrix(make: Callable[[Selection], Array], shape: Shape) -> Array:
    """A large one is never held. It has only what training uses: `shape`, `len` and its rows."""
    is_small = math.prod(shape) <= _MOST_VALUES_HELD
    return make(slice(None)) if is_small else cast(Array, _ComputedMatrix(make, shape))


def as_floats(X: Any) -> Array:
    floats = np.ascontiguousarray(X, np.float32)
    # numba would compile every kernel again for a read-only array.
    return floats if floats.flags.writeable else floats.copy()


def chunks(X: Array) -> list[slice]:
    """Runs of rows that are small enough to work on in the cache."""
    size = max(16, _VALUES_AT_ONCE // max(math.prod(X.shape[1:]), 1))
    return [slice(start, start + size) for start in range(0, len(X), size)]


def normalised_weights(weights: Array | None, count: int) -> Array:
    """Sample weights as float32 with a mean of 1."""
    if weights is None:
        return np.ones(count, np.float32)
    if not weights.any():
        raise InvalidInput(
            "The examples to learn from, or those set aside, all have a weight of 0."
        )
    return as_floats(weights / weights.mean())


def checked_numbers(given: Any, what: str, allow_gaps: bool = False) -> Array:
    """A caller's values as an array, not copied if they are one, that holds only numbers."""
    try:
        array = np.asarray(given)
        array = array if array.dtype.kind in "biuf" else array.astype(float)
    except (ValueError, TypeError) as error:
        raise InvalidInput(f"{what} must be an array of numbers: {error}.") from error
    if not array.ndim or not array.size:
        raise InvalidInput(f"{what} must hold at least one example; its shape is {array.shape}.")
    for rows in chunks(array) if array.dtype.kind == "f" else ():
        if array[rows].min() >= -_LARGEST and array[rows].max() <= _LARGEST:
            continue
        bad = np.abs(array[rows]) > _LARGEST if allow_gaps else ~(np.abs(array[rows]) <= _LARGEST)
        if bad.any():
            row = rows.start + int(np.argwhere(bad)[0, 0])
            raise InvalidInput(f"Row {row} of {what} has a missing or infinite value.", row=row)
    return array
