"""Losses. Cross-entropies are always computed from logits, so they stay finite."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, TypeAlias

import numpy as np

from milliner_models.errors import InvalidInput
from milliner_models.jit.compiling import routine
from milliner_models.jit.kernel import lean_kernel
from milliner_models.jit.pointers import pointer
from milliner_models.jit.vectors import (
    LANES,
    double_zeros,
    exp,
    greatest_of,
    load,
    on_stack,
    repeat,
    store,
    sum_of,
    where_less,
    zeros,
)
from milliner_models.spec.arrays import Array
from milliner_training.core.regression_losses import poisson_deviance
from milliner_training.nn.checks import positive_int
from milliner_training.nn.training_data import as_floats, checked_numbers

# A measure of logits against targets.
Metric: TypeAlias = Callable[[Array, Array], float]

# Smaller odds change nothing, and would become denormal numbers, which are slow.
_LEAST_LOG_ODDS = -40.0
_ROWS_AT_ONCE = 32

_WIDEST_LOG = 20


class Loss:
    # The activation that the loss includes, which is therefore left out of the network's pass.
    link: ClassVar[str | None] = None

    def targets(self, y: Array, outputs: int) -> Array:
        """A caller's targets, checked and in the form that `measure` takes."""
        y = y[:, None] if y.ndim == 1 else y
        if y.shape[1:] != (outputs,):
            raise InvalidInput(f"The network has {outputs} outputs, but y has the shape {y.shape}.")
        return as_floats(y)

    def value_and_gradient(
        self, Z: Array, y: Array, weights: Array, scale: float
    ) -> tuple[float, Array]:
        """The weighted sum of the rows' losses, and `scale` times its gradient."""
        dZ = np.empty_like(Z)
        return self.fill(Z, y, weights, scale, dZ), dZ

    def fill(self, Z: Array, y: Array, weights: Array, scale: float, dZ: Array) -> float:
        raise NotImplementedError

    def classes(self, y: Array, outputs: int) -> tuple[Array, int]:
        """The class of each of these targets, and how many classes there are."""
        raise InvalidInput("class_weight needs a cross-entropy loss and one class an example.")

    def metrics(self) -> dict[str, Metric]:
        raise NotImplementedError


@dataclass(frozen=True)
class MeanSquaredError(Loss):
    def fill(self, Z: Array, y: Array, weights: Array, scale: float, dZ: Array) -> float:
        return _squared(Z, y, weights, scale, dZ)

    def metrics(self) -> dict[str, Metric]:
        return {
            "mae": lambda Z, y: np.abs(Z - y).mean(),
            "mse": lambda Z, y: np.square(Z - y).mean(),
        }


@dataclass(frozen=True)
class Quantile(Loss):
    """Twice the pinball loss, so that at the median it is the absolute error."""

    level: float = 0.5

    def fill(self, Z: Array, y: Array, weights: Array, scale: float, dZ: Array) -> float:
        errors = Z - y
        slopes = (np.sign(errors) + (1 - 2 * self.level)) * (weights[:, None] / Z.shape[1])
        dZ[...] = slopes * scale
        return float((errors * slopes).sum(dtype=np.float64))


@dataclass(frozen=True)
class Poisson(Loss):
    """The deviance of the means `exp(Z)`."""

    def fill(self, Z: Array, y: Array, weights: Array, scale: float, dZ: Array) -> float:
        means, each = np.exp(Z.clip(-_WIDEST_LOG, _WIDEST_LOG)), weights[:, None] / Z.shape[1]
        dZ[...] = 2 * scale * (means - y) * each
        return float((poisson_deviance(means, y) * each).sum(dtype=np.float64))


@dataclass(frozen=True)
class _CrossEntropy(Loss):
    # Accepted so that Keras code runs. The last layer's activation already tells.
    from_logits: bool = True


class BinaryCrossentropy(_CrossEntropy):
    link = "sigmoid"

    def targets(self, y: Array, outputs: int) -> Array:
        if y.min() < 0 or y.max() > 1:
            raise InvalidInput(f"y must lie between 0 and 1, not from {y.min()} to {y.max()}.")
        return super().targets(y, outputs)

    def fill(self, Z: Array, y: Array, weights: Array, scale: float, dZ: Array) -> float:
        return _binary(Z, y, weights, scale, dZ)

    def classes(self, y: Array, outputs: int) -> tuple[Array, int]:
        return super().classes(y, outputs) if outputs > 1 else (np.rint(y[:, 0]).astype(int), 2)

    def metrics(self) -> dict[str, Metric]:
        return {"accuracy": lambda Z, y: np.mean((Z > 0) == (y > 0.5))}


class SparseCategoricalCrossentropy(_CrossEntropy):
    link = "softmax"

    def targets(self, y: Array, outputs: int) -> Array:
        if y.size != len(y):
            raise InvalidInput(
                f"y must hold one class number a row, not the shape {y.shape}. "
                "For one-hot rows, use the loss 'categorical_crossentropy'."
            )
        if not (known := np.isin(y, range(outputs))).all():
            raise InvalidInput(
                f"There are {outputs} outputs, so y must hold class numbers from 0 to "
                f"{outputs - 1}, not {y[~known][0]}."
            )
        return y.ravel().astype(np.int32)

    def fill(self, Z: Array, y: Array, weights: Array, scale: float, dZ: Array) -> float:
        return _categorical(Z, y, weights, scale, dZ)

    def classes(self, y: Array, outputs: int) -> tuple[Array, int]:
        return _class_numbers(y), outputs

    def metrics(self) -> dict[str, Metric]:
        return {"accuracy": lambda Z, y: np.mean(Z.argmax(axis=1) == _class_numbers(y))}


class CategoricalCrossentropy(SparseCategoricalCrossentropy):
    """Takes a row of probabilities for each example. One-hot rows are kept as class numbers."""

    def targets(self, y: Array, outputs: int) -> Array:
        if y.shape[1:] != (outputs,):
            raise InvalidInput(
                f"The network has {outputs} outputs, but y has the shape {y.shape}. "
                "For class numbers, use the loss 'sparse_categorical_crossentropy'."
            )
        y = as_floats(y)
        sums = y.sum(axis=1)
        if len(invalid := np.flatnonzero((np.abs(sums - 1) > 0.01) | (y < 0).any(axis=1))):
            row = int(invalid[0])
            raise InvalidInput(f"Row {row} of y must be probabilities that sum to 1.", row=row)
        return _class_numbers(y) if np.count_nonzero(y) == len(y) else y / sums[:, None]

    def fill(self, Z: Array, y: Array, weights: Array, scale: float, dZ: Array) -> float:
        classes = _class_numbers(y)
        total = super().fill(Z, classes, weights, scale, dZ)
        if y.ndim == 1:
            return total
        # The loss is linear in its targets.
        excess = ((classes[:, None] == np.arange(y.shape[1])) - y) * weights[:, None]
        dZ += scale * excess
        return total + float(np.sum(excess * Z, dtype=float))


def to_categorical(y: Any, num_classes: int | None = None) -> Array:
    """Class numbers as one-hot rows."""
    y = checked_numbers(y, "y")
    count = positive_int(
        int(y.max()) + 1 if num_classes is None else num_classes, "The number of classes"
    )
    classes = SparseCategoricalCrossentropy().targets(y, count)
    return as_floats(classes[:, None] == np.arange(count))


def _class_numbers(y: Array) -> Array:
    return y if y.ndim == 1 else y.argmax(axis=1).astype(np.int32)


LOSSES: dict[str, Loss] = {
    "mse": MeanSquaredError(),
    "mean_squared_error": MeanSquaredError(),
    "binary_crossentropy": BinaryCrossentropy(),
    "categorical_crossentropy": CategoricalCrossentropy(),
    "sparse_categorical_crossentropy": SparseCategoricalCrossentropy(),
}


@lean_kernel
def _squared(Z: Array, y: Array, weights: Array, scale: float, dZ: Array) -> float:
    total, width = 0.0, Z.shape[1]
    for i in range(len(Z)):
        for j in range(width):
            error = np.float64(Z[i, j]) - y[i, j]
            total += weights[i] * error * error
            dZ[i, j] = error * weights[i] * (2 * scale / width)
    return float(total / width)


@lean_kernel
def _binary(Z: Array, y: Array, weights: Array, scale: float, dZ: Array) -> float:
    width, zero = Z.shape[1], double_zeros(LANES)
    total, one, least = zero, repeat(1.0, zero), repeat(_LEAST_LOG_ODDS, zero)
    for j in range(width):
        for i in range(len(Z)):
            pointer(dZ)[i * width + j] = pointer(weights)[i]
    for at in range(0, Z.size, LANES):
        left = Z.size - at
        z, target, weight = (
            load(Z, at, left, zero),
            load(y, at, left, zero),
            load(dZ, at, left, zero),
        )
        below = where_less(z, zero, z, zero - z)
        odds = exp(where_less(below, least, least, below))
        total = total + weight * (where_less(z, zero, zero, z) - z * target + _log1p(odds))
        probability = where_less(zero, z, one, odds) / (one + odds)
        store(dZ, at, left, (probability - target) * weight * repeat(scale / width, zero))
    return float(sum_of(total) / width)


@routine()
def _log1p(x: Any) -> Any:
    """To 1e-10 for x from 0 to 1, as twice the series of atanh."""
    ratio, series = x / (x + repeat(2.0, x)), repeat(0.0, x)
    for term in range(9):
        series = series * ratio * ratio + repeat(2 / (17 - 2 * term), x)
    return series * ratio


@lean_kernel
def _categorical(Z: Array, y: Array, weights: Array, scale: float, dZ: Array) -> float:
    total, width, zero = 0.0, Z.shape[1], zeros(LANES)
    nothing, least = repeat(-np.inf, zero), repeat(_LEAST_LOG_ODDS, zero)
    sums_of_odds = on_stack(_ROWS_AT_ONCE)
    for first in range(0, len(Z), _ROWS_AT_ONCE):
        last = min(first + _ROWS_AT_ONCE, len(Z))
        # In two loops, so that the second never waits for what the first has stored.
        for i in range(first, last):
            end, tops, sums = (i + 1) * width, nothing, zero
            for at in range(i * width, end, LANES):
                z = load(Z, at, end - at, nothing)
                tops = where_less(tops, z, z, tops)
            top = greatest_of(tops)
            for at in range(i * width, end, LANES):
                z = load(Z, at, end - at, nothing) - repeat(top, zero)
                odds = exp(where_less(z, least, least, z))
                store(dZ, at, end - at, odds)
                sums = sums + odds
            sums_of_odds[i - first] = sum_of(sums)
            total += weights[i] * (np.float64(top) - Z[i, y[i]])
        for i in range(first, last):
            end, sum_of_odds = (i + 1) * width, sums_of_odds[i - first]
            row_scale = weights[i] * scale
            right = (dZ[i, y[i]] / sum_of_odds - 1) * row_scale
            factor = repeat(row_scale / sum_of_odds, zero)
            for at in range(i * width, end, LANES):
                store(dZ, at, end - at, load(dZ, at, end - at, zero) * factor)
            dZ[i, y[i]] = right
            total += weights[i] * math.log(sum_of_odds)
    return total
