"""`milliner evaluate`: a stored version's score on labelled data."""

from typing import Any

import msgspec
import numpy as np

from milliner_models.engines.engine import native_engine
from milliner_models.errors import InvalidInput
from milliner_models.runtimes.described import load_description
from milliner_models.spec.arrays import Array
from milliner_models.spec.description import Description
from milliner_models.spec.result import INTERVAL
from milliner_models.spec.schema import Classification, Multilabel, Regression, Target
from milliner_models.store import Manifest, Store
from milliner_models.system.cores import usable_cores
from milliner_training.core.coverage import Coverage, coverage_of
from milliner_training.core.examples import Examples
from milliner_training.core.metrics import (
    Estimate,
    Scores,
    guess,
    predict_examples,
    predict_in_chunks,
    score,
)
from milliner_training.pipeline.planning import read_labelled
from milliner_training.pipeline.records.seen_rows import was_trained_on


class Evaluation(msgspec.Struct, frozen=True):
    """`seen_rows` counts the rows whose features the model learned from, which flatter it.

    There is no `cost` for an imported file that gives classes with no probabilities. `at_training`
    is the version's test score, and `guess` that of always answering these rows' average.
    """

    name: str
    version: int
    rows: int
    cost: Estimate | None
    metrics: dict[str, Estimate]
    seen_rows: int
    unseen: Scores | None
    notes: list[str]
    at_training: Scores | None = None
    guess: Scores | None = None
    # For a regression that has intervals: on the rows that it did not learn from, if there are any.
    intervals: Coverage | None = None

    def __str__(self) -> str:
        whole = Scores(self.rows, self.cost or Estimate(0, 0, 0), self.metrics)
        lines = [f"{self.name} version {self.version} on {self.rows:,} rows: {whole}"]
        if self.seen_rows:
            lines.append(f"It learned from {self.seen_rows:,} of them, which flatters it.")
        if self.unseen:
            lines.append(f"On the other {self.unseen.rows:,}: {self.unseen}")
        if self.intervals:
            lines.append(str(self.intervals))
        if self.at_training:
            lines.append(f"At training, on {self.at_training.rows:,} rows: {self.at_training}")
        if self.guess:
            lines.append(f"Always guessing these rows' average: {self.guess}")
        return "\n".join([*lines, *self.notes])


def evaluate(
    store: Store,
    manifest: Manifest,
    data: Any,
    encoding: str | None = None,
    target: str | None = None,
) -> Evaluation:
    """`target` is for an imported model, whose file may name none."""
    if manifest.runtime == "onnx":
        return _evaluate_imported(store, manifest, data, encoding, target)
    description = load_description(store, manifest)
    output = description.output
    if not isinstance(output, Target):
        raise InvalidInput(f"{manifest.name} is a backbone: it gives features, not predictions.")
    if target is not None:
        if "source" not in manifest.origin or isinstance(output, Multilabel):
            raise InvalidInput(
                f"{manifest.name} knows its target: --target is for imported models."
            )
        output = msgspec.structs.replace(output, target=target)
    notes: list[str] = []
    recipe = manifest.origin.get("options", {})
    columns = recipe.get("weight"), recipe.get("files")
    examples = read_labelled(data, description.input, output, encoding, notes, *columns)
    predicted = predict_examples(description.predictor, examples, usable_cores())
    metric = recipe.get("metric")
    whole = score(predicted, examples, output, metric)
    seen = was_trained_on(store, manifest, examples.X)
    mixed = seen.any() and not seen.all()
    return Evaluation(
        manifest.name,
        manifest.version,
        whole.rows,
        whole.cost,
        whole.metrics,
        int(seen.sum()),
        score(predicted[~seen], examples.take(~seen), output, metric) if mixed else None,
        notes,
        msgspec.convert(manifest.origin.get("test"), Scores | None),
        score(guess(examples, len(examples)), examples, _without_threshold(output), metric),
        _coverage(description, examples.take(np.flatnonzero(~seen)) if mixed else examples),
    )


def _coverage(description: Description, examples: Examples) -> Coverage | None:
    output = description.output
    if not isinstance(output, Regression) or output.coverage is None:
        return None
    run = native_engine(description, usable_cores())

    def prediction_and_ends(X: Array) -> Array:
        outputs = run(X)
        return np.column_stack([outputs.prediction, outputs[INTERVAL]])

    found = predict_in_chunks(prediction_and_ends, examples.X)
    return coverage_of(found[:, 1:], found[:, 0], examples, output.coverage)


def _without_threshold(output: Target) -> Target:
    """It was chosen for the model, and would make a guess answer the rarer class."""
    is_classifier = isinstance(output, Classification)
    return msgspec.structs.replace(output, threshold=None) if is_classifier else output


def _evaluate_imported(
    store: Store, manifest: Manifest, data: Any, encoding: str | None, target: str | None
) -> Evaluation:
    from milliner_models.runtimes.imported import ImportedModel
    from milliner_training.data.tables.imported import score_imported

    if target is None:
        raise InvalidInput(
            f"{manifest.name} is an imported ONNX file: name the column of answers with --target."
        )
    notes: list[str] = []
    model = ImportedModel(store, manifest, usable_cores())
    rows, cost, metrics = score_imported(model, data, target, encoding, notes)
    return Evaluation(manifest.name, manifest.version, rows, cost, metrics, 0, None, notes)
