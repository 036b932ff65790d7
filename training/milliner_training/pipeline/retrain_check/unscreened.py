"""The new table as it was before its rare values were taken out, since live may know them."""

import numpy as np

from milliner_models.spec.arrays import Array
from milliner_models.spec.row_blocks import values_of
from milliner_models.spec.schema import Input, TableInput
from milliner_training.core.examples import Dataset
from milliner_training.pipeline.retrain_check.conversion import converted


def unscreened_input(dataset: Dataset) -> TableInput:
    assert isinstance(dataset.input, TableInput)
    columns = list(dataset.input.columns)
    for place, (column, _) in dataset.unscreened.items():
        columns[place] = column
    return TableInput(tuple(columns))


def as_live_reads(dataset: Dataset, rows: Array, live: Input) -> Array | None:
    """Those rows of the dataset's examples. None if live cannot be given them."""
    X = dataset.examples.X[rows]
    if not dataset.unscreened:
        return converted(X, dataset.input, live)
    for place, (_, values) in dataset.unscreened.items():
        values_of(X)[:, place] = values[rows]
    return converted(X, unscreened_input(dataset), live)


def has_lost_values(dataset: Dataset, X: Array, live_X: Array, live: Input) -> Array:
    """Whether each row has a rare category that live learned, as no version may any longer."""
    is_lost = np.zeros(len(X), bool)
    if isinstance(live, TableInput) and not live.screened:
        assert isinstance(dataset.input, TableInput)
        for place, column in enumerate(dataset.input.columns):
            if column.type == "category" and place in dataset.unscreened:
                is_listed = values_of(X)[:, place] < len(column.categories)
                is_lost |= ~is_listed & ~np.isnan(values_of(live_X)[:, place])
    return is_lost
