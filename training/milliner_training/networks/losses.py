"""Losses. Cross-entropies are always computed from logits, so they stay finite."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, TypeAlias

import numpy as np

from milliner_models.arrays import Array
from milliner_models.errors import InvalidInput
from milliner_models.jit import kernel
from milliner_training.networks.samples import as_floats

# A measure of logits against targets.
Metric: TypeAlias = Callable[[Array, Array], float]

# Smaller odds change nothing, and would pass on as denormal numbers, which are slow.
_LEAST_LOG_ODDS = -40.0


class Loss:
    # The activation that the loss includes, which is therefore left out of the network's pass.
    link: ClassVar[str | None] = None

    def targets(self, y: Array, outputs: int) -> Array:
        """A caller's targets, checked and in the form that `measure` takes."""
        y = y[:, None] if y.ndim == 1 else y
        if y.shape[1:] != (outputs,):
            raise InvalidInput(f"The network has {outputs} outputs, but y has the shape {y.shape}.")
        return as_floats(y)

    def measure(self, Z: Array, y: Array, weights: Array, scale: float) -> tuple[float, Array]:
        """The weighted sum of the rows' losses, and `scale` times its gradient."""
        raise NotImplementedError

    def metrics(self) -> dict[str, Metric]:
        raise NotImplementedError


@dataclass(frozen=True)
class MeanSquaredError(Loss):
    def measure(self, Z: Array, y: Array, weights: Array, scale: float) -> tuple[float, Array]:
        return _squared(Z, y, weights, scale)

    def metrics(self) -> dict[str, Metric]:
        return {
            "mae": lambda Z, y: np.abs(Z - y).mean(),
            "mse": lambda Z, y: np.square(Z - y).mean(),
        }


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

    def measure(self, Z: Array, y: Array, weights: Array, scale: float) -> tuple[float, Array]:
        return _binary(Z, y, weights, scale)

    def metrics(self) -> dict[str, Metric]:
        return {"accuracy": lambda Z, y: np.mean((Z > 0) == (y > 0.5))}


class SparseCategoricalCrossentropy(_CrossEntropy):
    link = "softmax"

    def targets(self, y: Array, outputs: int) -> Array:
        if y.size != len(y):
            raise InvalidInput(f"y must hold one class number a row, not the shape {y.shape}.")
        if not (known := np.isin(y, range(outputs))).all():
            raise InvalidInput(
                f"The network has {outputs} outputs, so y must hold class numbers from 0 to "
                f"{outputs - 1}, not {y[~known][0]}."
            )
        return y.ravel().astype(np.int32)

    def measure(self, Z: Array, y: Array, weights: Array, scale: float) -> tuple[float, Array]:
        return _categorical(Z, y, weights, scale)

    def metrics(self) -> dict[str, Metric]:
        return {"accuracy": lambda Z, y: np.mean(Z.argmax(axis=1) == y)}


LOSSES: dict[str, Loss] = {
    "mse": MeanSquaredError(),
    "mean_squared_error": MeanSquaredError(),
    "binary_crossentropy": BinaryCrossentropy(),
    "sparse_categorical_crossentropy": SparseCategoricalCrossentropy(),
}


@kernel()
def _squared(Z: Array, y: Array, weights: Array, scale: float) -> tuple[float, Array]:
    total, dZ, width = 0.0, np.empty_like(Z), Z.shape[1]
    for i in range(len(Z)):
        for j in range(width):
            error = np.float64(Z[i, j]) - y[i, j]
            total += weights[i] * error * error
            dZ[i, j] = error * weights[i] * (2 * scale / width)
    return total / width, dZ


@kernel()
def _binary(Z: Array, y: Array, weights: Array, scale: float) -> tuple[float, Array]:
    total, dZ, width = 0.0, np.empty_like(Z), Z.shape[1]
    for i in range(len(Z)):
        for j in range(width):
            z = np.float64(Z[i, j])
            odds = math.exp(max(-abs(z), _LEAST_LOG_ODDS))
            total += weights[i] * (max(z, 0.0) - z * y[i, j] + math.log(1 + odds))
            probability = (1.0 if z > 0 else odds) / (1 + odds)
            dZ[i, j] = (probability - y[i, j]) * weights[i] * (scale / width)
    return total / width, dZ


@kernel()
def _categorical(Z: Array, y: Array, weights: Array, scale: float) -> tuple[float, Array]:
    total, dZ = 0.0, np.empty_like(Z)
    for i in range(len(Z)):
        top, whole = Z[i, 0], 0.0
        for j in range(Z.shape[1]):
            top = max(top, Z[i, j])
        for j in range(Z.shape[1]):
            dZ[i, j] = math.exp(max(Z[i, j] - top, np.float32(_LEAST_LOG_ODDS)))
            whole += dZ[i, j]
        total += weights[i] * (math.log(whole) + top - Z[i, y[i]])
        dZ[i, y[i]] -= whole
        factor = np.float32(weights[i] * scale / whole)
        for j in range(Z.shape[1]):
            dZ[i, j] *= factor
    return total, dZ
