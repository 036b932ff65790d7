"""The study of a trained model, and how the terminal and the manifest show it."""

import math
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from milliner_models.spec.arrays import Array
from milliner_models.spec.predictions import UNFAMILIAR_INPUT
from milliner_training.core.examples import Examples
from milliner_training.core.learner import Context
from milliner_training.core.metrics import cost, guess, mean_over, row_losses
from milliner_training.core.options import DEFAULT_BUDGET
from milliner_training.pipeline.cross_validation import CrossValidation
from milliner_training.pipeline.trained import Trained
from milliner_training.report.baseline import choose_baseline, reference_cost
from milliner_training.report.curves import Curve, cost_curves
from milliner_training.report.diagnosis import Costs, Verdict, diagnose, explain, headline
from milliner_training.report.flags import Remedy
from milliner_training.report.history import history_of
from milliner_training.report.importances import ColumnShare, importances
from milliner_training.report.leakage import Leak, find_leaks
from milliner_training.report.proposals import Advisor
from milliner_training.report.remedies import remedies
from milliner_training.report.thresholds import PrecisionRecallCurve, precision_recall_curve
from milliner_training.report.warnings import Held, leak_warnings, missed_class_warnings
from milliner_training.report.wording import number

_NEGLIGIBLE_GAIN = 0.002
_FEWEST_EXAMPLES = 5
_FEWEST_RANKED = 30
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
    warnings: list[Remedy]
    leaks: list[Leak]
    importances: list[ColumnShare]
    importance_method: str
    learning_curve: Curve | None
    setting_curve: Curve | None
    precision_recall: PrecisionRecallCurve | None

    def text(self) -> str:
        costs = self.costs
        test = "test" if self.trained.dataset.test is None else "your test set"
        validation = f"validation {number(costs.validation)}, " if self.validated else ""
        lines = [
            f"Diagnosis: {headline(self.verdict)}. {explain(costs)}",
            f"  Cost J: baseline {number(costs.baseline)}, training {number(costs.train)}, "
            f"{validation}{test} {number(costs.test)}",
            f"  The baseline is {self.baseline_source}.",
            *(f"  Try: {remedy}" for remedy in self.remedies),
        ]
        if self.importances:
            leading = (f"{each.column!r} {each.share:.0%}" for each in self.importances[:4])
            lines.append(f"Leading columns: {', '.join(leading)}")
        if (share := self.trained.familiarity.share) is not None:
            lines.append(f"Unfamiliar: {share:.1%} of the test examples get {UNFAMILIAR_INPUT}.")
        return "\n".join([*lines, *(f"Warning: {warning}" for warning in self.warnings)])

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
                "warnings": self.warnings,
                "giveaways": self.leaks,
                "importances": self.importances[:_IMPORTANCES_KEPT],
                "learning_curve": self.learning_curve,
                "setting_curve": self.setting_curve,
            }
        )
        if (share := self.trained.familiarity.share) is not None:
            summary["unfamiliar"] = share
        return summary


def study(trained: Trained, validation: CrossValidation, context: Context) -> Study:
    """Any fits that this takes end by `context.deadline`."""
    table, output, out_of_fold = trained.table, trained.dataset.output, validation.out_of_fold
    shares, method = importances(trained, table, context.seconds_left()) if table else ([], "")
    leaks = find_leaks(trained.train, table, trained.dataset.hidden) if table else []
    reference = None if trained.is_cut_short else reference_cost(trained, validation, context)

    held = Held(trained.test, trained.test_predictions, is_test=True)
    if out_of_fold is not None:
        held = Held(trained.examples_at(out_of_fold.rows), out_of_fold.scores, is_test=False)
    estimate = mean_over(row_losses(held.scores, held.examples), held.examples)
    guesses = guess(trained.train, len(trained.test))
    baseline, source = choose_baseline(trained, estimate.value, reference)
    options = trained.options
    costs = Costs(
        constant=cost(guesses, trained.test),
        baseline=baseline,
        train=validation.train_cost,
        validation=estimate.value,
        test=trained.test_scores.cost.value,
        margin=estimate.high - estimate.value,
        low_loss_suffices=trained.test.task != "regression" and options.baseline is None,
        looks_ahead=trained.dataset.examples.times is not None,
        cut_short_by=(options.budget or DEFAULT_BUDGET) if trained.is_cut_short else None,
    )
    verdict = diagnose(costs)
    learning_curve, setting_curve = cost_curves(trained, validation, context)
    ratio = reference and reference / (estimate.value or math.inf)
    advisor = Advisor(trained, verdict, shares, setting_curve, ratio)
    history = history_of(trained, costs, validated=not held.is_test)
    has_room = verdict != "neither" or not costs.is_good_enough

    beats_guessing, guess_warnings = _against_guessing(guesses, trained, costs.constant)
    if not held.is_test:  # thresholds apply to the probabilities that callers get
        held = held._replace(scores=trained.calibrated(held.scores))
    precision_recall = precision_recall_curve(held.scores, held.examples, output)
    # No threshold helps a model that knows nothing.
    missed = missed_class_warnings(trained, held, precision_recall if beats_guessing else None)
    return Study(
        trained=trained,
        costs=costs,
        baseline_source=source,
        reference_cost=reference,
        validated=not held.is_test,
        verdict=verdict,
        remedies=remedies(advisor, history, validation, context) if has_room else [],
        beats_guessing=beats_guessing,
        warnings=[*leak_warnings(trained, leaks), *guess_warnings, *missed],
        leaks=leaks,
        importances=shares,
        importance_method=method,
        learning_curve=learning_curve,
        setting_curve=setting_curve,
        precision_recall=precision_recall,
    )


def _against_guessing(
    guesses: Array, trained: Trained, constant: float
) -> tuple[bool, list[Remedy]]:
    """Whether it beats a guess on the test set, and the warning if it does not in every way."""
    gains = row_losses(guesses, trained.test) - trained.test_losses
    if _is_significant(gains, trained.test, _NEGLIGIBLE_GAIN * constant):
        return True, []
    if _labels_beat(guesses, trained):  # as with a tree's pure leaves
        advice = "Its answers beat a guess, but its probabilities do not: do not rely on them"
        return True, [Remedy(advice, "")]
    auc = trained.test_scores.metrics.get("auc")
    if auc and auc.low > 0.5 + _NEGLIGIBLE_GAIN and len(gains) >= _FEWEST_RANKED:
        advice = (
            "It ranks examples better than a guess, but its probabilities do not clearly beat one"
        )
        return True, [Remedy(advice, "")]
    advice = "On the test set it is not measurably better than a guess of the average"
    needs = (
        "give it more time" if trained.is_cut_short else "look for other inputs, or more examples"
    )
    return False, [Remedy(f"{advice}: {needs}", "")]


def _is_significant(gains: Array, test: Examples, least: float) -> bool:
    """Whether the whole 95% interval of the mean gain lies above `least`."""
    return len(gains) >= _FEWEST_EXAMPLES and mean_over(gains, test).low > least


def _labels_beat(guesses: Array, trained: Trained) -> bool:
    test = trained.test
    if test.task != "classification":
        return False
    own, guessed = (each.argmax(axis=1) == test.y for each in (trained.test_predictions, guesses))
    return _is_significant(own.astype(np.float64) - guessed, test, _NEGLIGIBLE_GAIN)
