"""Learners that take raw pictures or clips, and give predictors that do too."""

import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from msgspec import field, structs

from milliner_models.arrays import Array
from milliner_models.errors import InvalidInput
from milliner_models.steps.backbone import Backbone
from milliner_models.steps.base import Kernel, Step
from milliner_models.steps.combine import Chain
from milliner_models.steps.dense import Reshape
from milliner_models.steps.log_mel import LogMel
from milliner_training.comparison import fingerprints
from milliner_training.learning import Context, Examples, Fitted, Learner
from milliner_training.media.augmentation import draw_pictures, draw_recordings
from milliner_training.media.weighing import weigh_parts
from milliner_training.networks.learners import CNN, MLP, Linear
from milliner_training.networks.samples import Draw

# With fewer examples than this, the test rows are worth the time of a second fit.
_MOST_ROWS_TO_REFIT = 500
# A backbone is slow, so the head learns from a few fixed copies of each picture.
_WANTED_COPIES, _MOST_COPIES_EACH = 1200, 4
_PICTURES_AT_ONCE = 64


class NetworkLearner(Learner, frozen=True, kw_only=True):
    """A network that learns from nothing, or from the network `start`."""

    learner: Linear | MLP | CNN
    augment: bool = True
    log_mel: LogMel | None = None
    start: Step | None = None
    head_only: bool = False

    def fit(self, examples: Examples, context: Context) -> Fitted:
        draw = self._draw(examples.X) if self.augment else None
        if self.log_mel:
            run = self.log_mel.compile(context.threads)
            examples, context = replace(examples, X=run(examples.X)), _validating(context, run)
        if self.start is None:
            fitted = self.learner.fit(examples, context, draw)
        elif isinstance(self.learner, Linear):
            raise InvalidInput("To put a new output layer alone on a network: --set train=head.")
        else:
            fitted = self.learner.fit(examples, context, draw, self.start, self.head_only)
        cheap = fitted.settled and len(examples) <= _MOST_ROWS_TO_REFIT
        return replace(
            fitted,
            predictor=Chain([self.log_mel, fitted.predictor]) if self.log_mel else fitted.predictor,
            settled=structs.replace(self, learner=fitted.settled) if cheap else None,
        )

    def _draw(self, X: Array) -> Draw:
        if self.log_mel is None:
            return draw_pictures(X)
        draw, features = draw_recordings(X), self.log_mel.kernel(np.float32)
        return lambda rows, random: features(draw(rows, random))


class HeadLearner(Learner, frozen=True, kw_only=True):
    """A small network on a frozen backbone's features."""

    learner: Linear | MLP
    backbone: Backbone
    augment: bool = True
    # Features by a picture's fingerprint and its copy's number, so that a second fit is quick.
    known: dict[tuple[int, int], Array] = field(default_factory=dict)

    def fit(self, examples: Examples, context: Context) -> Fitted:
        copies = min(max(_WANTED_COPIES // len(examples), 1), _MOST_COPIES_EACH)
        backbone, done = self.backbone.compile(context.threads), 0
        most = len(examples) * (1 + copies * self.augment)

        def run(pictures: Array) -> Array:
            nonlocal done
            features, done = backbone(pictures), done + len(pictures)
            context.progress(min(done, most), most)
            return features

        features_of = self._features_of(examples.X, run)
        plain = features_of(*_plain(examples.X))
        # As `[1, width]`, since a network would scale a table's columns one by one again.
        weighing = Chain(
            [weigh_parts(plain, examples.y, self.backbone.features), Reshape((1, plain.shape[1]))]
        )
        weighed = weighing.compile(1)

        def draw(rows: Array, random: np.random.Generator) -> Array:
            late = context.deadline and time.monotonic() > context.deadline
            chosen = random.integers(1 if late else copies + 1, size=len(rows))
            return weighed(features_of(rows, chosen))

        held = _validating(context, lambda X: weighed(self._features_of(X, run)(*_plain(X))))
        # The head takes moments, and the backbone's time would be wasted on one cut short.
        fitted = self.learner.fit(
            replace(examples, X=weighed(plain)),
            Context(context.seed, context.threads, held.validation),
            draw if self.augment else None,
        )
        return replace(
            fitted,
            predictor=Chain([self.backbone, weighing, fitted.predictor]),
            settled=fitted.settled and structs.replace(self, learner=fitted.settled),
        )

    def _features_of(self, X: Array, run: Kernel) -> Callable[[Array, Array], Array]:
        """A function of row numbers and, for each, the number of its copy."""
        prints, draw = fingerprints(X).view(np.uint64), draw_pictures(X, share=1)

        def picture(row: int, copy: int) -> Array:
            random = np.random.default_rng([prints[row], copy])
            return np.asarray(draw(np.array([row]), random)[0] if copy else X[row])

        def features_of(rows: Array, copies: Array) -> Array:
            keys = list(zip(prints[rows].tolist(), copies.tolist(), strict=True))
            new = [place for place, key in enumerate(keys) if key not in self.known]
            for start in range(0, len(new), _PICTURES_AT_ONCE):
                part = new[start : start + _PICTURES_AT_ONCE]
                found = run(np.stack([picture(rows[place], copies[place]) for place in part]))
                self.known.update(zip((keys[place] for place in part), found, strict=True))
            return np.stack([self.known[key] for key in keys])

        return features_of


def _plain(X: Array) -> tuple[Array, Array]:
    """Every row, as its copy number 0: the picture itself."""
    return np.arange(len(X)), np.zeros(len(X), int)


def _validating(context: Context, features: Kernel) -> Context:
    held = context.validation
    return replace(context, validation=held and replace(held, X=features(held.X)))
