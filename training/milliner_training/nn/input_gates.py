"""A first layer that lets a table's network turn down the inputs that it has no use for."""

import math

import numpy as np

from milliner_models.spec.arrays import Array, Shape
from milliner_models.spec.step import Step
from milliner_models.steps.dense import Scale
from milliner_training.nn.kernels import sum_rows
from milliner_training.nn.layer import Backward, ForwardPass, Layer, Weight

# A gate is its weight times this, so that it moves this many times as fast as other weights.
_PACE = 4


class InputGates(Layer):
    """A learned factor for each input. In training, noise of this deviation is added first."""

    def __init__(self, noise: float = 0.0) -> None:
        super().__init__()
        self.noise = noise

    def initialise(self, shape: Shape, random: np.random.Generator) -> Shape:
        self.weights = [Weight(np.full(shape, 1 / _PACE, np.float32), l2=0.0)]
        return shape

    def forward(self, X: Array, run: ForwardPass) -> tuple[Array, Backward]:
        (gates,) = self.weights
        if run.random is not None and self.noise:
            # Uniform noise serves as well as normal, and is drawn in a third of the time.
            X = X + (run.random.random(X.shape, np.float32) - 0.5) * (math.sqrt(12) * self.noise)

        def backward(dY: Array) -> Array:
            """As it comes first, nothing needs its dX."""
            dY *= X
            sum_rows(dY, run.gradients[gates])
            run.gradients[gates][...] *= _PACE
            return dY

        return X * (gates.value * _PACE), backward

    def steps(self) -> list[Step]:
        return [Scale(self.weights[0].value * float(_PACE), np.zeros(1, np.float32))]
