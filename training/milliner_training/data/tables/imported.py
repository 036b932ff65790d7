"""An imported ONNX model's score on a table. Its outputs tell what kind of model it is."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl

from milliner_models.columns.category.grammar import GAP, CategoryCodes
from milliner_models.columns.category.series import matched_codes
from milliner_models.columns.table import Table, Wanted, check_flat, distinct, shown
from milliner_models.errors import InvalidInput, listed
from milliner_models.inputs.files.reader import read_table
from milliner_models.inputs.input_names import InputNames
from milliner_models.inputs.names import pick_columns
from milliner_models.inputs.tensors import instances, output_columns
from milliner_models.runtimes.imported import ImportedModel
from milliner_models.spec.arrays import Array
from milliner_models.spec.result import PROBABILITY
from milliner_models.spec.schema import Classification, Regression
from milliner_training.core.metrics import Estimate, score
from milliner_training.data.tables.targets import TargetValues, read_target


class ImportedScore(NamedTuple):
    """Classes that come with no probabilities have no cost."""

    rows: int
    cost: Estimate | None
    metrics: dict[str, Estimate]


def score_imported(
    model: ImportedModel, data: Any, target: str, encoding: str | None, notes: list[str]
) -> ImportedScore:
    table = read_table(data, Wanted([target, *InputNames(model.input).wanted]), encoding)
    (truth,) = pick_columns(table, [target], "--target")
    check_flat(truth, table)
    if not table.height:
        raise InvalidInput("The table has a header but no rows.")
    predictions = model.predict(instances(table, model.input, [truth.name])).predictions
    notes += table.habits.notes
    columns = output_columns(predictions, model.output)
    scores, answers, has_cost = _beside(columns, truth, table)
    known = answers.known_rows(notes)
    whole = score(scores[known], answers.examples(scores[known]), answers.output)
    if has_cost:
        return ImportedScore(whole.rows, whole.cost, whole.metrics)
    return ImportedScore(whole.rows, None, {"accuracy": whole.metrics["accuracy"]})


def _beside(
    columns: list[pl.Series], truth: pl.Series, table: Table
) -> tuple[Array, TargetValues, bool]:
    """The model's scores, the right answers, and whether the scores are more than a choice."""
    first = columns[0]
    if chances := [column for column in columns if column.name.startswith(PROBABILITY)]:
        classes = tuple(column.name.removeprefix(PROBABILITY) for column in chances)
        answers = read_target([truth], table, Classification(truth.name, classes))
        return pl.DataFrame(chances).to_numpy(), answers, True
    if first.name == "prediction" and first.dtype.is_float():
        answers = read_target([truth], table, Regression(truth.name, 1.0))
        return first.to_numpy()[:, None], answers, True
    if first.name != "prediction":
        # A score for each class, as networks give: the classes are numbered from 0.
        output = first.name.removesuffix("0")
        parts = [column for column in columns if column.name.startswith(output)]
        first = pl.Series(pl.DataFrame(parts).to_numpy().argmax(axis=1))
    labels, chosen = distinct(first)
    codes = matched_codes(truth, CategoryCodes(labels))
    if not (codes >= 0).any():
        raise InvalidInput(
            f"No value of {shown(truth.name)} is among the model's answers: "
            f"{listed([shown(label) for label in sorted(labels)], 12)}."
        )
    # Scored as two classes, wrong and right, since the model's own are not all known.
    right = (codes == chosen).astype(np.int64)
    answers = TargetValues(Classification(truth.name, (0, 1)), np.ones_like(right), codes != GAP)
    return np.eye(2)[right], answers, False
