"""A stored predictor -> layers that can be trained further."""

import warnings
from typing import Any

import numpy as np

from milliner_models.errors import InvalidInput
from milliner_models.inputs.forms import is_frame
from milliner_models.spec.arrays import Array, Shape
from milliner_models.spec.schema import Input, TableInput, tag_of
from milliner_models.spec.step import Step, StoredStep
from milliner_models.steps import activations, convolution, dense
from milliner_models.steps.calibrate import uncalibrated
from milliner_training.nn import convolution as sliding
from milliner_training.nn.layer import Backward, ForwardPass, Layer
from milliner_training.nn.layers import ACTIVATIONS, Activation, AffineLayer, Dense, Reshape
from milliner_training.nn.scaling import Rescaling
from milliner_training.nn.training_data import as_floats

_ACTIVATION_NAMES = {type(step): name for name, (step, _) in ACTIVATIONS.items()} | {
    activations.Logistic: "sigmoid"
}
_POOLS = {
    (1, "max"): sliding.MaxPooling1D,
    (2, "max"): sliding.MaxPooling2D,
    (1, "mean"): sliding.AveragePooling1D,
    (2, "mean"): sliding.AveragePooling2D,
}


class FrozenStep(Layer):
    """Any step, such as a table's expansion or a backbone, ahead of the layers that learn."""

    def __init__(self, step: Step) -> None:
        super().__init__(tag_of(step) if isinstance(step, StoredStep) else None)
        self.step, self._run = step, step.compile(1)

    def initialise(self, shape: Shape, random: np.random.Generator) -> Shape:
        return self.step.check(shape)

    def forward(self, X: Array, run: ForwardPass) -> tuple[Array, Backward]:
        def backward(dY: Array) -> Array:
            raise InvalidInput(f"Layers before {self.name} cannot be trained.")

        return as_floats(self._run(X)), backward

    def steps(self) -> list[Step]:
        return [self.step]


def layers_of(predictor: Step, shape: Shape) -> list[Layer]:
    """Built layers for the predictor, but uncalibrated, and with one sigmoid for two classes."""
    layers: list[Layer] = []
    for step in uncalibrated(predictor).in_order():
        last, activation = layers[-1] if layers else None, _ACTIVATION_NAMES.get(type(step))
        if activation and isinstance(last, AffineLayer) and last.activation == "linear":
            last.activate = Activation(activation)
            continue
        layer = Activation(activation) if activation else _layer_of(step)
        shape = layer.build(shape, np.random.default_rng(0))
        if isinstance(step, dense.Dense | convolution.Convolution):
            layer.set_weights([step.weights, step.bias])
        layers.append(layer)
    if not any(isinstance(layer, Dense) for layer in layers):
        raise InvalidInput("The model to start from is not a network with a dense output layer.")
    return layers


def as_stored_model_reads(X: Any, input: Input) -> Any:
    """A table's layers take codes for its categories, and its numbers less their offsets."""
    if not isinstance(input, TableInput):
        return X
    if not is_frame(X) and all(c.type == "number" and not c.offset for c in input.columns):
        return X  # which may be a memmap, too large to copy
    from milliner_models.inputs.encoder import encode_frame

    batch = encode_frame(X, input)
    if unseen := [each for each in batch.warnings if each.code == "unseen_category"]:
        where = f"{unseen[0].field!r}, first in row {unseen[0].row}"
        warnings.warn(f"X has a category that the model does not know in {where}.", stacklevel=4)
    return batch.values


def without_output(layers: list[Layer]) -> list[Layer]:
    return layers[: max(at for at, layer in enumerate(layers) if isinstance(layer, Dense))]


def _layer_of(step: Step) -> Layer:
    match step:
        case dense.Dense():
            return Dense(len(step.bias))
        case dense.Scale():
            return Rescaling(step.factor, step.offset)
        case dense.Reshape():
            return Reshape(step.shape)
        case convolution.Convolution():
            kind = sliding.Conv1D if len(step.strides) == 1 else sliding.Conv2D
            return kind(len(step.bias), step.weights.shape[:-2], step.strides, step.padding)
        case convolution.Pool():
            return _POOLS[len(step.window), step.summary](step.window, step.strides)
    return FrozenStep(step)
