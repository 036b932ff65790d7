"""Dense layers, activations, and layers that only rearrange or drop values."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from milliner_models.errors import InvalidInput, TooLarge, suggestion
from milliner_models.spec.arrays import Array, Shape
from milliner_models.spec.step import Step, StepFunction
from milliner_models.steps import activations, dense
from milliner_training.nn.checks import non_negative, positive_int
from milliner_training.nn.kernels import dropout, relu_back, sum_rows
from milliner_training.nn.layer import Backward, ForwardPass, Layer, Weight
from milliner_training.nn.products import (
    Gathered,
    input_gradient,
    matrix,
    multiply,
    weight_gradient,
)

MOST_WEIGHTS = 100_000_000
LINEAR_HIDDEN = (
    "Hidden layers with a linear activation collapse into one linear layer, and so add nothing. "
    "Give them an activation such as 'relu'."
)


def _relu_backward(dY: Array, Y: Array) -> Array:
    relu_back(dY.reshape(-1), Y.reshape(-1))
    return dY


# Each activation's step, and its dX from dY and Y.
ACTIVATIONS: dict[str, tuple[Step, Callable[[Array, Array], Array]]] = {
    "relu": (activations.Relu(), _relu_backward),
    "sigmoid": (activations.Sigmoid(), lambda dY, Y: dY * Y * (1 - Y)),
    "tanh": (activations.Tanh(), lambda dY, Y: dY * (1 - Y * Y)),
    "softmax": (activations.Softmax(), lambda dY, Y: Y * (dY - (dY * Y).sum(-1, keepdims=True))),
}


@dataclass(frozen=True)
class L2:
    """Adds `l2 * sum(w^2)` to the mean loss."""

    l2: float = 0.01

    def __post_init__(self) -> None:
        non_negative(self.l2, "An L2 penalty")


@dataclass(frozen=True)
class Input:
    """The shape of one example. It may stand first in a list of layers."""

    shape: Sequence[int]


class Activation(Layer):
    def __init__(
        self, activation: str, name: str | None = None, *, input_shape: Sequence[int] | None = None
    ) -> None:
        super().__init__(name, input_shape)
        self.activation = _known(activation)

    def initialise(self, shape: Shape, random: np.random.Generator) -> Shape:
        self.expect(self.activation != "softmax" or len(shape) == 1, "needs a vector for softmax")
        return shape

    def forward(self, X: Array, run: ForwardPass) -> tuple[Array, Backward]:
        if self.activation == "linear":
            return X, lambda dY: dY
        Y = _function(self.activation)(X)
        return Y, lambda dY: ACTIVATIONS[self.activation][1](dY, Y)

    def steps(self) -> list[Step]:
        return [] if self.activation == "linear" else [ACTIVATIONS[self.activation][0]]


class AffineLayer(Layer):
    """`g(A W + b)`, where each row of A is an example, or one window of an example."""

    def __init__(
        self,
        units: int,
        activation: str | None,
        kernel_regularizer: L2 | None,
        name: str | None,
        input_shape: Sequence[int] | None,
    ) -> None:
        super().__init__(name, input_shape)
        self.units = positive_int(units, f"The size of the layer {self.name}")
        self.kernel_regularizer = kernel_regularizer
        self.activate = Activation(activation or "linear")

    @property
    def activation(self) -> str:
        return self.activate.activation

    def make_weights(self, inputs: Shape, random: np.random.Generator) -> None:
        """Glorot's uniform initialisation."""
        if (count := math.prod(inputs) * self.units) > MOST_WEIGHTS:
            raise TooLarge(
                f"The layer {self.name} would have {count:,} weights; "
                f"the limit is {MOST_WEIGHTS:,}."
            )
        limit = math.sqrt(6 / (math.prod(inputs[:-1]) * (inputs[-1] + self.units)))
        W = random.uniform(-limit, limit, (*inputs, self.units)).astype(np.float32)
        l2 = self.kernel_regularizer.l2 if self.kernel_regularizer else 0.0
        self.weights = [Weight(W, l2), Weight(np.zeros(self.units, np.float32))]

    def affine(self, A: Gathered, run: ForwardPass) -> tuple[Array, Backward]:
        """The backward function records dW and db, and gives the gradient of `A W + b`."""
        W, b = self.weights
        is_relu = self.activation == "relu"
        Y = multiply(A, W.value.reshape(-1, self.units), b.value, 0.0 if is_relu else -np.inf)

        def backward(dY: Array) -> Array:
            dZ = _relu_backward(dY, Y) if is_relu else dY
            if W in run.gradients:
                weight_gradient(A, dZ, run.gradients[W].reshape(-1, self.units))
                sum_rows(dZ, run.gradients[b])
            return dZ

        return Y, backward

    def stages(self) -> list[Layer]:
        self.activate.output_shape = self.output_shape
        return [self] if self.activation in ("linear", "relu") else [self, self.activate]

    def steps(self) -> list[Step]:
        step = self.step(*self.get_weights())
        return [step, activations.Relu()] if self.activation == "relu" else [step]

    def step(self, weights: Array, bias: Array) -> Step:
        raise NotImplementedError


class Dense(AffineLayer):
    def __init__(
        self,
        units: int,
        activation: str | None = None,
        *,
        kernel_regularizer: L2 | None = None,
        name: str | None = None,
        input_shape: Sequence[int] | None = None,
        input_dim: int | None = None,
    ) -> None:
        shape = input_shape if input_dim is None else (input_dim,)
        super().__init__(units, activation, kernel_regularizer, name, shape)

    def initialise(self, shape: Shape, random: np.random.Generator) -> Shape:
        self.expect(len(shape) == 1, f"takes vectors, not {shape}: put Flatten() before it")
        self.make_weights(shape, random)
        return (self.units,)

    def forward(self, X: Array, run: ForwardPass) -> tuple[Array, Backward]:
        Y, to_dZ = self.affine(matrix(X), run)
        if run.first is self:
            return Y, to_dZ
        return Y, lambda dY: input_gradient(to_dZ(dY), self.weights[0].value)

    def step(self, weights: Array, bias: Array) -> Step:
        return dense.Dense(weights, bias)


class Dropout(Layer):
    def __init__(
        self, rate: float, name: str | None = None, *, input_shape: Sequence[int] | None = None
    ) -> None:
        super().__init__(name, input_shape)
        self.rate = non_negative(rate, "A dropout rate", below=1)

    def forward(self, X: Array, run: ForwardPass) -> tuple[Array, Backward]:
        if run.random is None or not self.rate:
            return X, lambda dY: dY
        seed = int(run.random.random() * 2**32)

        def mask(values: Array) -> Array:
            masked = np.empty_like(X)
            dropout(values.reshape(-1), self.rate, seed, masked.reshape(-1))
            return masked

        return mask(X), mask

    def steps(self) -> list[Step]:
        return []


class Reshape(Layer):
    def __init__(
        self,
        target_shape: Sequence[int],
        name: str | None = None,
        *,
        input_shape: Sequence[int] | None = None,
    ) -> None:
        super().__init__(name, input_shape)
        self.target_shape = tuple(target_shape)

    def initialise(self, shape: Shape, random: np.random.Generator) -> Shape:
        try:
            return np.empty(shape, bool).reshape(self.target_shape).shape
        except ValueError as error:
            raise InvalidInput(f"The layer {self.name} {error}.") from error

    def forward(self, X: Array, run: ForwardPass) -> tuple[Array, Backward]:
        return X.reshape(len(X), *self.output_shape), lambda dY: dY.reshape(X.shape)

    def steps(self) -> list[Step]:
        return [dense.Reshape(self.output_shape)]


class Flatten(Reshape):
    def __init__(
        self, name: str | None = None, *, input_shape: Sequence[int] | None = None
    ) -> None:
        super().__init__((-1,), name, input_shape=input_shape)


def has_stacked_linear_layers(stages: Sequence[Layer]) -> bool:
    """Whether a dense layer feeds another with no non-linear activation between them."""
    after_linear = False
    for stage in stages:
        if after_linear and isinstance(stage, Dense):
            return True
        if isinstance(stage, AffineLayer | Activation) and stage.activation != "linear":
            after_linear = False
        elif isinstance(stage, Dense):
            after_linear = True
    return False


@functools.cache
def _function(activation: str) -> StepFunction:
    return ACTIVATIONS[activation][0].compile(1)


def _known(activation: str) -> str:
    names = ("linear", *ACTIVATIONS)
    if activation not in names:
        raise InvalidInput(
            f"There is no activation {activation!r}.{suggestion(str(activation), names)} "
            f"The activations: {', '.join(names)}."
        )
    return activation
