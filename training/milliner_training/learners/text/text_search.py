"""`--model auto` for a table with text."""

from dataclasses import replace
from typing import Any

import numpy as np
from msgspec import structs
from threadpoolctl import threadpool_limits

from milliner_models.errors import InvalidInput
from milliner_models.jit import clock
from milliner_models.spec.arrays import Array
from milliner_models.spec.step import Step
from milliner_training.core.examples import Examples
from milliner_training.core.learner import Context, Fitted, Learner
from milliner_training.core.metrics import cost, predict_scores
from milliner_training.core.model_size import megabytes
from milliner_training.core.sampling import SCORED_ROWS, sample
from milliner_training.learners.search.auto import Auto, study_seconds
from milliner_training.learners.search.criterion import Criterion
from milliner_training.learners.search.result import CurveModel, OutOfFold, SearchResult
from milliner_training.learners.search.trials import milliseconds
from milliner_training.learners.text.embedding import TEST_ROWS, Limits
from milliner_training.learners.text.with_text import TextFit, WithText

# For one row, and for the stored files. Beside the text, the search keeps its own limits.
TEXT_LIMITS = Limits(milliseconds=50.0, megabytes=200.0)

_SHARES = np.linspace(0, 1, 11)
# Other columns must lower the text's own loss by this fraction to be worth their models.
_LEAST_GAIN = 0.002


class TextSearch(WithText, frozen=True, kw_only=True):
    """Chooses a text model, searches for a model of its scores and the other columns, and blends
    the two. With many classes, that second model seldom matches the scores by itself.
    """

    def fit(self, examples: Examples, context: Context) -> SearchResult:
        started = clock.now()
        with threadpool_limits(1):
            text = self.fit_text(examples, context)
        assert text.selection is not None
        search, refit_seconds = self._within_limits(text, examples), text.seconds * (1 + TEST_ROWS)
        spare = refit_seconds + text.selection.embedding.test_seconds
        inner = self.fit_inner(text, search, context.sooner_by(min(spare, context.seconds_left())))
        learned, plain = examples.take(text.rows), WithText(**structs.asdict(self))
        link, leaderboard = text.link, self._leaderboard(text)
        curve = CurveModel("the text model", self.learner, 0.0)
        rows, scores = text.selection.rows, predict_scores(link, text.selection.logits)

        if isinstance(inner, SearchResult) and text.scored is not None:
            found, share = inner.out_of_fold, 0.0
            if width := len(text.step.bias):
                own = predict_scores(link, text.scored.X[found.rows, -width:].astype(float))
                criterion = Criterion(learned.take(found.rows), search.metric)
                share = _best_share(own, found.scores, criterion)
                found = replace(found, scores=share * own + (1 - share) * found.scores)
            rows, scores, plain = found.rows, found.scores, structs.replace(plain, text_share=share)
            leaderboard = [
                *(row | {"weight": round(row["weight"] * share, 3)} for row in leaderboard),
                *(
                    row | {"weight": round(row["weight"] * (1 - share), 3)}
                    for row in inner.details["leaderboard"]
                    if row["model"] != "blend"
                ),
            ]
            inner, curve = (None, curve) if share == 1 else (inner, inner.curve_model)

        fitted, seconds = plain.joined(text, examples, inner), clock.now() - started
        leaderboard.sort(key=lambda row: row["cost"])
        if sum(row["weight"] > 0 for row in leaderboard) > 1:
            settings, loss = "the candidates with a weight", cost(scores, learned.take(rows))
            leaderboard.insert(0, _row("blend", settings, loss, seconds, 1))
        seen = sample(learned, SCORED_ROWS if text.recipe.embedded == 1 else SCORED_ROWS // 30)
        seen_cost = cost(predict_scores(fitted.predictor, seen.X, context.threads), seen)
        sizes = [len(learned)] * (len(learned) < len(examples))
        sizes += (
            [inner.sample_size] if isinstance(inner, SearchResult) and inner.sample_size else []
        )
        for_curves = structs.replace(
            plain, learner=curve.learner, recipe=text.recipe, stands_alone=inner is None
        )
        return SearchResult(
            predictor=fitted.predictor,
            importances=fitted.importances,
            refit_learner=fitted.refit_learner
            and _InTime(
                learner=fitted.refit_learner, stand_in=fitted.predictor, seconds=refit_seconds
            ),
            details=fitted.details | {"leaderboard": leaderboard},
            is_cut_short=fitted.is_cut_short,
            notes=fitted.notes,
            out_of_fold=OutOfFold(text.rows[rows], scores, seen_cost),
            curve_model=CurveModel(
                curve.name, for_curves, curve.seconds + text.seconds * context.threads
            ),
            study_seconds=study_seconds(seconds),
            sample_size=min(sizes, default=None),
        )

    def _within_limits(self, text: TextFit, examples: Examples) -> Auto:
        """The search, with no more time and size than the text has left."""
        assert isinstance(self.learner, Auto) and text.selection is not None
        time = (
            milliseconds([text.step.compile(1)], examples.X) + text.selection.embedding.milliseconds
        )
        limits = self.rules.limits
        left = Limits(limits.milliseconds - time, limits.megabytes - megabytes(text.step))
        if min(left) <= 0:
            raise InvalidInput(
                f"No model of this text fits in max_milliseconds={limits.milliseconds:g} and "
                f"max_megabytes={limits.megabytes:g}. Raise them with --set."
            )
        return structs.replace(
            self.learner,
            max_milliseconds=min(self.learner.max_milliseconds, left.milliseconds),
            max_megabytes=min(self.learner.max_megabytes, left.megabytes),
        )

    def _leaderboard(self, text: TextFit) -> list[dict[str, Any]]:
        """Each term by itself. Its weight is its part of all the terms' weights."""
        selection, link = text.selection, text.link
        assert selection is not None
        weights = dict(zip(text.recipe.terms, text.recipe.weights, strict=True))
        return [
            _row(
                f"{trial.term.title}, on {self.columns.names[trial.term.column]!r}",
                trial.term.description,
                cost(
                    predict_scores(link, trial.calibration.logits([trial.scores])), selection.held
                ),
                trial.seconds,
                weights.get(trial.term, 0) / (sum(weights.values()) or 1),
            )
            for trial in selection.trials
        ]


class _InTime(Learner, frozen=True, kw_only=True):
    """A search's refit always gives a model as good as the scored one, which it may be."""

    learner: Learner
    stand_in: Step
    seconds: float

    def fit(self, examples: Examples, context: Context) -> Fitted:
        if context.seconds_left() > self.seconds / 2:
            with threadpool_limits(1):
                fitted = self.learner.fit(examples, context)
            if not fitted.is_cut_short:
                return fitted
        return Fitted(self.stand_in, is_cut_short=True)


def _best_share(own: Array, searched: Array, criterion: Criterion) -> float:
    """How much of the answer should be the text's `own`."""
    terms = criterion.terms(own), criterion.terms(searched)
    losses = [criterion.smooth_loss(share * terms[0] + (1 - share) * terms[1]) for share in _SHARES]
    is_enough = losses[-1] <= min(losses) * (1 + _LEAST_GAIN)
    return 1.0 if is_enough else float(_SHARES[np.argmin(losses)])


def _row(model: str, settings: str, loss: float, seconds: float, weight: float) -> dict[str, Any]:
    figures = {"cost": loss, "seconds": round(seconds, 2), "weight": round(weight, 3)}
    return {"model": model, "settings": settings, **figures}
