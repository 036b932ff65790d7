"""Learning what an additive model leaves unexplained."""

from dataclasses import replace

import numpy as np
from msgspec import structs

from milliner_models.steps.combine import Chain, Concat
from milliner_models.steps.dense import Dense
from milliner_training.core.examples import Examples
from milliner_training.core.learner import Context, Fitted, Learner
from milliner_training.core.metrics import predict_scores
from milliner_training.learners.linear.linear import Linear

_BINS = 8
_TIME_FRACTION = 0.4


class OnResiduals(Learner, frozen=True, kw_only=True):
    """For regression. Trees spend many steps on a slope, which this gives them for nothing."""

    learner: Learner

    def fit(self, examples: Examples, context: Context) -> Fitted:
        quick = Context(context.seed, context.threads, None, context.deadline)
        additive = Linear(bins=_BINS).fit(examples, quick.with_fraction(_TIME_FRACTION)).predictor

        def residuals(some: Examples) -> Examples:
            return replace(some, y=some.y - predict_scores(additive, some.X, context.threads)[:, 0])

        validation = context.validation and residuals(context.validation)
        fitted = self.learner.fit(residuals(examples), replace(context, validation=validation))
        add = Dense(np.ones((2, 1), np.float32), np.zeros(1, np.float32))
        return replace(
            fitted,
            predictor=Chain([Concat([additive, fitted.predictor]), add]),
            # The inner learner's are only of what was left.
            importances=None,
            refit_learner=structs.replace(self, learner=fitted.refit_learner or self.learner),
        )
