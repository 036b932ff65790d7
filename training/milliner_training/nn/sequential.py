"""A network built layer by layer, with the calls that Keras has."""

import os
import sys
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from msgspec import structs

from milliner_models.engines.agreement import made_up_examples
from milliner_models.errors import InvalidInput
from milliner_models.inputs.forms import is_frame
from milliner_models.spec import schema
from milliner_models.spec.arrays import Array, Shape
from milliner_models.spec.description import Description
from milliner_models.spec.step import Step
from milliner_models.store import Store
from milliner_models.store.publishing import checked_files, publish
from milliner_models.store.rollout import Published
from milliner_models.system.atomic_write import atomic_write
from milliner_models.system.cores import usable_cores
from milliner_training.nn.checks import look_up, non_negative, positive_int
from milliner_training.nn.early_stopping import EarlyStopping
from milliner_training.nn.epochs import Logs, run_epochs
from milliner_training.nn.export import DataSummary, describe, input_steps
from milliner_training.nn.layer import Layer, assign
from milliner_training.nn.layers import LINEAR_HIDDEN, Input, has_stacked_linear_layers
from milliner_training.nn.loading import FrozenStep, as_stored_model_reads, layers_of
from milliner_training.nn.losses import LOSSES, Loss
from milliner_training.nn.optimizers import OPTIMIZERS, Optimizer
from milliner_training.nn.trainer import (
    Diverged,
    Trainer,
    mean_loss,
    predict_layers,
    trainable_weights,
)
from milliner_training.nn.training_data import TrainingData, checked_numbers, normalised_weights

Location: TypeAlias = str | os.PathLike[str]
Augment: TypeAlias = Callable[[Array, np.random.Generator], Array]


@dataclass
class History:
    """Each measure's value after each epoch."""

    history: dict[str, list[float]] = field(default_factory=dict)


class Sequential:
    """`seed` fixes the starting weights, the order of batches and dropout; `threads` does not."""

    def __init__(
        self,
        layers: Sequence[Layer | Input] = (),
        name: str = "sequential",
        *,
        seed: int = 0,
        threads: int | None = None,
    ) -> None:
        self.name, self.threads = name, positive_int(threads or usable_cores(), "threads")
        self.layers: list[Layer] = []
        self.input_shape: Shape | None = None
        self._random = np.random.default_rng(seed)
        self._loss: Loss | None = None
        self._trainer: Trainer | None = None
        self._data_summary: DataSummary | None = None
        self._columns: list[str] | None = None
        self._loaded_from: Description | None = None
        self._loaded_layers: list[Layer] = []
        for layer in layers:
            self.add(layer)

    @staticmethod
    def from_description(description: Description) -> "Sequential":
        """A stored network's layers. It takes what the model takes, and exports the same input."""
        shape = description.input.shape
        model = Sequential([Input(shape), *layers_of(description.predictor, shape)])
        model._loaded_from, model._loaded_layers = description, [*model.layers]
        if isinstance(description.input, schema.TableInput):
            model._columns = [column.name for column in description.input.columns]
        return model

    def add(self, layer: Layer | Input) -> None:
        if isinstance(layer, Input):
            self.build((None, *np.atleast_1d(layer.shape).tolist()))
        elif not isinstance(layer, Layer) or layer in self.layers:
            raise InvalidInput(f"{layer!r} is not a layer, or is in the network already.")
        else:
            if layer.declared_shape is not None and not self.layers and self.input_shape is None:
                self.add(Input(layer.declared_shape))
            self.layers.append(layer)

    def pop(self) -> Layer:
        return self.layers.pop()

    def build(self, input_shape: Sequence[int | None]) -> None:
        """The first entry stands for the rows, as in `(None, 784)`."""
        if len(input_shape) < 2:
            raise InvalidInput("X must have a row for each example: try X.reshape(-1, 1).")
        self.input_shape = tuple(positive_int(size, "An input's size") for size in input_shape[1:])
        self._built()

    def compile(
        self,
        optimizer: str | Optimizer = "adam",
        loss: str | Loss = "",
        metrics: Sequence[str] = (),
    ) -> None:
        self._optimizer = look_up(optimizer, OPTIMIZERS, "optimizer")
        self._loss, self._trainer = look_up(loss, LOSSES, "loss"), None
        self._metrics = {name: look_up(name, self._loss.metrics(), "metric") for name in metrics}

    def fit(
        self,
        X: Any,
        y: Any,
        batch_size: int = 32,
        epochs: int = 1,
        verbose: int = 1,
        callbacks: Sequence[EarlyStopping] = (),
        validation_split: float = 0.0,
        validation_data: Sequence[Any] | None = None,
        shuffle: bool = True,
        sample_weight: Any = None,
        augment: Augment | None = None,
        class_weight: Mapping[int, float] | None = None,
    ) -> History:
        """`X` may be uint8 or a memmap. `augment(batch, random)` varies each training batch."""
        samples, held = self._samples(X, y, sample_weight), None
        if validation_data is not None:
            held = self._samples(*validation_data)
        elif non_negative(validation_split, "validation_split", below=1):
            samples, held = samples.split(validation_split)
        if class_weight:
            samples = samples.weighted(self._class_weights(class_weight, samples.y))
        if augment:
            samples = samples.augmented(augment)
        layers, loss = self._to_logits()
        if has_stacked_linear_layers(layers):
            warnings.warn(LINEAR_HIDDEN, stacklevel=2)
        trainer = self._trainer
        if not trainer or trainer.layers != layers or trainer.weights != trainable_weights(layers):
            trainer = self._trainer = Trainer(layers, loss, self._optimizer, self._random)
        epochs, batch_size = positive_int(epochs, "epochs"), positive_int(batch_size, "batch_size")

        def on_epoch_end(epoch: int, training_loss: float) -> Logs:
            self._data_summary = self._data_summary or DataSummary.of(samples.X, samples.y)
            logs = self._loss_and_metrics(samples) if self._metrics else {}
            logs["loss"] = training_loss + self._penalty()
            if held:
                logs |= {
                    f"val_{name}": value for name, value in self._loss_and_metrics(held).items()
                }
            if verbose:
                shown = "  ".join(f"{name}: {value:.4g}" for name, value in logs.items())
                print(f"Epoch {epoch}/{epochs}  {shown}", file=sys.stderr)
            return logs

        before = self.get_weights()
        try:
            history = run_epochs(
                trainer,
                samples,
                epochs=epochs,
                batch_size=batch_size,
                threads=self.threads,
                on_epoch_end=on_epoch_end,
                callbacks=callbacks,
                shuffle=shuffle,
            )
        except Diverged:
            self.set_weights(before)
            self._trainer = None
            raise
        return History({name: [logs[name] for logs in history] for name in history[0]})

    def predict(self, X: Any, verbose: int = 0) -> Array:
        """The last layer's output: logits if that layer is linear. It prints nothing."""
        X = self._inputs(X)
        return predict_layers(self._built(), X, self.threads)

    __call__ = predict

    def evaluate(
        self, X: Any, y: Any, sample_weight: Any = None, verbose: int = 0, return_dict: bool = False
    ) -> float | list[float] | dict[str, float]:
        """The loss with its L2 terms, or a list of that and the metrics. It prints nothing."""
        found = self._loss_and_metrics(self._samples(X, y, sample_weight))
        return found if return_dict else [*found.values()] if self._metrics else found["loss"]

    def summary(self) -> None:
        trainable = sum(weight.value.size for weight in trainable_weights(self._built()))
        print(f"Model: {self.name}\n{'Layer':<28}{'Output shape':<24}{'Params':>12}")
        for layer in self.layers:
            print(f"{layer.name:<28}{(None, *layer.output_shape)!s:<24}{layer.count_params():>12,}")
        print(f"Total params: {self.count_params():,}\nTrainable params: {trainable:,}")

    def count_params(self) -> int:
        return sum(layer.count_params() for layer in self._built())

    def get_layer(self, name: str) -> Layer:
        found: Layer = look_up(name, {layer.name: layer for layer in self.layers[::-1]}, "layer")
        return found

    def get_weights(self) -> list[Array]:
        return [value for layer in self._built() for value in layer.get_weights()]

    def set_weights(self, values: Sequence[Any]) -> None:
        assign([w for layer in self._built() for w in layer.weights], values, "The network")

    @property
    def trainable(self) -> bool:
        return any(layer.trainable for layer in self.layers)

    @trainable.setter
    def trainable(self, trainable: bool) -> None:
        for layer in self.layers:
            layer.trainable = trainable

    def export(self, path: Location, **names: Any) -> None:
        """Write a .onnx or .json file. `names` are `columns`, `classes` and `target`."""
        path = Path(path)
        if path.suffix not in (".onnx", ".json"):
            raise InvalidInput(f"The file's name must end in .onnx or .json: {path}.")
        content = checked_files(*self._described(**names))[f"model{path.suffix}"]
        with atomic_write(path) as draft:
            draft.write_bytes(content)

    def publish(
        self, name: str, store: Location | None = None, promote: bool = True, **names: Any
    ) -> Published:
        """Add a version to the store, for `milliner serve`. `names` are as for `export`."""
        described = self._described(**names)
        return publish(Store(store), name, *described, origin={"model": "nn"}, promote=promote)

    def _described(
        self,
        columns: Sequence[str] | None = None,
        classes: Sequence[schema.Label] | None = None,
        target: str = "y",
    ) -> tuple[Description, Array]:
        layers, loss = self._to_logits()
        preprocessing: list[Step]
        if self._loaded_from:
            source, preprocessing = self._loaded_from.input, []
            examples = made_up_examples(self._loaded_from)
        elif self._data_summary:
            source, preprocessing, examples = input_steps(
                self._data_summary, self._columns if columns is None else columns
            )
        else:
            raise InvalidInput("Fit the network first, so that the export knows its input.")
        steps = [*preprocessing, *(step for layer in layers for step in layer.steps())]
        spread = self._data_summary.spread if self._data_summary else 1.0
        description = describe(source, steps, loss.link, spread, target, classes)
        if self._loaded_from and classes is None and self.layers == self._loaded_layers:
            description = structs.replace(description, output=self._loaded_from.output)
        return description, examples

    def _built(self) -> list[Layer]:
        """The layers, each followed by its activation."""
        if (shape := self.input_shape) is None:
            raise InvalidInput(
                "The input's shape is not known yet: start with Input, or call build."
            )
        for layer in self.layers:
            shape = layer.build(shape, self._random)
        return [stage for layer in self.layers for stage in layer.stages()]

    def _to_logits(self) -> tuple[list[Layer], Loss]:
        if self._loss is None:
            raise InvalidInput("Call compile(loss=...) first.")
        layers, link = self._built(), self._loss.link
        if not layers or len(self.layers[-1].output_shape) != 1:
            raise InvalidInput("The network must end in a vector: add Flatten and Dense layers.")
        last = getattr(layers[-1], "activation", "linear")
        if link is None or last == "linear":
            return layers, self._loss
        if last != link:
            raise InvalidInput(
                f"This loss needs a last layer that is linear or {link}, not {last}."
            )
        return layers[:-1], self._loss

    def _inputs(self, X: Any) -> Array:
        if is_frame(X):
            X = self._in_order(X)
        if self._loaded_from:
            X = as_stored_model_reads(X, self._loaded_from.input)
        array = checked_numbers(
            X, "X", allow_gaps=bool(self.layers) and isinstance(self.layers[0], FrozenStep)
        )
        if self.input_shape is None:
            self.build(array.shape)
        if array.shape[1:] != self.input_shape:
            raise InvalidInput(
                f"The network takes examples of the shape {self.input_shape}, "
                f"but X has the shape {array.shape}."
            )
        return array

    def _in_order(self, frame: Any) -> Any:
        """A data frame's columns, in the order of the first frame that the network was given."""
        labels = {str(label): label for label in frame.columns}
        self._columns = self._columns or [*labels]
        if absent := [name for name in self._columns if name not in labels]:
            raise InvalidInput(f"X lacks the column {absent[0]!r}.", field=absent[0])
        return frame[[labels[name] for name in self._columns]]

    def _samples(self, X: Any, y: Any, weights: Any = None) -> TrainingData:
        X, y = self._inputs(X), checked_numbers(y, "y")
        loss = self._to_logits()[1]
        if len(y) != len(X):
            raise InvalidInput(f"X has {len(X)} rows, but y has {len(y)}.")
        if weights is not None:
            weights = checked_numbers(weights, "sample_weight")
            if weights.shape != (len(X),) or weights.min() < 0 or not weights.any():
                raise InvalidInput("sample_weight needs a weight a row: none negative, not all 0.")
        return TrainingData(
            X, loss.targets(y, *self.layers[-1].output_shape), normalised_weights(weights, len(X))
        )

    def _class_weights(self, given: Mapping[int, float], y: Array) -> Array:
        classes, count = self._to_logits()[1].classes(y, *self.layers[-1].output_shape)
        weights = np.ones(count)
        for label, weight in given.items():
            if label not in range(count):
                raise InvalidInput(
                    f"class_weight has {label!r}, but classes are numbers from 0 to {count - 1}."
                )
            weights[int(label)] = non_negative(weight, "A class's weight")
        return np.asarray(weights[classes])

    def _loss_and_metrics(self, samples: TrainingData) -> dict[str, float]:
        layers, loss = self._to_logits()
        Z = predict_layers(layers, samples.X, self.threads)
        metrics = {name: float(measure(Z, samples.y)) for name, measure in self._metrics.items()}
        return {"loss": mean_loss(loss, Z, samples) + self._penalty(), **metrics}

    def _penalty(self) -> float:
        weights = (weight for layer in self.layers for weight in layer.weights)
        return sum(w.l2 * float(np.square(w.value).sum()) for w in weights if w.l2)
