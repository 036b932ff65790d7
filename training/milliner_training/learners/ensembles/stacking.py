"""Stacking: a meta-model learns from what the first-level models say of rows they did not see."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated

import numpy as np
from msgspec import Meta, structs

from milliner_models.errors import InvalidInput
from milliner_models.spec.arrays import Array
from milliner_models.spec.step import Step
from milliner_models.steps.combine import Chain, Concat
from milliner_models.steps.dense import Scale
from milliner_training.core.examples import Examples
from milliner_training.core.learner import Context, Fitted, Learner, Pace
from milliner_training.core.metrics import cost, predict_scores
from milliner_training.core.splits import Split, folds
from milliner_training.learners.ensembles.members import (
    learner_of,
    learners_of,
    mean_importances,
    member_context,
)

# No fold goes on past this fraction of the time. The rest is for the meta-model.
_FOLDS_FRACTION = 0.65


class Stacking(Learner, frozen=True, kw_only=True):
    """`members` and `meta` are kinds with any settings, such as `tree,max_depth=8,linear`."""

    members: str | tuple[Learner, ...] = "tree,forest,linear"
    meta: str | Learner = "linear"
    folds: Annotated[int, Meta(ge=2, le=100)] = 5

    def __post_init__(self) -> None:
        if not learners_of(self.members, "members"):
            raise InvalidInput("A stack needs at least one member.")
        learner_of(self.meta, "meta")

    def fit(self, examples: Examples, context: Context) -> Fitted:
        return self.fit_on(folds(examples, self.folds, context.seed), examples, context)

    def fit_on(self, splits: Sequence[Split], examples: Examples, context: Context) -> Fitted:
        if not splits:
            raise InvalidInput("A stack needs rows both to learn from and to hold out.")
        learners = learners_of(self.members, "members")
        fits, done = len(learners) * (len(splits) + 1) + 1, 0

        def fit(learner: Learner, index: int, rows: Examples, stop_on: Examples | None) -> Fitted:
            nonlocal done
            own = replace(member_context(context, index), validation=stop_on)
            # Each gets an equal part of the time, so that the last has some too.
            fitted = learner.fit(rows, own.with_fraction(1 / (fits - done)))
            done += 1
            context.progress(done, fits)
            return fitted

        members = [fit(each, i, examples, context.validation) for i, each in enumerate(learners)]
        context = context.after(Concat([member.predictor for member in members]))
        # The folds keep what each member's fit chose, so the meta-model learns about those.
        refit_learners = [
            member.refit_learner or each for member, each in zip(members, learners, strict=True)
        ]
        predictions = np.zeros((len(examples), len(members), examples.outputs))
        used, pace = [], Pace(context.with_fraction(_FOLDS_FRACTION))
        for learn, held in splits:
            for index, learner in enumerate(refit_learners):
                step = fit(learner, index, examples.take(learn), None).predictor
                predictions[held, index] = predict_scores(step, examples.X[held], context.threads)
            used.append(held)
            if not pace.has_time():
                break

        scored = np.unique(np.concatenate(used))
        first: list[Step] = [Concat([member.predictor for member in members])]
        centre = np.zeros(1, np.float32)
        if examples.task == "regression":
            # The meta-model takes float32, which would merge answers that lie close and far from 0.
            centre[0] = np.median(examples.y)
            first.append(Scale(np.ones(1, np.float32), -centre))
        second = _second_level(examples, predictions - centre).take(scored)
        meta_learner = learner_of(self.meta, "meta")
        meta = fit(meta_learner, len(members), second, None)
        costs = [cost(predictions[scored, index], second) for index in range(len(members))]
        return Fitted(
            Chain([*first, meta.predictor]),
            mean_importances(members),
            structs.replace(
                self, members=tuple(refit_learners), meta=meta.refit_learner or meta_learner
            ),
            {"out_of_fold_costs": costs},
            len(used) < len(splits) or any(member.is_cut_short for member in (*members, meta)),
        )


def _second_level(examples: Examples, predictions: Array) -> Examples:
    X = predictions.reshape(len(predictions), -1).astype(np.float32)
    return replace(examples, X=X, levels=(0,) * X.shape[1])
