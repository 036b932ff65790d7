"""The learner for a table with text. No other learner sees the texts, only their scores."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from msgspec import structs

from milliner_models.jit import clock
from milliner_models.spec.arrays import Array
from milliner_models.spec.step import Step
from milliner_models.steps.combine import Average, Chain
from milliner_models.steps.features import Select
from milliner_models.steps.text import Text
from milliner_training.core.examples import Examples
from milliner_training.core.learner import Context, Fitted, Learner
from milliner_training.core.metrics import predict_scores
from milliner_training.core.wrappers import innermost
from milliner_training.learners.text.caching_encoder import CachingEncoder
from milliner_training.learners.text.cross_fitting import cross_fitting_splits
from milliner_training.learners.text.sampling import affordable_characters, rows_within
from milliner_training.learners.text.selection import Rules, Selection
from milliner_training.learners.text.terms import TermFitter, TextRecipe
from milliner_training.nn.objective import Objective

# Of the time that is left, for fitting the terms that were chosen; and of that, for their folds.
_FIRST_FIT_FRACTION, _REFIT_FRACTION, _FOLDS_FRACTION = 0.5, 0.9, 0.8


class TextColumns(NamedTuple):
    places: tuple[int, ...]
    names: tuple[str, ...]
    # Those that may be learned from, by their places in the block of texts.
    usable: tuple[int, ...]


class TextFit(NamedTuple):
    """The text model, with what the next learner needs."""

    step: Text
    # From its scores to an answer.
    link: Step
    recipe: TextRecipe
    # The rows that it learned from, which may be only a sample.
    rows: Array
    # If another learner follows: those rows, with out-of-fold scores in place of their texts.
    scored: Examples | None
    # None if the recipe was given.
    selection: Selection | None
    # To fit the recipe again.
    seconds: float
    is_cut_short: bool


class WithText(Learner, frozen=True, kw_only=True):
    """`learner` gets the other columns, followed by the texts' out-of-fold scores."""

    learner: Learner
    columns: TextColumns
    # If so, the scores are the answer, and `learner` gives only its `alpha`, if it has one.
    stands_alone: bool = False
    encoder: CachingEncoder | None = None
    # In words, for the encoder.
    class_names: tuple[str, ...] = ()
    rules: Rules = Rules()
    # What an earlier fit chose.
    recipe: TextRecipe | None = None
    # The part of the answer that comes straight from the scores, and not from `learner`.
    text_share: float = 0.0

    def fit(self, examples: Examples, context: Context) -> Fitted:
        text = self.fit_text(examples, context)
        return self.joined(text, examples, self.fit_inner(text, self.learner, context))

    def fit_text(self, examples: Examples, context: Context) -> TextFit:
        started, is_followed = clock.now(), not self.stands_alone
        recipe = self.recipe if self.recipe and self.recipe.alpha == self._alpha else None
        most = (
            recipe.characters if recipe else affordable_characters(examples, is_followed, context)
        )
        rows = rows_within(examples, [self.columns.places[at] for at in self.columns.usable], most)
        learned, limits = examples.take(rows), self.rules.limits
        fitter = TermFitter(learned, self.encoder, self.class_names, limits.megabytes)
        needs_folds = is_followed or recipe is None
        validating, early = cross_fitting_splits(learned, context.seed) if needs_folds else ([], [])

        selection, has_vectors = None, True
        if recipe is None:
            selection = Selection(fitter, validating, is_followed, self.rules)
            recipe = selection.choose(self.columns.usable, self._alpha, context)
            recipe, started = recipe._replace(characters=most), clock.now()
            started -= selection.repeated_seconds
            context = context.sooner_by(selection.embedding.test_seconds)
        elif not fitter.embed(recipe.encoded_columns, recipe.embedded, context):
            recipe, has_vectors = recipe.without_encoder(), False
        context = context.with_fraction(_FIRST_FIT_FRACTION if selection else _REFIT_FRACTION)

        scores, scored = None, None
        if is_followed:
            for_folds = context.with_fraction(_FOLDS_FRACTION)
            scores = fitter.out_of_fold(recipe, [*validating, *early], for_folds)
        step, is_cut_short = fitter.fit(recipe, self.columns.places, context)
        if scores is not None:
            if not recipe.terms and len(step.columns):
                # Useless text must leave the table as it would be without it.
                step, rows = structs.replace(step, bias=np.empty(0)), np.arange(len(examples))
                scores = np.empty((len(rows), 0))
            scored = _with_scores(examples.take(rows), step, scores)
        link, seconds = Objective.of(learned).link, clock.now() - started
        is_cut_short = is_cut_short or not has_vectors
        return TextFit(step, link, recipe, rows, scored, selection, seconds, is_cut_short)

    def fit_inner(self, text: TextFit, learner: Learner, context: Context) -> Fitted | None:
        if text.scored is None:
            return None
        if held := context.validation:
            X = predict_scores(text.step, held.X, context.threads).astype(np.float32)
            held = held.with_columns(X, text.scored.levels, text.scored.monotone)
        return learner.fit(text.scored, replace(context.after(text.step), validation=held))

    def joined(self, text: TextFit, examples: Examples, inner: Fitted | None) -> Fitted:
        """The whole model, from the fit of the texts and that of the learner after them."""
        own: Step = text.link
        refit: Learner | None = self.learner
        if others := len(text.step.columns):
            own = Chain([Select(np.arange(len(text.step.bias), dtype=np.int32) + others), own])
        if inner is not None:
            refit, share = inner.refit_learner, self.text_share
            own = Average([inner.predictor, own], [1 - share, share]) if share else inner.predictor
        details = dict(inner.details) if inner else {}
        if text.selection:
            details["text"] = self._chosen(text.recipe)
        return Fitted(
            predictor=Chain([text.step, own]),
            importances=self._importances(text, inner),
            refit_learner=refit
            and structs.replace(self, learner=refit, recipe=text.recipe, stands_alone=not inner),
            details=details,
            is_cut_short=text.is_cut_short or bool(inner and inner.is_cut_short),
            notes=self._notes(text, len(examples)),
        )

    @property
    def _alpha(self) -> float | None:
        alpha: float | None = getattr(innermost(self.learner), "alpha", None)
        return alpha if self.stands_alone else None

    def _chosen(self, recipe: TextRecipe) -> dict[str, list[str]]:
        """For each column, what is read of it."""
        encoder = self.encoder.name if self.encoder else ""
        return {
            self.columns.names[column]: list(
                dict.fromkeys(
                    encoder if term.is_encoded else "n-grams"
                    for term in recipe.terms
                    if term.column == column
                )
            )
            for column in self.columns.usable
        }

    def _notes(self, text: TextFit, rows: int) -> tuple[str, ...]:
        if text.selection is None:
            return ()
        notes = [
            f"The text in {name!r} is read with {' and '.join(parts)}."
            if parts
            else f"The text in {name!r} did not help in validation, so the model does not read it."
            for name, parts in self._chosen(text.recipe).items()
        ]
        if (reason := text.selection.without_encoder) and self.encoder:
            notes.append(f"The sentence encoder {self.encoder.name} is not used: {reason}.")
        elif text.recipe.embedded < 1 and text.recipe.encoded_columns:
            notes.append(f"Only {text.recipe.embedded:.0%} of the rows were embedded, for time.")
        if len(text.rows) < rows:
            notes.append(
                f"For time or memory, it learned from {len(text.rows):,} of {rows:,} rows."
            )
        return tuple(notes)

    def _importances(self, text: TextFit, inner: Fitted | None) -> Array | None:
        """The scores' importance is divided among the texts by what each gains alone."""
        others, gains = text.step.columns, np.zeros(len(self.columns.places))
        known = inner.importances if inner else np.append(np.zeros(len(others)), 1)
        if known is None:
            return None
        for term, gain in zip(text.recipe.terms, text.recipe.gains, strict=True):
            gains[term.column] = max(gains[term.column], gain)
        importances = np.zeros(len(others) + len(gains))
        importances[others] = known[: len(others)]
        of_scores = known[len(others) :].sum()
        importances[list(self.columns.places)] = of_scores * gains / (gains.sum() or 1)
        return importances


def _with_scores(examples: Examples, step: Text, scores: Array) -> Examples:
    X = np.concatenate([examples.values[:, step.columns], scores], axis=1, dtype=np.float32)
    levels, signs = (
        [*(each[column] for column in step.columns), *[0] * scores.shape[1]]
        for each in (examples.column_levels, examples.column_signs)
    )
    return examples.with_columns(np.ascontiguousarray(X), levels, signs)
