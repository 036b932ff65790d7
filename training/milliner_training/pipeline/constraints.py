"""`--monotone`: which columns and models can have it, and the check that a model keeps it."""

from dataclasses import replace

import numpy as np

from milliner_models.columns.table import shown
from milliner_models.errors import InvalidInput, MillinerError, listed
from milliner_models.inputs.names import find_columns
from milliner_models.spec.row_blocks import values_of
from milliner_models.spec.schema import Classification, Regression, TableInput
from milliner_models.spec.step import Step
from milliner_training.core.examples import Dataset
from milliner_training.core.metrics import positive_class, predict_scores
from milliner_training.core.options import Options
from milliner_training.core.sampling import sample

_KINDS = ("auto", "boosting", "forest", "tree")
_TRIED_ROWS, _TRIED_VALUES = 64, 32
# Of the answers' size, for the rounding of a sum.
_TOLERANCE = 1e-9


def with_constraints(dataset: Dataset, options: Options) -> Dataset:
    """Of two classes, `up` is for the positive one."""
    table, output, notes = dataset.input, dataset.output, list(dataset.notes)
    if not options.monotone:
        return dataset
    assert isinstance(table, TableInput)
    if options.model not in _KINDS or options.degree > 1:
        raise InvalidInput(
            f"--monotone needs --model {listed(_KINDS, 4, ' or ')}, and no --degree."
        )
    factor = 1
    if isinstance(output, Classification) and output.width == 2:
        positive = positive_class(output, dataset.examples.y)
        factor = 2 * positive - 1
        notes.append(f"--monotone is about the probability of {output.classes[positive]!r}.")
    elif not isinstance(output, Regression):
        raise InvalidInput("--monotone needs a target that is a number, or two classes.")

    names, signs = [column.name for column in table.columns], [0] * len(table.columns)
    places = find_columns(names, [*options.monotone])
    for (name, way), place in zip(options.monotone.items(), places, strict=True):
        if place is None and name in options.inherited_columns:
            continue
        if place is None:
            known = listed([*map(shown, names)], 12)
            raise InvalidInput(f"--monotone {shown(name)} is not among the inputs: {known}.")
        is_time = dataset.time is not None and names[place] in dataset.time.names
        if table.columns[place].type != "number" or is_time:
            kind = "the time" if is_time else f"a {table.columns[place].type}"
            raise InvalidInput(f"--monotone is for number columns, and {shown(name)} is {kind}.")
        signs[place] = factor if way == "up" else -factor
    examples = dataset.examples.with_columns(dataset.examples.X, dataset.examples.levels, signs)
    return replace(dataset, examples=examples, notes=notes)


def check_constraints(predictor: Step, dataset: Dataset, threads: int) -> None:
    """Moves each constrained column of some rows through the range of its values."""
    examples, table = dataset.examples, dataset.input
    for place in np.flatnonzero(examples.monotone).tolist():
        assert isinstance(table, TableInput)
        X = sample(examples, _TRIED_ROWS).X.repeat(_TRIED_VALUES, axis=0)
        steps = np.nanquantile(examples.values[:, place], np.linspace(0, 1, _TRIED_VALUES))
        values_of(X)[:, place] = np.resize(steps, len(X))
        answers = predict_scores(predictor, X, threads)[:, -1].reshape(-1, _TRIED_VALUES)
        if (examples.monotone[place] * np.diff(answers)).min() < -_TOLERANCE * abs(answers).max():
            raise MillinerError(
                f"The model breaks --monotone for {shown(table.columns[place].name)}, so it was "
                "not stored. Please report this, and meanwhile try --model boosting."
            )
