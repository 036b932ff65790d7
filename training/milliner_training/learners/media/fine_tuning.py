"""`train=all`: every layer of a pretrained ResNet learns, and then a head on its new features."""

import math
from dataclasses import replace
from typing import Annotated

import numpy as np
from msgspec import Meta, Struct, structs

from milliner_models.importers.backbone import resnet_backbone
from milliner_models.importers.vision.resnet.weights import ResNet
from milliner_models.steps.backbone import Backbone
from milliner_training.core.examples import Examples
from milliner_training.core.learner import Context, Fitted, Learner
from milliner_training.core.sampling import sample
from milliner_training.learners.media.head import CachingBackbone, HeadLearner
from milliner_training.learners.media.views import (
    Symmetries,
    draw_views,
    find_symmetries,
    with_patches,
)
from milliner_training.nn.layer import Layer
from milliner_training.nn.layers import Dense, Dropout
from milliner_training.nn.objective import Objective
from milliner_training.nn.optimizers import Adam
from milliner_training.nn.resnet.network import ResNetFeatures
from milliner_training.nn.scaling import Rescaling
from milliner_training.nn.schedules import one_cycle
from milliner_training.nn.trainer import Trainer

# Multiples of the learning rate, for the stem and each stage.
_RATES = (0.25, 0.25, 0.5, 1.0, 2.0)
_WANTED_STEPS, _FEWEST_EPOCHS, _MOST_EPOCHS = 600, 4, 40
# It learns from parts of pictures, at their own scale, which takes a third of the work.
_VIEW_FRACTION, _LEAST_VIEW_SIDE, _MOST_ZOOM = 4 / 7, 96, 1.25
# The length of each part of the features, and the dropout and the epochs of the head alone.
_FEATURE_LENGTH, _DROPOUT, _HEAD_EPOCHS, _HEAD_RATE = 3.0, 0.3, 10, 0.01
_PROBED_PICTURES, _CALIBRATING_PICTURES = 400, 32
# Of the time. The rest is for the last head.
_TUNING_FRACTION = 0.7


class Tuning(Struct, frozen=True):
    max_iter: Annotated[int, Meta(ge=1)] | None = None
    batch_size: Annotated[int, Meta(ge=1)] = 16
    learning_rate_init: Annotated[float, Meta(gt=0, le=1)] = 1.5e-3


class FineTuner(Learner, frozen=True, kw_only=True):
    """`resnet` is the head's backbone, as arrays."""

    head: HeadLearner
    resnet: ResNet
    tuning: Tuning

    def fit(self, examples: Examples, context: Context) -> Fitted:
        frozen, examples = self.head.backbone, examples.without_zero_weights()
        if context.is_late():
            return replace(self.head.fit(examples, context), refit_learner=self, is_cut_short=True)
        probed, symmetries = sample(examples, _PROBED_PICTURES), Symmetries()
        if self.head.augment:
            symmetries = find_symmetries(probed, frozen.compile(context.threads))
        for_tuning = context.with_fraction(_TUNING_FRACTION)
        resnet, is_cut_short = self._tuned(examples, probed, symmetries, for_tuning)

        size, some = (frozen.height, frozen.width), sample(probed, _CALIBRATING_PICTURES).X
        some = draw_views(some, size, 1, symmetries)(np.arange(len(some)), np.random.default_rng(0))
        planes = np.broadcast_to(some.transpose(0, 3, 1, 2), (len(some), 3, *size))
        tuned = resnet_backbone(resnet, *size, planes.astype(np.float32)).predictor
        assert isinstance(tuned, Backbone)
        backbone = CachingBackbone(*structs.astuple(tuned))
        backbone.vary_by(symmetries)
        head = structs.replace(self.head, backbone=backbone, is_tuned=True)
        fitted = head.fit(examples, Context(context.seed, context.threads, None, context.deadline))
        return replace(
            fitted,
            refit_learner=self,
            details=fitted.details | symmetries._asdict(),
            is_cut_short=is_cut_short or fitted.is_cut_short,
        )

    def _tuned(
        self, examples: Examples, probed: Examples, symmetries: Symmetries, context: Context
    ) -> tuple[ResNet, bool]:
        """With whether the deadline ended it."""
        objective, random = Objective.of(examples), np.random.default_rng(context.seed)
        height, width = self.head.backbone.height, self.head.backbone.width
        shrink = min(max(_VIEW_FRACTION, _LEAST_VIEW_SIDE / min(height, width)), 1)
        shrink, least_part = (shrink, shrink / _MOST_ZOOM) if self.head.augment else (1, 1)
        size = round(height * shrink), round(width * shrink)
        body = ResNetFeatures(self.resnet, _RATES)
        body.build(shape := (*size, examples.X.shape[3]), random)
        layers = [body, *self._first_head(probed, objective, random, context.threads)]

        batch = self.tuning.batch_size
        steps = math.ceil(len(examples) / batch)
        usual = min(max(math.ceil(_WANTED_STEPS / steps), _FEWEST_EPOCHS), _MOST_EPOCHS)
        epochs = self.tuning.max_iter or usual
        optimizer = Adam(self.tuning.learning_rate_init, beta_2=0.99)
        schedule = one_cycle(epochs * steps, context.deadline)
        trainer = Trainer(layers, objective.loss, optimizer, random, schedule=schedule)
        # Every batch is drawn, so this gives only the shape.
        blank = np.broadcast_to(np.uint8(0), (len(examples), *shape))
        draw = draw_views(examples.X, size, least_part, symmetries)
        if self.head.augment and examples.task == "classification":
            draw = with_patches(draw)
        samples = objective.samples(blank, examples, draw)
        for epoch in range(epochs):
            if context.is_late():
                break
            trainer.epoch(samples, batch, threads=context.threads, deadline=context.deadline)
            context.progress(epoch + 1, epochs)
        return body.resnet(), trainer.steps < epochs * steps

    def _first_head(
        self, probed: Examples, objective: Objective, random: np.random.Generator, threads: int
    ) -> list[Layer]:
        """Trained on the frozen features: a random one would send noise through the ResNet."""
        widths = self.head.backbone.features
        found = self.head.backbone.compile(threads)(probed.X)
        parts = np.split(found.var(axis=0), np.cumsum(widths)[:-1])
        factor = np.repeat([_FEATURE_LENGTH / (part.sum() or 1) ** 0.5 for part in parts], widths)
        scaling = Rescaling(factor, -found.mean(axis=0) * factor)
        layers = [scaling, Dropout(_DROPOUT), Dense(objective.width)]
        for layer in layers:
            layer.build(found.shape[1:], random)
        layers[-1].weights[0].value[...] = 0
        schedule = one_cycle(_HEAD_EPOCHS * math.ceil(len(found) / Tuning().batch_size), None)
        trainer = Trainer(layers, objective.loss, Adam(_HEAD_RATE), random, schedule=schedule)
        for _ in range(_HEAD_EPOCHS):
            trainer.epoch(objective.samples(found, probed), Tuning().batch_size)
        return layers
