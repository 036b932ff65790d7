"""How the values of a version's columns and of its target were distributed."""

from dataclasses import replace

import msgspec
import numpy as np

from milliner_models.spec.arrays import Array
from milliner_models.spec.row_blocks import values_of
from milliner_models.spec.schema import Input, TableInput
from milliner_training.core.examples import Dataset, Examples
from milliner_training.pipeline.records.files import FORMAT

DISTRIBUTIONS_FILE = "distributions.json"

# The smallest value, every twentieth, and the largest.
QUANTILES = np.linspace(0, 1, 21)

_MOST_CELLS = 400_000
_FEWEST_ROWS = 1000


class Distribution(msgspec.Struct, frozen=True, omit_defaults=True):
    """Of one column. Zeros are counted apart, or a column of mostly zeros would show no scale."""

    rows: int
    gaps: int
    # Of each category, in the schema's order.
    counts: list[int] = []
    zeros: int = 0
    # Of the other values, with the column's offset added back. Empty if there are none.
    quantiles: list[float] = []

    @property
    def nonzeros(self) -> int:
        return self.rows - self.gaps - self.zeros


class Distributions(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    # In the schema's order. Pictures and recordings have none.
    columns: list[Distribution]
    # Over all the rows. For several labels, `counts` has the rows to which each applies.
    target: Distribution
    # How many of the rows are independent: the groups, where there are any.
    subjects: int
    # When the rows happened, if a column says so.
    times: Distribution | None = None


def record_distributions(dataset: Dataset) -> Distributions:
    """Of the data itself, to which a retrain's is compared, and not of any corrections."""
    examples, own = dataset.examples, dataset.own_rows
    most, rows = max(_MOST_CELLS // examples.values[0].size, _FEWEST_ROWS), own
    if len(own) > most:
        rows = own[np.sort(np.random.default_rng(0).choice(len(own), most, replace=False))]
    # Row numbers stand in for the pictures, which are then not copied.
    labels = replace(examples, X=np.arange(len(examples))).take(own)
    is_table = isinstance(dataset.input, TableInput)
    return Distributions(
        columns=column_distributions(examples.values[rows], dataset.input) if is_table else [],
        target=target_distribution(labels),
        subjects=count_subjects(labels),
        times=dataset.time and of_numbers(dataset.time.values[rows]),
    )


def column_distributions(X: Array, input: Input) -> list[Distribution]:
    """A text's is that of its length."""
    assert isinstance(input, TableInput)
    return [
        _of_categories(values, column.levels)
        if column.type == "category"
        else of_numbers(values.astype(np.float64) + column.offset)
        for values, column in zip(np.ascontiguousarray(values_of(X).T), input.columns, strict=True)
    ]


def target_distribution(examples: Examples) -> Distribution:
    if examples.task == "regression":
        return of_numbers(examples.y)
    if examples.task == "multilabel":
        return Distribution(len(examples), 0, examples.y.sum(axis=0).tolist())
    return _of_categories(examples.y, examples.outputs)


def count_subjects(examples: Examples) -> int:
    if examples.groups is None:
        return len(examples)
    return 1 + int(np.count_nonzero(np.diff(np.sort(examples.groups))))


def of_numbers(values: Array) -> Distribution:
    gaps = np.isnan(values)
    others = np.sort(values[~gaps & (values != 0)])
    places = np.round(QUANTILES * (len(others) - 1)).astype(np.intp)
    zeros = len(values) - int(gaps.sum()) - len(others)
    quantiles = others[places].tolist() if len(others) else []
    return Distribution(len(values), int(gaps.sum()), zeros=zeros, quantiles=quantiles)


def _of_categories(codes: Array, levels: int) -> Distribution:
    present = codes[~np.isnan(codes)].astype(np.intp)
    counts = np.bincount(present, minlength=levels).tolist()
    return Distribution(len(codes), len(codes) - len(present), counts)
