"""What the tree learners' settings have in common, and the rows as the grower takes them."""

from typing import Annotated, Literal, TypeAlias

import numpy as np
from msgspec import Meta

from milliner_models.errors import InvalidInput, TooLarge
from milliner_models.spec.arrays import Array
from milliner_training.core.examples import Examples
from milliner_training.learners.trees.binning import LAST_BIN

MOST_ROWS = 1 << 28
MOST_TREES = 100_000
# Fewer rows than this cannot say which setting is best.
ROWS_TO_CHOOSE = 100
# With less of a table, moving rows between cores costs more than another thread saves.
CELLS_FOR_A_THREAD = 250_000

Count: TypeAlias = Annotated[int, Meta(ge=1, le=MOST_ROWS)]
AtLeastTwo: TypeAlias = Annotated[int, Meta(ge=2, le=MOST_ROWS)]
TreeCount: TypeAlias = Annotated[int, Meta(ge=1, le=MOST_TREES)]
Fraction: TypeAlias = Annotated[float, Meta(gt=0, le=1)]
UpToHalf: TypeAlias = Annotated[float, Meta(ge=0, le=0.5)]
Rate: TypeAlias = Annotated[float, Meta(gt=0, le=10)]
Penalty: TypeAlias = Annotated[float, Meta(ge=0, le=1e30)]
BinCount: TypeAlias = Annotated[int, Meta(ge=2, le=LAST_BIN)]
ClassWeight: TypeAlias = Literal["balanced"] | None

# Whole weights with a larger sum would leave too few bits for each row.
_MOST_REPEATS = 1 << 22


def table_of(examples: Examples) -> Array:
    X = examples.X
    if X.ndim != 2 or examples.task == "multilabel":
        raise InvalidInput("A tree model learns one target from the columns of a table.")
    if not X.size:
        raise InvalidInput("A tree model needs at least one row and one column.")
    if len(X) > MOST_ROWS:
        raise TooLarge(f"A tree model takes at most {MOST_ROWS:,} rows; there are {len(X):,}.")
    return np.require(X, np.float32, "C")


def row_weights(examples: Examples, class_weight: ClassWeight) -> Array:
    """float32. Whole weights count as that many rows; any others are scaled to a mean of 1."""
    weights = examples.weights
    if weights is None and class_weight is None:
        return np.ones(len(examples), np.float32)
    weights = np.ones(len(examples)) if weights is None else weights.astype(np.float64)
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.max() > 0):
        raise InvalidInput("Weights must be finite, not negative, and not all zero.")
    total = weights.sum()
    if total > _MOST_REPEATS or (weights % 1).any():
        total = np.count_nonzero(weights)
    if class_weight:
        if examples.task != "classification":
            raise InvalidInput("class_weight is a setting for classification.")
        weights = weights / np.where(weights, np.bincount(examples.y, weights)[examples.y], 1)
    weights = weights / weights.max()
    return np.asarray(weights * (total / weights.sum()), np.float32)


def can_hold_out(examples: Examples) -> bool:
    rows = len(examples) if examples.weights is None else np.count_nonzero(examples.weights)
    apart = [column for column in (examples.groups, examples.times) if column is not None]
    return int(rows) >= ROWS_TO_CHOOSE and all((column != column[0]).any() for column in apart)
