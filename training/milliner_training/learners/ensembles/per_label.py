"""Multi-label classification by one two-class model for each label."""

from dataclasses import replace

import numpy as np
from msgspec import structs

from milliner_models.steps.combine import Chain, Concat
from milliner_models.steps.features import Select
from milliner_training.core.examples import Examples
from milliner_training.core.learner import Context, Fitted, Learner
from milliner_training.learners.ensembles.members import (
    mean_importances,
    member_context,
)


class PerLabel(Learner, frozen=True):
    """`learner` serves every label, or has an entry for each."""

    learner: Learner | tuple[Learner, ...]

    def fit(self, examples: Examples, context: Context) -> Fitted:
        count = examples.outputs
        learners = self.learner if isinstance(self.learner, tuple) else (self.learner,) * count
        members = []
        for label, learner in enumerate(learners):
            # Each gets an equal part of the time, so that the last has some too.
            own = member_context(context, label).with_fraction(1 / (count - label))
            if own.validation is not None:
                own = replace(own, validation=_one_label(own.validation, label))
            members.append(learner.fit(_one_label(examples, label), own))
            context = context.after(members[-1].predictor)
            context.progress(label + 1, count)
        both = Concat([member.predictor for member in members])
        refit_learners = tuple(
            m.refit_learner or each for m, each in zip(members, learners, strict=True)
        )
        return Fitted(
            Chain([both, Select(np.arange(1, 2 * count, 2, dtype=np.int32))]),
            mean_importances(members),
            structs.replace(self, learner=refit_learners),
            {"labels": [member.details for member in members]},
            any(member.is_cut_short for member in members),
        )


def _one_label(examples: Examples, label: int) -> Examples:
    y = examples.y[:, label].astype(np.int32)
    return replace(examples, y=y, task="classification", outputs=2)
