"""A network that takes raw pictures, and gives a predictor that does too."""

from dataclasses import replace

from msgspec import structs

from milliner_models.errors import InvalidInput
from milliner_models.spec.step import Step
from milliner_training.core.examples import Examples
from milliner_training.core.learner import Context, Fitted, Learner
from milliner_training.learners.linear.linear import Linear
from milliner_training.learners.media.augmentation import draw_pictures
from milliner_training.learners.networks.cnn import CNN
from milliner_training.learners.networks.mlp import MLP


class MediaNetwork(Learner, frozen=True, kw_only=True):
    """A network that learns from scratch, or from the network `start`."""

    learner: Linear | MLP | CNN
    augment: bool = True
    start: Step | None = None
    head_only: bool = False

    def fit(self, examples: Examples, context: Context) -> Fitted:
        draw = draw_pictures(examples.X) if self.augment else None
        if self.start is None:
            fitted = self.learner.fit(examples, context, draw)
        elif isinstance(self.learner, Linear):
            raise InvalidInput("To put a new output layer alone on a network: --set train=head.")
        else:
            fitted = self.learner.fit(examples, context, draw, self.start, self.head_only)
        return replace(fitted, refit_learner=structs.replace(self, learner=fitted.refit_learner))
