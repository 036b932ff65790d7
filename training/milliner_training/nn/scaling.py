"""Layers that bring values to a scale that suits learning. Each is stored as a `Scale` step."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from milliner_models.spec.arrays import Array, Shape
from milliner_models.spec.step import Step
from milliner_models.steps.dense import Scale
from milliner_training.nn.checks import non_negative
from milliner_training.nn.kernels import batch_norm, batch_norm_back
from milliner_training.nn.layer import Backward, ForwardPass, Layer, Weight
from milliner_training.nn.training_data import checked_numbers, chunks


class Rescaling(Layer):
    """`x * scale + offset`, with one pair for all or for each channel."""

    def __init__(
        self,
        scale: Any,
        offset: Any = 0.0,
        name: str | None = None,
        *,
        input_shape: Sequence[int] | None = None,
    ) -> None:
        super().__init__(name, input_shape)
        self.scale, self.offset = np.ravel(scale).astype(float), np.ravel(offset).astype(float)

    def initialise(self, shape: Shape, random: np.random.Generator) -> Shape:
        fits = {len(self.scale), len(self.offset)} <= {1, shape[-1]}
        self.expect(fits, f"needs one scale and offset, or {shape[-1]}")
        return shape

    def forward(self, X: Array, run: ForwardPass) -> tuple[Array, Backward]:
        scale = self.scale.astype(np.float32)
        Y = X * scale
        Y += self.offset.astype(np.float32)
        return Y, lambda dY: dY * scale

    def steps(self) -> list[Step]:
        return [Scale(self.scale, self.offset)]


class Normalization(Rescaling):
    """Gives each column or channel mean 0 and variance 1 on the examples shown to `adapt`."""

    def __init__(
        self, name: str | None = None, *, input_shape: Sequence[int] | None = None
    ) -> None:
        super().__init__([], [], name, input_shape=input_shape)

    def adapt(self, X: Any) -> None:
        X = checked_numbers(X, "X")
        count, axes = X.size // X.shape[-1], tuple(range(X.ndim - 1))
        mean = X.mean(axes, np.float64)
        variance = sum(np.square(X[rows] - mean).sum(axes) for rows in chunks(X)) / count
        self.scale = 1 / np.sqrt(np.where(variance > 1e-14 * mean**2, variance, 1))
        self.offset = -mean * self.scale

    def initialise(self, shape: Shape, random: np.random.Generator) -> Shape:
        self.expect(len(self.scale), "has not seen examples: call its adapt(X) first")
        return super().initialise(shape, random)


class BatchNormalization(Layer):
    """Standardises by the batch while it is being trained, and by running averages otherwise."""

    def __init__(
        self,
        momentum: float = 0.99,
        epsilon: float = 1e-3,
        name: str | None = None,
        *,
        input_shape: Sequence[int] | None = None,
    ) -> None:
        super().__init__(name, input_shape)
        self.momentum = non_negative(momentum, "A momentum", below=1)
        self.epsilon = non_negative(epsilon, "An epsilon")
        self._batches = 0

    def initialise(self, shape: Shape, random: np.random.Generator) -> Shape:
        # γ, β, the running mean and the running variance.
        starts = ((1, True), (0, True), (0, False), (1, False))
        self.weights = [Weight(np.full(shape[-1], a, np.float32), trainable=b) for a, b in starts]
        return shape

    def forward(self, X: Array, run: ForwardPass) -> tuple[Array, Backward]:
        gamma, beta, *running = self.weights
        if gamma not in run.gradients:
            factor, offset = self._inference_scale()
            return X * factor + offset, lambda dY: dY * factor

        flat, moments = X.reshape(-1, X.shape[-1]), np.empty((2, X.shape[-1]), np.float32)
        Y = np.empty_like(flat)
        batch_norm(flat, gamma.value, beta.value, self.epsilon, moments, Y)
        if run.updates_statistics and len(flat) > 1:
            # A plain mean at first, so that a short run is not left with the starting values.
            self._batches += 1
            for weight, moment in zip(running, moments, strict=True):
                weight.value += (moment - weight.value) * max(1 - self.momentum, 1 / self._batches)

        def backward(dY: Array) -> Array:
            slopes = run.gradients[gamma], run.gradients[beta]
            dX = dY.reshape(flat.shape)
            batch_norm_back(dX, flat, gamma.value, self.epsilon, moments, *slopes)
            return dX.reshape(X.shape)

        return Y.reshape(X.shape), backward

    def steps(self) -> list[Step]:
        return [Scale(*self._inference_scale())]

    def _inference_scale(self) -> tuple[Array, Array]:
        gamma, beta, mean, variance = (weight.value for weight in self.weights)
        factor = gamma / np.sqrt(variance + self.epsilon)
        return factor, beta - mean * factor
