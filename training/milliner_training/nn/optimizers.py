"""Gradient descent and Adam, each as one pass over the buffer that holds all the weights."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

from milliner_models.jit.compiling import routine
from milliner_models.jit.kernel import lean_kernel
from milliner_models.jit.vectors import LANES, load, repeat, root, store, where_less, zeros
from milliner_models.spec.arrays import Array
from milliner_training.nn.checks import non_negative

# Moments and weights that decay past this become zero: denormal numbers are slow.
_NEGLIGIBLE = 1e-17


class UpdateCoefficients(NamedTuple):
    """A step is `m = momentum m + gain g`, then `w -= rate m`.

    Adam, which has an `epsilon`, divides that change by `sqrt(v) + epsilon`.
    """

    rate: float
    momentum: float
    gain: float
    beta_2: float = 0.0
    epsilon: float = 0.0


@dataclass(frozen=True)
class SGD:
    learning_rate: float = 0.01
    momentum: float = 0.0

    def __post_init__(self) -> None:
        non_negative(self.learning_rate, "A learning rate")
        non_negative(self.momentum, "A momentum", below=1)

    def coefficients(self, step: int) -> UpdateCoefficients:
        return UpdateCoefficients(float(self.learning_rate), float(self.momentum), 1.0)


@dataclass(frozen=True)
class Adam:
    learning_rate: float = 1e-3
    beta_1: float = 0.9
    beta_2: float = 0.999
    epsilon: float = 1e-7

    def __post_init__(self) -> None:
        non_negative(self.learning_rate, "A learning rate")
        non_negative(self.beta_1, "beta_1", below=1)
        non_negative(self.beta_2, "beta_2", below=1)
        non_negative(self.epsilon, "An epsilon")

    def coefficients(self, step: int) -> UpdateCoefficients:
        rate = self.learning_rate * math.sqrt(1 - self.beta_2**step) / (1 - self.beta_1**step)
        momentum = float(self.beta_1)
        return UpdateCoefficients(
            rate, momentum, 1 - momentum, float(self.beta_2), max(self.epsilon, _NEGLIGIBLE)
        )


Optimizer = SGD | Adam
OPTIMIZERS: dict[str, Optimizer] = {"sgd": SGD(), "adam": Adam()}


@lean_kernel
def update(
    state: Array,
    gradients: Array,
    spans: Array,
    penalties: Array,
    rate_factor: float,
    averaging: float,
    rate: float,
    momentum: float,
    gain: float,
    beta_2: float,
    epsilon: float,
) -> None:
    """`state`'s rows are the weights, two moments and the weights' running average.

    `gradients` has a row for each shard of the batch. Each of the `spans` is whole vectors, and
    has a row of `penalties`: the multiple of a weight that joins its gradient, and its decay.
    """
    zero, size = zeros(LANES), state.shape[1]
    for span in range(len(spans)):
        l2 = repeat(penalties[span, 0], zero)
        shrinkage = repeat(1 - rate_factor * penalties[span, 1], zero)
        for at in range(spans[span, 0], spans[span, 1], LANES):
            w = load(state, at, LANES, zero)
            g = l2 * w
            for shard in range(len(gradients)):
                g = g + load(gradients, shard * size + at, LANES, zero)
            m = load(state, size + at, LANES, zero)
            m = repeat(momentum, zero) * m + repeat(gain, zero) * g
            store(state, size + at, LANES, _flushed(m))
            if epsilon:
                v = repeat(beta_2, zero) * load(state, 2 * size + at, LANES, zero)
                v = v + repeat(1 - beta_2, zero) * g * g + repeat(_NEGLIGIBLE**2, zero)
                store(state, 2 * size + at, LANES, v)
                m = m / (root(v) + repeat(epsilon, zero))
            w = _flushed(w * shrinkage - repeat(rate * rate_factor, zero) * m)
            store(state, at, LANES, w)
            if averaging:
                mean = load(state, 3 * size + at, LANES, zero)
                store(state, 3 * size + at, LANES, mean + repeat(averaging, zero) * (w - mean))


@routine()
def _flushed(x: Any) -> Any:
    return where_less(x * x, repeat(_NEGLIGIBLE**2, x), zeros(LANES), x)
