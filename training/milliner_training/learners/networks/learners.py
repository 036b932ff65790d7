"""`--model mlp` and `cnn`. A setting left as None is chosen to suit the examples."""

import math
import re
import warnings
from dataclasses import replace
from typing import Annotated, Literal, Self, TypeAlias

import numpy as np
from msgspec import Meta, structs

from milliner_models.errors import InvalidInput
from milliner_models.spec.arrays import Array, Shape
from milliner_models.spec.step import Step
from milliner_models.steps.expansion import Expand
from milliner_training.core.examples import Examples
from milliner_training.core.learner import Context, Fitted, Learner
from milliner_training.core.regression_losses import LossName, QuantileLevel, level_of
from milliner_training.core.splits import hold_out
from milliner_training.learners.preprocessing.expansion import expanded, learn_expansion
from milliner_training.learners.preprocessing.scaling import standard_scale
from milliner_training.nn import convolution as sliding
from milliner_training.nn.early_stopping import EarlyStopping
from milliner_training.nn.epochs import Logs, run_epochs
from milliner_training.nn.input_gates import InputGates
from milliner_training.nn.layer import Layer
from milliner_training.nn.layers import LINEAR_HIDDEN, Activation, Dense, Dropout, Flatten
from milliner_training.nn.loading import layers_of, without_output
from milliner_training.nn.objective import Objective
from milliner_training.nn.optimizers import SGD, Adam
from milliner_training.nn.scaling import BatchNormalization, Rescaling
from milliner_training.nn.schedules import Schedule, constant_rate, one_cycle
from milliner_training.nn.trainer import Trainer, mean_loss, predict_layers
from milliner_training.nn.training_data import Augmenter, TrainingData

_Count: TypeAlias = Annotated[int, Meta(ge=1)]
_Amount: TypeAlias = Annotated[float, Meta(ge=0, le=1e30)]
_Fraction: TypeAlias = Annotated[float, Meta(ge=0, lt=1)]
# Such as (64, 32), 64 or "64,32".
_Sizes: TypeAlias = tuple[int, ...] | int | str | None

_LEAST_ROWS_TO_SPLIT = 50
# Weights are averaged over about the last sixth of the steps.
_WEIGHT_AVERAGING = 6.0
# A network extrapolates badly, so numbers are clipped this fraction beyond their usual range.
_CLIP_MARGIN = 0.25
# An epoch counts as a gain if it lowers the validation loss by this fraction.
_LEAST_RELATIVE_GAIN = 1e-4


class _Network(Learner, frozen=True, kw_only=True):
    hidden_layer_sizes: _Sizes = None
    activation: Literal["relu", "logistic", "sigmoid", "tanh", "identity", "linear"] = "relu"
    loss: LossName = "squared_error"
    quantile: QuantileLevel | None = None
    solver: Literal["adam", "sgd"] = "adam"
    alpha: _Amount | None = None
    weight_decay: _Amount | None = None
    dropout: _Fraction | None = None
    batch_size: _Count | None = None
    learning_rate_init: Annotated[float, Meta(gt=0, le=1e30)] | None = None
    max_iter: _Count | None = None
    early_stopping: bool | None = None
    validation_fraction: Annotated[float, Meta(gt=0, le=0.5)] = 0.1
    n_iter_no_change: _Count | None = None
    # "averaged" keeps the rate and averages the weights, so that any epoch can be the last.
    # "annealed" raises the rate, then lowers it to nothing at max_iter or the deadline.
    learning_rate: Literal["averaged", "annealed"] | None = None

    def __post_init__(self) -> None:
        _sizes(self.hidden_layer_sizes, "hidden_layer_sizes")
        level_of(self.loss, self.quantile)

    def fit(
        self,
        examples: Examples,
        context: Context,
        draw: Augmenter | None = None,
        start: Step | None = None,
        head_only: bool = False,
    ) -> Fitted:
        """`start` is a network's predictor: it gets a new output layer and is trained further."""
        examples = examples if draw else examples.without_zero_weights()
        chosen = self._with_defaults(examples, fine_tuning=start is not None and not head_only)
        chosen = chosen._fill_unset(alpha=0.0, dropout=0.0)
        validation = context.validation if chosen.early_stopping else None
        if chosen.early_stopping and validation is None and len(examples) >= _LEAST_ROWS_TO_SPLIT:
            learn, held = hold_out(examples, self.validation_fraction, context.seed)
            examples, validation = examples.take(learn), examples.take(held)
            draw = draw and _draw_among(draw, learn)

        objective = Objective.of(examples, self.loss, self.quantile)
        X, preprocessing = examples.X, []
        if start is not None:
            body = without_output(layers_of(start, X.shape[1:]))
            for layer in body:
                layer.trainable = not head_only
        elif examples.is_flat:
            fitted_expansion = learn_expansion(examples, context.seed, chosen._bins(), _CLIP_MARGIN)
            expansion, X = fitted_expansion.step, fitted_expansion.inputs()
            preprocessing, body = [expansion], chosen._body(X.shape[1:])
            validation = validation and replace(validation, X=fitted_expansion.inputs(validation.X))
            draw = draw and _draw_expanded(draw, expansion)
        else:
            scale = standard_scale(X)
            body = [Rescaling(scale.factor, scale.offset), *chosen._body(X.shape[1:])]

        random, shape = np.random.default_rng(context.seed), X.shape[1:]
        layers = [*body, Dense(objective.width)]
        for layer in layers:
            shape = layer.build(shape, random)
        if start is not None:
            # Random output weights would send noise through what has been learned.
            layers[-1].weights[0].value[...] = 0
        stages = [stage for layer in layers for stage in layer.stages()]
        trainer = Trainer(
            stages,
            objective.loss,
            chosen._optimizer(),
            random,
            averaging=_WEIGHT_AVERAGING if chosen.learning_rate == "averaged" else 0.0,
            l2=objective.l2(chosen.alpha or 0.0, examples),
            weight_decay=chosen.weight_decay or 0.0,
            schedule=chosen._schedule(len(examples), context.deadline),
        )
        held_out = objective.samples(validation.X, validation) if validation else None
        samples = objective.samples(X, examples, draw)
        epochs, is_cut_short = chosen._train(trainer, samples, held_out, context)
        refit_learner = structs.replace(chosen, max_iter=epochs, early_stopping=False)
        return Fitted(
            objective.predictor(
                [*preprocessing, *(step for stage in stages for step in stage.steps())]
            ),
            refit_learner=refit_learner,
            details={
                "epochs": epochs,
                "weights": sum(layer.count_params() for layer in layers),
                "settings": structs.asdict(refit_learner),
            },
            is_cut_short=is_cut_short,
        )

    def _train(
        self, trainer: Trainer, samples: TrainingData, held: TrainingData | None, context: Context
    ) -> tuple[int, bool]:
        """Leaves the layers with their best weights. Gives the epochs that those took, and whether
        the deadline came while they were still improving.
        """
        assert self.max_iter and self.batch_size and self.n_iter_no_change
        epochs, stopping = self.max_iter, EarlyStopping(patience=self.n_iter_no_change)

        def on_epoch_end(epoch: int, training_loss: float) -> Logs:
            context.progress(epoch, epochs)
            if held is None:
                return {}
            logits = predict_layers(trainer.layers, held.X, context.threads)
            loss = mean_loss(trainer.loss, logits, held)
            stopping.min_delta = loss * _LEAST_RELATIVE_GAIN
            return {"val_loss": loss}

        history = run_epochs(
            trainer,
            samples,
            epochs=epochs,
            batch_size=self.batch_size,
            threads=context.threads,
            on_epoch_end=on_epoch_end,
            callbacks=[stopping] if held else [],
            deadline=context.deadline,
        )
        best = (stopping.best_epoch or 1) if held else len(history)
        has_steps_left = trainer.steps < epochs * math.ceil(len(samples) / self.batch_size)
        is_improving = len(history) - best < self.n_iter_no_change / 2
        return best, has_steps_left and is_improving and context.is_late()

    def _schedule(self, rows: int, deadline: float | None) -> Schedule:
        assert self.max_iter and self.batch_size
        if self.learning_rate == "averaged":
            return constant_rate
        return one_cycle(self.max_iter * math.ceil(rows / self.batch_size), deadline)

    def _optimizer(self) -> SGD | Adam:
        assert self.learning_rate_init
        rate = self.learning_rate_init
        return Adam(rate, beta_2=0.99) if self.solver == "adam" else SGD(rate, momentum=0.9)

    def _activation_name(self) -> str:
        return {"logistic": "sigmoid", "identity": "linear"}.get(self.activation, self.activation)

    def _dense_layers(self) -> list[Layer]:
        layers: list[Layer] = []
        for size in _sizes(self.hidden_layer_sizes, "hidden_layer_sizes"):
            layers += [Dense(size, self._activation_name()), *self._dropout()]
        return layers

    def _dropout(self) -> list[Layer]:
        return [Dropout(self.dropout)] if self.dropout else []

    def _fill_unset(self, **defaults: object) -> Self:
        unset = {key: value for key, value in defaults.items() if getattr(self, key) is None}
        return structs.replace(self, **unset)

    def _bins(self) -> int:
        return 0

    def _with_defaults(self, examples: Examples, fine_tuning: bool) -> Self:
        raise NotImplementedError

    def _body(self, shape: Shape) -> list[Layer]:
        """The layers before the output layer."""
        raise NotImplementedError


class MLP(_Network, frozen=True, kw_only=True):
    # The bins of each number's piecewise linear encoding, which is added to the number itself.
    bins: Annotated[int, Meta(ge=0, le=256)] | None = None
    # Whether each input has a learned factor, and the noise that training adds before that.
    input_gates: bool = False
    input_noise: _Fraction = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.input_noise and not self.input_gates:
            raise InvalidInput("input_noise needs input_gates=true.")

    def _with_defaults(self, examples: Examples, fine_tuning: bool) -> Self:
        rows, table = len(examples), bool(examples.levels)
        batch = self.batch_size or int(
            np.clip(2 ** round(math.log2(rows / 64)), 32, 512 if rows > 100_000 else 256)
        )
        steps = math.ceil(rows / batch)
        if not table:
            return self._fill_unset(
                hidden_layer_sizes=(256, 128),
                batch_size=min(batch, 128),
                learning_rate="annealed",
                learning_rate_init=5e-4 if fine_tuning else 2e-3,
                max_iter=max(20, math.ceil(1000 / steps)),
                early_stopping=False,
                n_iter_no_change=10,
                dropout=0.1,
                weight_decay=0.05,
                bins=0,
            )
        numbers = max(examples.levels.count(0), 1)
        weight = 1.0 if examples.weights is None else float(examples.weights.mean())
        return self._fill_unset(
            hidden_layer_sizes=(128, 128),
            batch_size=batch,
            learning_rate="averaged",
            learning_rate_init=3e-3,
            max_iter=max(min(100, 5_000_000 // rows), 10, math.ceil(1000 / steps)),
            early_stopping=True,
            n_iter_no_change=max(4, math.ceil(300 / steps)),
            alpha=0.0 if examples.task == "regression" else min(1.0, weight),
            weight_decay=float(np.clip(25 / rows**0.5, 0.05, 1.0)),
            bins=min(int(rows**0.5 / 6), 32, 256 // numbers),
        )

    def _bins(self) -> int:
        return self.bins or 0

    def _body(self, shape: Shape) -> list[Layer]:
        hidden = self._dense_layers()
        if hidden and self._activation_name() == "linear":
            warnings.warn(LINEAR_HIDDEN, stacklevel=3)
        if len(shape) == 1:
            return [InputGates(self.input_noise), *hidden] if self.input_gates else hidden
        if self.input_gates:
            raise InvalidInput("input_gates is a setting for tables.")
        return [Flatten(), *hidden]


class CNN(_Network, frozen=True, kw_only=True):
    # For each convolution, its number of filters.
    filters: _Sizes = None

    def __post_init__(self) -> None:
        super().__post_init__()
        _sizes(self.filters, "filters")

    def _with_defaults(self, examples: Examples, fine_tuning: bool) -> Self:
        if examples.X.ndim not in (3, 4):
            raise InvalidInput("cnn needs pictures or recordings. For a table, try mlp.")
        rows, pictures = len(examples), examples.X.ndim == 4
        batch = self.batch_size or (64 if rows > 2000 else 32)
        return self._fill_unset(
            filters=_default_filters(*examples.X.shape[1:3]) if pictures else (64, 64, 128),
            hidden_layer_sizes=(128,) if pictures else (),
            batch_size=batch,
            learning_rate="annealed",
            learning_rate_init=1e-3 if fine_tuning else 4e-3,
            max_iter=max(12, math.ceil(1000 / math.ceil(rows / batch))),
            early_stopping=False,
            n_iter_no_change=10,
            dropout=0.2,
            weight_decay=0.05,
        )

    def _body(self, shape: Shape) -> list[Layer]:
        layers: list[Layer] = []
        pictures, side = len(shape) == 3, min(shape[:-1])
        for filters in _sizes(self.filters, "filters"):
            layers.append(
                sliding.Conv2D(filters, 3, padding="same")
                if pictures
                else sliding.Conv1D(filters, 5, padding="same")
            )
            if side >= 6:
                layers.append(sliding.MaxPooling2D() if pictures else sliding.MaxPooling1D())
                side //= 2
            layers += [BatchNormalization(0.95), Activation(self._activation_name())]
        pooling = Flatten() if pictures else sliding.GlobalMaxPooling1D()
        return [*layers, pooling, *self._dropout(), *self._dense_layers()]


def _default_filters(height: int, width: int) -> Shape:
    """A layer for each halving down to under 8 pixels a side. Large pictures start narrow."""
    side = math.sqrt(height * width)
    first = 16 if side >= 48 else 32
    return tuple(min(first << layer, 128) for layer in range(max(2, int(math.log2(side / 4)))))


def _sizes(given: _Sizes, setting: str) -> Shape:
    parts = re.findall(r"[^\s,()\[\]]+", "" if given is None else str(given))
    if not all(re.fullmatch("[1-9][0-9]{0,5}", part) for part in parts):
        raise InvalidInput(f"{setting} must be whole numbers above 0, such as 64,32; not {given!r}")
    return tuple(map(int, parts))


def _draw_among(draw: Augmenter, kept: Array) -> Augmenter:
    return lambda rows, random: draw(kept[rows], random)


def _draw_expanded(draw: Augmenter, step: Expand) -> Augmenter:
    return lambda rows, random: expanded(step, draw(rows, random))
