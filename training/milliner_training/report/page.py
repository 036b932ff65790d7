"""report.html: one file that needs no script and no network."""

from collections.abc import Iterator
from datetime import UTC, datetime

import numpy as np
from markupsafe import Markup

from milliner_models.spec.arrays import Array
from milliner_models.spec.schema import Classification, Multilabel, Regression, Target, tag_of
from milliner_training.core.held_out import weights_of
from milliner_training.core.metrics import guess, positive_class
from milliner_training.pipeline.final_fit import is_worth_refitting
from milliner_training.pipeline.provenance import library_versions
from milliner_training.report import plots
from milliner_training.report.amounts import Amounts
from milliner_training.report.canvas import Chart
from milliner_training.report.command import command_of
from milliner_training.report.confusion import Confusion, class_scores
from milliner_training.report.diagnosis import explain, headline
from milliner_training.report.mistakes import worst_mistakes
from milliner_training.report.study import Study
from milliner_training.report.templates import template
from milliner_training.report.warnings import best_threshold_advice
from milliner_training.report.wording import label

_MOST_COLUMNS = 12
# No user's text can be mistaken for this, since theirs is escaped.
_VERSION = Markup("<!--version-->")


def render(study: Study) -> str:
    """All but the version, which is chosen only when the model is stored."""
    trained, output = study.trained, study.trained.dataset.output
    names = [column.name for column in trained.table.columns] if trained.table else []
    shown = ([each.column for each in study.importances] or names)[:_MOST_COLUMNS]
    classes = [] if isinstance(output, Regression) else [label(name) for name in output.classes]
    positive = None
    if isinstance(output, Classification) and output.width == 2:
        positive = classes[positive_class(output, trained.test.y)]
    leaderboard = trained.fitted.details.get("leaderboard", [])
    firsts = {row["model"].partition(",")[0]: row for row in reversed(leaderboard)}
    return template("report/page.html").render(
        study=study,
        trained=trained,
        version=_VERSION,
        release=library_versions()["milliner"],
        command=command_of(trained),
        day=datetime.now(UTC).date(),
        input_kind=tag_of(trained.dataset.input),
        target=f"{len(classes)} labels" if isinstance(output, Multilabel) else output.target,
        amounts=Amounts.of_target(output),
        decision=_decision(output),
        positive=positive,
        is_refitted=is_worth_refitting(trained),
        headline=headline(study.verdict),
        explanation=explain(study.costs),
        guess=_constant_metrics(study),
        leaderboard=leaderboard,
        leaders=[row for row in leaderboard if row["weight"] or row in firsts.values()],
        curves=list(_curves(study)),
        charts=list(_test_charts(study, classes)),
        classes=classes,
        kind="label" if isinstance(output, Multilabel) else "class",
        confusion=Confusion(trained, classes) if isinstance(output, Classification) else None,
        class_scores=[]
        if isinstance(output, Regression)
        else class_scores(trained.test, trained.test_predictions, output),
        columns=shown,
        mistakes=worst_mistakes(trained, [names.index(name) for name in shown]),
    )


def with_version(page: bytes, version: int) -> bytes:
    return page.replace(_VERSION.encode(), b"%d" % version)


def _decision(output: Target) -> str:
    """How probabilities become an answer."""
    if isinstance(output, Regression):
        return ""
    if isinstance(output, Multilabel):
        return "A label applies when its probability is above the threshold of 0.5."
    if output.threshold is not None and output.positive is not None:
        name = label(output.classes[output.positive])
        return f"It says “{name}” when its probability reaches the threshold of {output.threshold}."
    if output.width == 2:
        return "It says the likelier class, so its threshold is 0.5."
    return f"It says the likeliest of {output.width:,} classes, with no threshold."


def _constant_metrics(study: Study) -> dict[str, float]:
    """The scores of always giving the commonest or the average answer."""
    test, constant = study.trained.test, study.costs.constant
    average, output = guess(study.trained.train, 1)[0], study.trained.dataset.output

    def mean(terms: Array) -> float:
        return float(np.average(terms, weights=test.weights))

    if test.task == "regression":
        return {"rmse": (2 * constant) ** 0.5, "mae": mean(np.abs(test.y - average))}
    if test.task == "multilabel":
        return {"log_loss": constant, "label_accuracy": mean((test.y == (average > 0.5)).mean(1))}
    scores = {"log_loss": constant, "accuracy": mean(test.y == average.argmax())}
    if isinstance(output, Classification) and output.width == 2:
        scores |= {"auc": 0.5, "average_precision": mean(test.y == positive_class(output, test.y))}
    return scores


def _curves(study: Study) -> Iterator[Chart]:
    if curve := study.learning_curve:
        yield Chart(
            "Learning curve",
            plots.costs(curve, "training examples", study.costs.baseline),
            "While the validation cost is falling, more examples will help. Curves that meet "
            f"above the baseline call for a richer model. Measured on {curve.model}.",
        )
    if curve := study.setting_curve:
        yield Chart(
            f"Cost against {curve.setting}",
            plots.costs(curve, curve.setting, study.costs.baseline),
            "The best setting is where the validation cost is lowest. "
            f"Measured on {curve.model}, with {curve.rows:,} examples.",
        )


def _test_charts(study: Study, classes: list[str]) -> Iterator[Chart]:
    trained = study.trained
    test, scores, output = trained.test, trained.test_predictions, trained.dataset.output
    if isinstance(output, Regression):
        amounts = Amounts(output.column)
        yield Chart(
            "Predicted and actual",
            plots.predicted_and_actual(scores[:, 0], test.y, amounts),
            "A well calibrated model's dots lie evenly about the line.",
        )
        errors = test.y - scores[:, 0]
        low, high = map(amounts.difference, np.quantile(errors, [0.05, 0.95]).tolist())
        caption = f"Nine errors in ten lie between {low} and {high}."
        yield Chart("Residuals", plots.residuals(errors, amounts), caption)
        return

    curve, weights = study.precision_recall, weights_of(test)
    if curve is not None:
        subject = f"“{classes[curve.positive]}”"
        pair = scores[:, curve.positive], test.y == curve.positive
    elif isinstance(output, Multilabel):
        subject, pair = "each label", (scores.ravel(), test.y.ravel())
        weights = weights.repeat(test.outputs)
    else:
        subject, pair = "the predicted class", (scores.max(axis=1), scores.argmax(axis=1) == test.y)
    yield Chart(
        "Calibration",
        plots.calibration(*pair, weights),
        f"Whether the {'calibrated ' * bool(trained.calibration)}probability of {subject} "
        "can be taken at its word. "
        "Larger dots hold more examples.",
    )
    if curve is not None and isinstance(output, Classification):
        yield Chart(
            "Precision and recall against the threshold",
            plots.precision_and_recall(curve, output.threshold or 0.5),
            f"For {subject}, on {'validation' if study.validated else 'test'} examples. "
            f"{best_threshold_advice(trained, curve, is_from_test=not study.validated)}.",
        )
