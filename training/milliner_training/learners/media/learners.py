"""A network that takes raw pictures or clips, and gives a predictor that does too."""

from dataclasses import replace

import numpy as np
from msgspec import structs

from milliner_models.errors import InvalidInput
from milliner_models.spec.arrays import Array
from milliner_models.spec.step import Step
from milliner_models.steps.combine import Chain
from milliner_models.steps.log_mel import LogMel
from milliner_training.core.examples import Examples
from milliner_training.core.learner import Context, Fitted, Learner
from milliner_training.learners.linear.linear import Linear
from milliner_training.learners.media.augmentation import draw_pictures, draw_recordings
from milliner_training.learners.networks.learners import CNN, MLP
from milliner_training.nn.training_data import Augmenter


class MediaNetwork(Learner, frozen=True, kw_only=True):
    """A network that learns from scratch, or from the network `start`."""

    learner: Linear | MLP | CNN
    augment: bool = True
    log_mel: LogMel | None = None
    start: Step | None = None
    head_only: bool = False

    def fit(self, examples: Examples, context: Context) -> Fitted:
        draw = self._draw(examples.X) if self.augment else None
        if self.log_mel:
            run = self.log_mel.compile(context.threads)
            examples, held = replace(examples, X=run(examples.X)), context.validation
            context = replace(context, validation=held and replace(held, X=run(held.X)))
        if self.start is None:
            fitted = self.learner.fit(examples, context, draw)
        elif isinstance(self.learner, Linear):
            raise InvalidInput("To put a new output layer alone on a network: --set train=head.")
        else:
            fitted = self.learner.fit(examples, context, draw, self.start, self.head_only)
        return replace(
            fitted,
            predictor=Chain([self.log_mel, fitted.predictor]) if self.log_mel else fitted.predictor,
            refit_learner=structs.replace(self, learner=fitted.refit_learner),
        )

    def _draw(self, X: Array) -> Augmenter:
        if self.log_mel is None:
            return draw_pictures(X)
        draw, features = draw_recordings(X), self.log_mel.kernel(np.float32)
        return lambda rows, random: features(draw(rows, random))
