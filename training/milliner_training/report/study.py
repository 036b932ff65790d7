"""The study of a trained model, and how the terminal and the manifest show it."""

import shlex
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from milliner_models.spec.arrays import Array
from milliner_models.spec.schema import Classification
from milliner_training.core.examples import Examples
from milliner_training.core.learner import Context
from milliner_training.core.metrics import cost, guess, mean_with_interval, row_losses
from milliner_training.pipeline.cross_validation import CrossValidation
from milliner_training.pipeline.trained import Trained
from milliner_training.report.baseline import choose_baseline, reference_cost
from milliner_training.report.curves import Curve, cost_curves
from milliner_training.report.diagnosis import Costs, Verdict, diagnose, explain, headline
from milliner_training.report.importances import ColumnShare, importances
from milliner_training.report.leakage import find_leaks
from milliner_training.report.remedies import Remedy, remedies
from milliner_training.report.thresholds import PrecisionRecallCurve, precision_recall_curve
from milliner_training.report.wording import label, number

_POOR_RECALL = 0.3
_NEGLIGIBLE_GAIN = 0.002
_FEWEST_EXAMPLES = 5
_IMPORTANCES_KEPT = 30


@dataclass(frozen=True, kw_only=True)
class Study:
    trained: Trained
    costs: Costs
    baseline_source: str
    # A quick boosted model's validation cost, where one was fitted for a baseline.
    reference_cost: float | None
    # False where nothing was cross-validated, and the test rows stand in for validation rows.
    validated: bool
    verdict: Verdict
    remedies: list[Remedy]
    beats_guessing: bool
    # Its labels beat a guess and its probabilities do not, as with a tree's pure leaves.
    is_overconfident: bool
    leaks: list[ColumnShare]
    importances: list[ColumnShare]
    importance_method: str
    learning_curve: Curve | None
    setting_curve: Curve | None
    precision_recall: PrecisionRecallCurve | None

    def warnings(self) -> list[Remedy]:
        found = [
            Remedy(
                f"The column {leak.column!r} alone explains {leak.share:.0%} of the "
                "target. If it is unknown when you predict, the scores are too good. Leave it out",
                f"--drop={shlex.quote(leak.column)}",
            )
            for leak in self.leaks
        ]
        if not self.beats_guessing:
            advice = "On the test set it is not measurably better than a guess of the average"
            found.append(Remedy(f"{advice}: look for other inputs, or more examples"))
        if self.is_overconfident:
            advice = "Its answers beat a guess, but its probabilities do not: do not rely on them"
            found.append(Remedy(advice))
        return found + self._threshold_warning()

    def text(self) -> str:
        costs = self.costs
        validation = f"validation {number(costs.validation)}, " if self.validated else ""
        lines = [
            f"Diagnosis: {headline(self.verdict)}. {explain(costs)}",
            f"  Cost J: baseline {number(costs.baseline)}, training {number(costs.train)}, "
            f"{validation}test {number(costs.test)}",
            f"  The baseline is {self.baseline_source}.",
            *(f"  Try: {remedy}" for remedy in self.remedies),
        ]
        if self.importances:
            leading = (f"{each.column!r} {each.share:.0%}" for each in self.importances[:4])
            lines.append(f"Leading columns: {', '.join(leading)}")
        return "\n".join([*lines, *(f"Warning: {warning}" for warning in self.warnings())])

    def summary(self) -> dict[str, Any]:
        """For the manifest, so it holds no example's values."""
        summary: dict[str, Any] = msgspec.to_builtins(
            {
                "diagnosis": self.verdict,
                "J_train": self.costs.train,
                "J_cv": self.costs.validation if self.validated else None,
                "J_test": self.costs.test,
                "J_constant": self.costs.constant,
                "baseline": self.costs.baseline,
                "baseline_source": self.baseline_source,
                "beats_guessing": self.beats_guessing,
                "remedies": self.remedies,
                "warnings": self.warnings(),
                "giveaways": self.leaks,
                "importances": self.importances[:_IMPORTANCES_KEPT],
                "learning_curve": self.learning_curve,
                "setting_curve": self.setting_curve,
            }
        )
        return summary

    def _threshold_warning(self) -> list[Remedy]:
        curve, output = self.precision_recall, self.trained.dataset.output
        if curve is None or not isinstance(output, Classification) or output.threshold:
            return []
        now, best = curve.recall[curve.place_of(0.5)], curve.best
        if now >= _POOR_RECALL or curve.positives < _FEWEST_EXAMPLES or not self.beats_guessing:
            return []
        name = label(output.classes[curve.positive])
        advice = (
            f"It finds only {now:.0%} of the {name!r} examples. A lower threshold finds "
            f"{curve.recall[best]:.0%}, and {curve.precision[best]:.0%} of those it flags are right"
        )
        return [
            Remedy(advice, f"--positive={shlex.quote(name)} --threshold {curve.thresholds[best]:g}")
        ]


def study(trained: Trained, validation: CrossValidation, context: Context) -> Study:
    """Any fits that this takes end by `context.deadline`."""
    table, output, out_of_fold = trained.table, trained.dataset.output, validation.out_of_fold
    shares, method = importances(trained, table) if table else ([], "")
    leaks = find_leaks(trained.train, table) if table else []
    reference = reference_cost(trained, validation, context)
    learning_curve, setting_curve = cost_curves(trained, validation, context)

    held, held_scores = trained.test, trained.test_predictions
    if out_of_fold is not None:
        held, held_scores = trained.examples_at(out_of_fold.rows), out_of_fold.scores
    estimate = mean_with_interval(row_losses(held_scores, held), held.groups)
    guesses = guess(trained.train, len(trained.test))
    baseline, source = choose_baseline(trained, estimate.value, reference)
    costs = Costs(
        constant=cost(guesses, trained.test),
        baseline=baseline,
        train=validation.train_cost,
        validation=estimate.value,
        test=trained.test_scores.cost.value,
        margin=estimate.high - estimate.value,
        low_loss_suffices=held.task != "regression" and trained.options.baseline is None,
    )
    gains = row_losses(guesses, trained.test) - trained.test_losses
    beats_guessing = _is_significant(gains, trained.test, _NEGLIGIBLE_GAIN * costs.constant)
    is_overconfident = not beats_guessing and _labels_beat(guesses, trained)
    verdict = diagnose(costs)
    return Study(
        trained=trained,
        costs=costs,
        baseline_source=source,
        reference_cost=reference,
        validated=out_of_fold is not None,
        verdict=verdict,
        remedies=remedies(verdict, trained, shares, setting_curve),
        beats_guessing=beats_guessing or is_overconfident,
        is_overconfident=is_overconfident,
        leaks=leaks,
        importances=shares,
        importance_method=method,
        learning_curve=learning_curve,
        setting_curve=setting_curve,
        precision_recall=precision_recall_curve(held_scores, held, output),
    )


def _is_significant(gains: Array, test: Examples, least: float) -> bool:
    """Whether the whole 95% interval of the mean gain lies above `least`."""
    return len(gains) >= _FEWEST_EXAMPLES and mean_with_interval(gains, test.groups).low > least


def _labels_beat(guesses: Array, trained: Trained) -> bool:
    test = trained.test
    if test.task != "classification":
        return False
    own, guessed = (each.argmax(axis=1) == test.y for each in (trained.test_predictions, guesses))
    return _is_significant(own.astype(np.float64) - guessed, test, _NEGLIGIBLE_GAIN)
