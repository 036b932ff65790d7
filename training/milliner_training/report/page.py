"""report.html: one file that needs no script and no network."""

import functools
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import numpy as np

from milliner_models.jit import cache
from milliner_models.spec.schema import Classification, Multilabel, Regression, tag_of
from milliner_training.core.metrics import positive_class
from milliner_training.report import mistakes, plots
from milliner_training.report.canvas import Plot
from milliner_training.report.diagnosis import explain, headline
from milliner_training.report.study import Study
from milliner_training.report.warnings import best_threshold_advice
from milliner_training.report.wording import label, number

_MOST_COLUMNS = 12
_MOST_CONFUSED_CLASSES = 30


class Chart(NamedTuple):
    title: str
    plot: Plot
    caption: str


def render(study: Study) -> str:
    trained, output = study.trained, study.trained.dataset.output
    names = [column.name for column in trained.table.columns] if trained.table else []
    shown = ([each.column for each in study.importances] or names)[:_MOST_COLUMNS]
    classes = [] if isinstance(output, Regression) else [label(name) for name in output.classes]
    has_matrix = isinstance(output, Classification) and len(classes) <= _MOST_CONFUSED_CLASSES
    leaderboard = trained.fitted.details.get("leaderboard", [])
    firsts = {row["model"].partition(",")[0]: row for row in reversed(leaderboard)}
    return _template().render(
        study=study,
        trained=trained,
        day=datetime.now(UTC).date(),
        input_kind=tag_of(trained.dataset.input),
        target=f"{len(classes)} labels" if isinstance(output, Multilabel) else output.target,
        headline=headline(study.verdict),
        explanation=explain(study.costs),
        guess=_constant_metrics(study),
        leaderboard=leaderboard,
        leaders=[row for row in leaderboard if row["weight"] or row in firsts.values()],
        curves=list(_curves(study)),
        charts=list(_test_charts(study, classes)),
        classes=classes,
        confusion=mistakes.confusion(trained).tolist() if has_matrix else None,
        class_scores=[]
        if isinstance(output, Regression)
        else mistakes.class_scores(trained.test, trained.test_predictions, output),
        columns=shown,
        text_columns=[names[place] for place in trained.table.text_places] if trained.table else [],
        mistakes=mistakes.worst_mistakes(trained, [names.index(name) for name in shown]),
    )


class _CompiledTemplates(jinja2.BytecodeCache):
    """Kept with the kernels, since compiling the template takes longer than most small fits."""

    def load_bytecode(self, bucket: jinja2.bccache.Bucket) -> None:
        bucket.bytecode_from_string(cache.read(self._entry(bucket)).get("code", b""))

    def dump_bytecode(self, bucket: jinja2.bccache.Bucket) -> None:
        cache.write(self._entry(bucket), {"code": bucket.bytecode_to_string()})

    def _entry(self, bucket: jinja2.bccache.Bucket) -> str:
        return f"report-{jinja2.__version__}-{bucket.checksum}"


@functools.cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        bytecode_cache=_CompiledTemplates(),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"number": number, "percent": _percent, "count": "{:,}".format}
    return environment.get_template("page.html")


def _percent(fraction: float | None) -> str:
    return "–" if fraction is None else f"{fraction:.1%}"


def _constant_metrics(study: Study) -> dict[str, Any]:
    """The scores of always giving the commonest or the average answer."""
    train, test, constant = study.trained.train, study.trained.test, study.costs.constant
    if train.task == "regression":
        return {"rmse": (2 * constant) ** 0.5, "mae": np.abs(test.y - train.y.mean()).mean()}
    if train.task == "multilabel":
        right = test.y == (train.y.mean(axis=0) > 0.5)
        return {"log_loss": constant, "label_accuracy": right.mean()}
    scores = {"log_loss": constant, "accuracy": (test.y == np.bincount(train.y).argmax()).mean()}
    output = study.trained.dataset.output
    if isinstance(output, Classification) and output.width == 2:
        rate = (test.y == positive_class(output, test.y)).mean()
        scores |= {"auc": 0.5, "average_precision": rate}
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
        yield Chart(
            "Predicted and actual",
            plots.predicted_and_actual(scores[:, 0], test.y),
            "A well calibrated model's dots lie evenly about the line.",
        )
        errors = test.y - scores[:, 0]
        low, high = map(number, np.quantile(errors, [0.05, 0.95]))
        caption = f"Nine errors in ten lie between {low} and {high}."
        yield Chart("Residuals", plots.residuals(errors), caption)
        return

    curve = study.precision_recall
    if curve is not None:
        subject = f"“{classes[curve.positive]}”"
        pair = scores[:, curve.positive], test.y == curve.positive
    elif isinstance(output, Multilabel):
        subject, pair = "each label", (scores.ravel(), test.y.ravel())
    else:
        subject, pair = "the predicted class", (scores.max(axis=1), scores.argmax(axis=1) == test.y)
    yield Chart(
        "Calibration",
        plots.calibration(*pair),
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
