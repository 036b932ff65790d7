"""`train=all`: every layer of a pretrained ResNet learns, and then a head on its new features."""

import math
from dataclasses import replace
from typing import Annotated

import numpy as np
from msgspec import Meta, Struct, structs

from milliner_models.importers.backbone import resnet_backbone
from milliner_models.importers.vision.resnet.weights import ResNet
from milliner_models.spec.arrays import Array
from milliner_models.steps.backbone import Backbone
from milliner_training.core.examples import Examples
from milliner_training.core.learner import Context, Fitted, Learner
from milliner_training.core.sampling import sample_rows
from milliner_training.learners.media.augmentation import draw_pictures
from milliner_training.learners.media.head import CachingBackbone, HeadLearner
from milliner_training.nn.epochs import run_epochs
from milliner_training.nn.layers import Dense
from milliner_training.nn.objective import Objective
from milliner_training.nn.optimizers import Adam
from milliner_training.nn.resnet.network import ResNetFeatures
from milliner_training.nn.scaling import Rescaling
from milliner_training.nn.schedules import one_cycle
from milliner_training.nn.trainer import Trainer

import os

# Multiples of the learning rate, for the stem and each stage.
_RATES = eval(os.environ.get("RATES", "(0.25, 0.25, 0.5, 1.0, 1.0)"))
_HEAD_GAIN = float(os.environ.get("GAIN", 1))
_WANTED_STEPS, _FEWEST_EPOCHS, _MOST_EPOCHS = 150, 3, 20
_SCALED_PICTURES, _CALIBRATING_PICTURES = 256, 32
# Of the time. The rest is for the head.
_TUNING_FRACTION = 0.7


class Tuning(Struct, frozen=True):
    max_iter: Annotated[int, Meta(ge=1)] | None = None
    batch_size: Annotated[int, Meta(ge=1)] = 16
    learning_rate_init: Annotated[float, Meta(gt=0, le=1)] = 3e-3


class FineTuner(Learner, frozen=True, kw_only=True):
    """`resnet` is the head's backbone, as arrays."""

    head: HeadLearner
    resnet: ResNet
    tuning: Tuning

    def fit(self, examples: Examples, context: Context) -> Fitted:
        frozen = self.head.backbone
        if context.is_late():
            return replace(self.head.fit(examples, context), refit_learner=self, is_cut_short=True)
        X = _enlarged(examples.X, frozen)
        resnet, epochs, is_cut_short = self._tuned(X, examples, context)
        sample = X[sample_rows(np.arange(len(X)), _CALIBRATING_PICTURES)].transpose(0, 3, 1, 2)
        sample = np.broadcast_to(sample, (len(sample), 3, *X.shape[1:3])).astype(np.float32)
        tuned = resnet_backbone(resnet, frozen.height, frozen.width, sample).predictor
        assert isinstance(tuned, Backbone)
        head = structs.replace(self.head, backbone=CachingBackbone(*structs.astuple(tuned)))
        fitted = head.fit(examples, Context(context.seed, context.threads, None, context.deadline))
        return replace(
            fitted,
            refit_learner=self,
            details=fitted.details | {"epochs": epochs},
            is_cut_short=is_cut_short or fitted.is_cut_short,
        )

    def _tuned(self, X: Array, examples: Examples, context: Context) -> tuple[ResNet, int, bool]:
        """With the epochs that it took, and whether the deadline ended them."""
        objective, random = Objective.of(examples), np.random.default_rng(context.seed)
        body = ResNetFeatures(self.resnet, _RATES)
        layers = [body, self._scaling(examples.X, context.threads), Dense(objective.width)]
        shape = X.shape[1:]
        for layer in layers:
            shape = layer.build(shape, random)
        # Random output weights would send noise through what has been learned.
        layers[-1].weights[0].value[...] = 0

        batch, deadline = self.tuning.batch_size, context.with_fraction(_TUNING_FRACTION).deadline
        steps = math.ceil(len(X) / batch)
        epochs = self.tuning.max_iter or min(
            max(math.ceil(_WANTED_STEPS / steps), _FEWEST_EPOCHS), _MOST_EPOCHS
        )
        optimizer = Adam(self.tuning.learning_rate_init, beta_2=0.99)
        schedule = one_cycle(epochs * steps, deadline)
        trainer = Trainer(layers, objective.loss, optimizer, random, schedule=schedule)
        draw = draw_pictures(X) if self.head.augment else None

        def on_epoch_end(epoch: int, _: float) -> dict[str, float]:
            context.progress(epoch, epochs)
            return {}

        history = run_epochs(
            trainer,
            objective.samples(X, examples, draw),
            epochs=epochs,
            batch_size=batch,
            threads=context.threads,
            on_epoch_end=on_epoch_end,
            callbacks=[],
            deadline=deadline,
        )
        return body.resnet(), len(history), trainer.steps < epochs * steps

    def _scaling(self, X: Array, threads: int) -> Rescaling:
        """Centres the features, and gives each of their parts the same variance."""
        backbone = self.head.backbone
        found = backbone.compile(threads)(X[sample_rows(np.arange(len(X)), _SCALED_PICTURES)])
        parts = np.split(found.var(axis=0), np.cumsum(backbone.features)[:-1])
        factor = np.repeat(
            [_HEAD_GAIN * 10 / (part.sum() or 1) ** 0.5 for part in parts], backbone.features
        )
        return Rescaling(factor, -found.mean(axis=0) * factor)


def _enlarged(X: Array, backbone: Backbone) -> Array:
    """Small pictures, at the size at which the backbone sees them."""
    if X.shape[1:3] == (backbone.height, backbone.width):
        return X
    return X
