"""A learner behind a pipeline of feature steps: calendar, derived, clipped and polynomial."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from msgspec import structs

from milliner_models.steps.combine import Chain
from milliner_training.core.examples import Dataset, Examples
from milliner_training.core.learner import Context, Fitted, Learner
from milliner_training.core.sampling import sample
from milliner_training.learners.ensembles.reference_model import boosting_for
from milliner_training.learners.features import blocks
from milliner_training.learners.features.base import BaseFeatures, base_features
from milliner_training.learners.features.blocks import FeatureBlock, FeatureUnion, Pair
from milliner_training.learners.features.crosses import Cross, encoded
from milliner_training.learners.features.level import LevelOffset

# Enough to rank columns, and quick.
_RANKING_SETTINGS = {
    "n_estimators": 60,
    "learning_rate": 0.15,
    "max_depth": 4,
    "colsample_bytree": 0.7,
}
_RANKING_ROWS = 50_000
# The fraction of the time left that ranking may take.
_RANKING_TIME = 0.3


def with_features(
    learner: Learner, dataset: Dataset, degree: int = 1, select: int | None = None
) -> Learner:
    base = base_features(dataset)
    if base.is_plain and degree == 1 and select is None:
        return learner
    return Featured(learner=learner, base=base, degree=degree, select=select)


class DerivedFeatures(NamedTuple):
    """Arithmetic on pairs of columns, and target encodings of columns or of their crosses."""

    pairs: tuple[Pair, ...] = ()
    crosses: tuple[Cross, ...] = ()
    # Columns that their encodings stand in for.
    replaced: tuple[int, ...] = ()


class Featured(Learner, frozen=True, kw_only=True):
    """The fields take effect in order."""

    learner: Learner
    base: BaseFeatures = BaseFeatures()
    derived: DerivedFeatures = DerivedFeatures()
    # Whether to hold numbers near the range seen, lest one wild value make a wild prediction.
    clip: bool = False
    degree: int = 1
    # How many features to keep: those from which a quick boosted model gains most.
    select: int | None = None

    def fit(self, examples: Examples, context: Context) -> Fitted:
        unions: list[FeatureUnion] = []
        widths, offset = [], None
        for make in self._stages(context):
            union = FeatureUnion(make(examples))
            widths.append(examples.X.shape[1])
            examples, validation = union.transform_training(examples), context.validation
            validation = validation and union.transform(validation)
            if not unions and self.base.time_columns and examples.task == "regression":
                offset = LevelOffset.of(examples)
                examples = offset.subtracted(examples)
                validation = validation and offset.subtracted(validation)
            unions.append(union)
            context = replace(context, validation=validation)

        fitted = self.learner.fit(examples, context)
        importances = fitted.importances
        for union, width in zip(unions[::-1], widths[::-1], strict=True):
            if importances is not None:
                importances = union.column_importances(importances, width)
        steps = [*(union.step for union in unions), fitted.predictor]
        if offset:
            steps = [steps[0], offset.added_to(Chain(steps[1:]))]
        return replace(
            fitted,
            predictor=Chain(steps) if unions else fitted.predictor,
            importances=importances,
            refit_learner=fitted.refit_learner
            and structs.replace(self, learner=fitted.refit_learner),
        )

    def _stages(self, context: Context) -> Iterator[Callable[[Examples], list[FeatureBlock]]]:
        pairs, crosses, replaced = self.derived
        if not self.base.is_plain:
            yield self.base.blocks
        if pairs or crosses:
            yield lambda table: [
                *blocks.passthrough(table, without=replaced),
                *blocks.paired(pairs),
                *([encoded(table, crosses, context.seed)] if crosses else []),
            ]
        if self.clip:
            yield lambda table: [blocks.clipped(table)]
        if self.degree > 1:
            yield lambda table: [*blocks.passthrough(table), *blocks.polynomial(table, self.degree)]
        if self.select is not None:
            yield lambda table: blocks.passthrough(
                table, without=_rank_columns(table, context)[self.select :]
            )


def _rank_columns(examples: Examples, context: Context) -> list[int]:
    """The columns, from the most useful to the least."""
    quick = Context(
        context.seed, context.threads, deadline=context.with_fraction(_RANKING_TIME).deadline
    )
    learner = boosting_for(examples.task, **_RANKING_SETTINGS)
    gains = learner.fit(sample(examples, _RANKING_ROWS), quick)
    assert gains.importances is not None
    return [int(column) for column in np.argsort(-gains.importances, kind="stable")]
