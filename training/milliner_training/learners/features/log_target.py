"""Learning the logarithm of a skewed target."""

from dataclasses import replace

import numpy as np
from msgspec import structs

from milliner_models.steps.combine import Chain
from milliner_models.steps.rescaling import Exponential
from milliner_training.core.examples import Examples
from milliner_training.core.learner import Context, Fitted, Learner
from milliner_training.core.metrics import predict_scores
from milliner_training.core.sampling import sample

_CORRECTION_ROWS = 5000


class LogTarget(Learner, frozen=True, kw_only=True):
    """Learns `log(y + shift)`, and never predicts much above the greatest target seen."""

    learner: Learner
    shift: float
    # A mean of logarithms understates the mean by this factor. None: measure it.
    correction: float | None = None

    def fit(self, examples: Examples, context: Context) -> Fitted:
        logged, validation = self._logged(examples), context.validation
        inner = replace(context, validation=validation and self._logged(validation))
        fitted = self.learner.fit(logged, inner)
        ceiling, correction = float(logged.y.max()), self.correction
        if correction is None:
            # Later rows would add their own period's luck to it.
            is_typical = validation is not None and examples.times is None
            subset = sample(validation if validation and is_typical else examples, _CORRECTION_ROWS)
            plain = np.exp(np.minimum(predict_scores(fitted.predictor, subset.X)[:, 0], ceiling))
            correction = float(plain @ (subset.y + self.shift) / (plain @ plain))
        refit_learner = structs.replace(
            self, learner=fitted.refit_learner or self.learner, correction=correction
        )
        inverse = Exponential(correction, self.shift, ceiling)
        return replace(
            fitted, predictor=Chain([fitted.predictor, inverse]), refit_learner=refit_learner
        )

    def _logged(self, examples: Examples) -> Examples:
        # The floor serves a target that is lower than any that the shift was chosen for.
        return replace(examples, y=np.log(np.maximum(examples.y + self.shift, self.shift / 2)))
