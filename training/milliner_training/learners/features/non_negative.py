"""A target that was never negative is never predicted so."""

from dataclasses import replace

from milliner_models.steps.activations import Relu
from milliner_models.steps.combine import Chain
from milliner_training.core.examples import Examples
from milliner_training.core.learner import Context, Fitted, Learner


class NonNegative(Learner, frozen=True, kw_only=True):
    learner: Learner

    def fit(self, examples: Examples, context: Context) -> Fitted:
        fitted = self.learner.fit(examples, context)
        return replace(
            fitted,
            predictor=Chain([fitted.predictor, Relu()]),
            refit_learner=fitted.refit_learner and NonNegative(learner=fitted.refit_learner),
        )
