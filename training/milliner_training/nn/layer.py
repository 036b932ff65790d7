"""The contract that every layer keeps."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from milliner_models.errors import InvalidInput
from milliner_models.spec.arrays import Array, Shape
from milliner_models.spec.step import Step

# Takes dY, which it may overwrite, and gives dX.
Backward: TypeAlias = Callable[[Array], Array]


@dataclass(eq=False)
class Weight:
    """`value` is float32. While training, it is a view of the one buffer that holds them all."""

    value: Array
    # The coefficient of the layer's own L2 term. Biases, which no penalty touches, have None.
    l2: float | None = None
    trainable: bool = True


@dataclass(frozen=True)
class ForwardPass:
    """What layers need to know of one pass. It is a training pass if it has `random`."""

    random: np.random.Generator | None = None
    # Where to write the gradient of each weight that is being trained.
    gradients: Mapping[Weight, Array] = field(default_factory=dict)
    # The first layer that is being trained. Nobody needs its dX.
    first: "Layer | None" = None
    # A batch may run in several shards at once; only one of them updates running statistics.
    updates_statistics: bool = False
    # For a layer that shares out its own work.
    threads: int = 1


class Layer:
    """Takes and gives C-ordered float32 `[rows, ...]`, and leaves its input unchanged."""

    def __init__(self, name: str | None = None, input_shape: Sequence[int] | None = None) -> None:
        self.name = name or type(self).__name__.lower()
        self.trainable = True
        self.weights: list[Weight] = []
        # What a network that starts with this layer takes.
        self.declared_shape = input_shape
        self.input_shape: Shape | None = None
        self.output_shape: Shape = ()
        # Set by a large layer that shares out its own work: the rows that it has room for.
        self.rows_at_once: int | None = None

    def build(self, shape: Shape, random: np.random.Generator) -> Shape:
        """Make the weights for this shape of one row, unless that has been done already."""
        if self.input_shape is None:
            self.output_shape, self.input_shape = self.initialise(shape, random), shape
        if self.input_shape != shape:
            raise InvalidInput(
                f"The layer {self.name} was built for {self.input_shape}, not {shape}."
            )
        return self.output_shape

    def initialise(self, shape: Shape, random: np.random.Generator) -> Shape:
        return shape

    def forward(self, X: Array, run: ForwardPass) -> tuple[Array, Backward]:
        raise NotImplementedError

    def steps(self) -> list[Step]:
        """What `forward` computes at prediction, with copies of the weights."""
        raise NotImplementedError

    def stages(self) -> "list[Layer]":
        """This layer, then its activation if `forward` leaves that out."""
        return [self]

    def get_weights(self) -> list[Array]:
        return [weight.value.copy() for weight in self.weights]

    def set_weights(self, values: Sequence[Any]) -> None:
        assign(self.weights, values, f"The layer {self.name}")

    def count_params(self) -> int:
        return sum(weight.value.size for weight in self.weights)

    def expect(self, condition: object, problem: str) -> None:
        if not condition:
            raise InvalidInput(f"The layer {self.name} {problem}.")


def assign(weights: Sequence[Weight], values: Sequence[Any], owner: str) -> None:
    wanted, given = [w.value.shape for w in weights], [np.shape(value) for value in values]
    if wanted != given:
        raise InvalidInput(f"{owner} has weights of the shapes {wanted}, not {given}.")
    for weight, value in zip(weights, values, strict=True):
        weight.value[...] = value
