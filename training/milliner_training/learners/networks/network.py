"""What `mlp` and `cnn` share. A setting left as None is chosen to suit the examples."""

import math
import re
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
from milliner_training.nn.early_stopping import EarlyStopping
from milliner_training.nn.epochs import Logs, run_epochs
from milliner_training.nn.layer import Layer
from milliner_training.nn.layers import Dense, Dropout
from milliner_training.nn.loading import layers_of, without_output
from milliner_training.nn.objective import Objective
from milliner_training.nn.optimizers import SGD, Adam
from milliner_training.nn.scaling import Rescaling
from milliner_training.nn.schedules import Schedule, constant_rate, one_cycle
from milliner_training.nn.trainer import Trainer, mean_loss, predict_layers
from milliner_training.nn.training_data import Augmenter, TrainingData

_Count: TypeAlias = Annotated[int, Meta(ge=1)]
_Amount: TypeAlias = Annotated[float, Meta(ge=0, le=1e30)]
Fraction: TypeAlias = Annotated[float, Meta(ge=0, lt=1)]
# Such as (64, 32), 64 or "64,32".
Sizes: TypeAlias = tuple[int, ...] | int | str | None

_LEAST_ROWS_TO_SPLIT = 50
# Weights are averaged over about the last sixth of the steps.
_WEIGHT_AVERAGING = 6.0
# A network extrapolates badly, so numbers are clipped this fraction beyond their usual range.
_CLIP_MARGIN = 0.25
# An epoch counts as a gain if it lowers the validation loss by this fraction.
_LEAST_RELATIVE_GAIN = 1e-4


class Network(Learner, frozen=True, kw_only=True):
    hidden_layer_sizes: Sizes = None
    activation: Literal["relu", "logistic", "sigmoid", "tanh", "identity", "linear"] = "relu"
    loss: LossName = "squared_error"
    quantile: QuantileLevel | None = None
    solver: Literal["adam", "sgd"] = "adam"
    alpha: _Amount | None = None
    weight_decay: _Amount | None = None
    dropout: Fraction | None = None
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
        sizes_of(self.hidden_layer_sizes, "hidden_layer_sizes")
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
        for size in sizes_of(self.hidden_layer_sizes, "hidden_layer_sizes"):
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


def sizes_of(given: Sizes, setting: str) -> Shape:
    parts = re.findall(r"[^\s,()\[\]]+", "" if given is None else str(given))
    if not all(re.fullmatch("[1-9][0-9]{0,5}", part) for part in parts):
        raise InvalidInput(f"{setting} must be whole numbers above 0, such as 64,32; not {given!r}")
    return tuple(map(int, parts))


def _draw_among(draw: Augmenter, kept: Array) -> Augmenter:
    return lambda rows, random: draw(kept[rows], random)


def _draw_expanded(draw: Augmenter, step: Expand) -> Augmenter:
    return lambda rows, random: expanded(step, draw(rows, random))
