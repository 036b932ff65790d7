"""What an option of `milliner predict` adds to the answers."""

import json
from collections.abc import Callable
from typing import NamedTuple

import polars as pl

from milliner_models.errors import InvalidInput
from milliner_models.explanations.background import no_background
from milliner_models.spec.arrays import Array
from milliner_models.spec.predictions import EXPLANATIONS, WINDOWS
from milliner_models.spec.result import ENDS, UNFAMILIARITY, tested_inputs
from milliner_models.spec.schema import AnyInput, AnyOutput, Regression, TableInput, TensorOutputs
from milliner_models.spec.windows import check_has_windows


class Extra(NamedTuple):
    """It is a declared field, or else an array of objects: each row's value as a reply has it."""

    # Given the model's name and schema, raises if the model cannot give it.
    check: Callable[[str, AnyInput, AnyOutput], None]
    columns: Callable[[Array, AnyInput, AnyOutput], list[pl.Series]]


def _check_intervals(name: str, _: AnyInput, output: AnyOutput) -> None:
    if not isinstance(output, Regression | TensorOutputs):
        raise InvalidInput(f"{name} has no intervals: only a regression has them.")
    if not isinstance(output, Regression) or output.coverage is None:
        raise InvalidInput(
            f"This version of {name} has no intervals, which are calibrated on rows that "
            "`milliner train` holds out. It was imported, published from Python or stored by an "
            "older release: train it with `milliner train`.",
            code="no_intervals",
        )


def _interval_columns(intervals: Array, *_: object) -> list[pl.Series]:
    return [pl.Series(name, ends) for name, ends in zip(ENDS, intervals.T, strict=True)]


def _check_is_tested(name: str, _: AnyInput, output: AnyOutput) -> None:
    if not tested_inputs(output):
        raise InvalidInput(
            f"{name} has no test for unfamiliar inputs. Training gives one to a model of "
            "pictures, sound or text."
        )


def _check_explains(name: str, input: AnyInput, _: AnyOutput) -> None:
    if not isinstance(input, TableInput):
        raise no_background(name, input)


def _explanation_columns(explanations: Array, input: AnyInput, _: AnyOutput) -> list[pl.Series]:
    assert isinstance(input, TableInput)
    columns = [pl.Series("base", [each["base"] for each in explanations], pl.Float64)]
    for column in input.columns:
        shares = [each["contributions"][column.name] for each in explanations]
        columns.append(pl.Series(f"contribution_{column.name}", shares, pl.Float64))
    for name in (input.columns[place].name for place in input.text_places):
        words = [json.dumps(each["words"][name], ensure_ascii=False) for each in explanations]
        columns.append(pl.Series(f"words_{name}", words, pl.String))
    return columns


# By its field's key, or else by its attribute on `Predictions`.
EXTRAS: dict[str, Extra] = {
    "intervals": Extra(_check_intervals, _interval_columns),
    EXPLANATIONS: Extra(_check_explains, _explanation_columns),
    # In a CSV file, windows add lines and not columns: see `by_window`.
    WINDOWS: Extra(lambda name, input, _: check_has_windows(name, input), lambda *_: []),
    UNFAMILIARITY: Extra(
        _check_is_tested, lambda values, *_: [pl.Series("unfamiliar", (values > 1).any(axis=1))]
    ),
}
