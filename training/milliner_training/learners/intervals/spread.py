"""A small model of which rows have larger errors than their prediction alone would suggest."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from msgspec import structs

from milliner_models.spec.arrays import Array
from milliner_models.spec.step import Step
from milliner_models.steps.combine import Average, Chain
from milliner_models.steps.dense import Scale
from milliner_models.steps.features import Select
from milliner_models.steps.text import Text
from milliner_models.steps.trees import Trees
from milliner_training.core.examples import Examples
from milliner_training.core.held_out import cross_fitting_folds, is_gain
from milliner_training.core.learner import Context, Learner
from milliner_training.core.metrics import predict_scores
from milliner_training.core.splits import Split
from milliner_training.learners.trees.boosting import Boosting
from milliner_training.nn.objective import Objective

# A leaf rests on many rows, so it gives none of them away.
SPREAD_TREES = Boosting(
    n_estimators=60,
    n_iter_no_change=5,
    learning_rate=0.2,
    max_depth=3,
    min_samples_leaf=30,
    reg_lambda=10.0,
    max_bins=32,
)

_FOLDS = 3
_FEWEST_ROWS = 100
# A smaller fraction of the targets' variance is not worth the time in each answer.
_LEAST_GAIN = 0.004
_WORDS_ALPHA, _WORDS_BYTES = 8.0, 1 << 18


class CrossFit(NamedTuple):
    step: Step
    # For each row, by a fit that had not learned from it.
    values: Array


class Term:
    """One thing that the spread may be learned from."""

    def fit(self, examples: Examples, folds: list[Split], context: Context) -> CrossFit | None:
        """None unless it explains some of the targets, whose mean is 0."""
        raise NotImplementedError


class Values(Term):
    """A learner on a table's columns but for its texts, or on a vector of features."""

    def __init__(self, learner: Learner, text_places: tuple[int, ...] = ()) -> None:
        self._learner, self._text_places = learner, text_places

    def fit(self, examples: Examples, folds: list[Split], context: Context) -> CrossFit | None:
        first: list[Step] = []
        if places := self._text_places:
            others = _other_columns(examples, places)
            first.append(Text(places, others, np.empty(0)))
            levels = np.take(examples.levels, others).tolist()
            examples = examples.with_columns(examples.values.take(others, axis=1), levels, ())
        values, fits = np.empty(len(examples)), []
        for learn, held in folds:
            validation = examples.take(held)
            fit = self._learner.fit(examples.take(learn), replace(context, validation=validation))
            values[held] = predict_scores(fit.predictor, validation.X)[:, 0]
            fits.append(fit)
        if not _explains(values, examples):
            return None
        typical = sorted(fits, key=lambda fit: fit.details.get("rounds", 0))[len(fits) // 2]
        final = (typical.refit_learner or self._learner).fit(examples, context)
        step = typical.predictor if final.is_cut_short else final.predictor
        return CrossFit(Chain([*first, *map(_without_counts, step.in_order())]), values)


class Words(Term):
    """Ridge regression on the n-grams of one of a table's texts."""

    def __init__(self, text_places: tuple[int, ...], column: int) -> None:
        self._text_places, self._column = text_places, column

    def fit(self, examples: Examples, folds: list[Split], context: Context) -> CrossFit | None:
        from milliner_training.learners.text.ngram_model import NgramModel

        model, everything = (
            NgramModel(examples, self._column, _WORDS_BYTES),
            np.arange(len(examples)),
        )
        *fits, final = model.fit(_WORDS_ALPHA, [*folds, (everything, everything[:0])], context)
        objective, values = Objective.of(examples), np.empty(len(examples))
        for (_, held), fit in zip(folds, fits, strict=True):
            values[held] = objective.centre + objective.spread * fit.scores[:, 0]
        if final.is_cut_short or not _explains(values, examples):
            return None
        others = _other_columns(examples, self._text_places)
        text = Text(self._text_places, others, final.bias, (model.stored(final.weights),))
        return CrossFit(
            Chain([text, Select(np.array([len(others)], np.int32)), objective.link]), values
        )


def fit_spread(examples: Examples, terms: Sequence[Term], context: Context) -> CrossFit | None:
    """The mean target, plus each term that helps with what those before it left unexplained."""
    folds = cross_fitting_folds(examples, _FOLDS, context.seed)
    if len(examples) < _FEWEST_ROWS or not folds:
        return None
    mean = float(np.average(examples.y, weights=examples.weights))
    steps, values = [], np.full(len(examples), mean)
    for term in terms:
        left = replace(examples, y=examples.y - values, times=None, monotone=())
        if not context.is_late() and (found := term.fit(left, folds, context)):
            steps.append(found.step)
            values += found.values
    if not steps:
        return None
    if len(steps) == 1 and isinstance(last := (own := steps[0].in_order())[-1], Trees):
        return CrossFit(Chain([*own[:-1], structs.replace(last, base=last.base + mean)]), values)
    total = Scale(np.array([float(len(steps))]), np.array([mean]))
    return CrossFit(Chain([Average(steps, [1.0] * len(steps)), total]), values)


def _explains(values: Array, examples: Examples) -> bool:
    return is_gain(examples.y**2, (examples.y - values) ** 2, examples, _LEAST_GAIN)


def _other_columns(examples: Examples, text_places: tuple[int, ...]) -> Array:
    return np.delete(np.arange(len(examples.levels), dtype=np.int64), text_places)


def _without_counts(step: Step) -> Step:
    return structs.replace(step, counts=None) if isinstance(step, Trees) else step
