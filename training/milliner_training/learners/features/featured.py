"""A learner behind a pipeline of feature steps: calendar, derived, clipped and polynomial."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from msgspec import structs

from milliner_models.spec.schema import TableInput
from milliner_models.steps.combine import Chain
from milliner_training.core.examples import Examples
from milliner_training.core.learner import Context, Fitted, Learner
from milliner_training.core.sampling import sample
from milliner_training.learners.ensembles.reference_model import boosting_for
from milliner_training.learners.features import blocks
from milliner_training.learners.features.blocks import Date, FeatureBlock, FeatureUnion, Pair
from milliner_training.learners.features.crosses import Cross, encoded

# Enough to rank columns, and quick.
_RANKING_SETTINGS = {
    "n_estimators": 60,
    "learning_rate": 0.15,
    "max_depth": 4,
    "colsample_bytree": 0.7,
}
_RANKING_ROWS = 50_000


def with_features(
    learner: Learner, table: TableInput, degree: int = 1, select: int | None = None
) -> Learner:
    dates = dates_of(table)
    if not dates and degree == 1 and select is None:
        return learner
    return Featured(learner=learner, dates=dates, degree=degree, select=select)


def dates_of(table: TableInput) -> tuple[Date, ...]:
    dates = ((place, column) for place, column in enumerate(table.columns) if column.type == "date")
    return tuple(Date(place, column.offset) for place, column in dates)


class DerivedFeatures(NamedTuple):
    """Arithmetic on pairs of columns, and target encodings of columns or of their crosses."""

    pairs: tuple[Pair, ...] = ()
    crosses: tuple[Cross, ...] = ()
    # Columns that their encodings stand in for.
    replaced: tuple[int, ...] = ()


class Featured(Learner, frozen=True, kw_only=True):
    """The fields take effect in order. Calendar features come after the table's own columns."""

    learner: Learner
    dates: tuple[Date, ...] = ()
    derived: DerivedFeatures = DerivedFeatures()
    # Whether to hold numbers near the range seen, lest one wild value make a wild prediction.
    clip: bool = False
    degree: int = 1
    # How many features to keep: those from which a quick boosted model gains most.
    select: int | None = None

    def fit(self, examples: Examples, context: Context) -> Fitted:
        unions, widths = [], []
        for make in self._stages(context):
            union = FeatureUnion(make(examples))
            unions.append(union)
            widths.append(examples.X.shape[1])
            examples = union.transform_training(examples)
            if context.validation is not None:
                context = replace(context, validation=union.transform(context.validation))

        fitted = self.learner.fit(examples, context)
        importances = fitted.importances
        for union, width in zip(unions[::-1], widths[::-1], strict=True):
            if importances is not None:
                importances = union.column_importances(importances, width)
        steps = [union.step for union in unions]
        return replace(
            fitted,
            predictor=Chain([*steps, fitted.predictor]) if steps else fitted.predictor,
            importances=importances,
            refit_learner=fitted.refit_learner
            and structs.replace(self, learner=fitted.refit_learner),
        )

    def _stages(self, context: Context) -> Iterator[Callable[[Examples], list[FeatureBlock]]]:
        pairs, crosses, replaced = self.derived
        if self.dates:
            yield lambda table: [*blocks.passthrough(table), blocks.calendar(self.dates)]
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
    quick = Context(seed=context.seed, threads=context.threads)
    learner = boosting_for(examples.task, **_RANKING_SETTINGS)
    gains = learner.fit(sample(examples, _RANKING_ROWS), quick)
    assert gains.importances is not None
    return [int(column) for column in np.argsort(-gains.importances, kind="stable")]
