"""Target leakage: columns whose presence or value nearly gives the target away."""

from collections.abc import Container, Iterator

import numpy as np
from msgspec import Struct

from milliner_models.spec.arrays import Array
from milliner_models.spec.schema import TableInput
from milliner_training.core.examples import Examples

# The part of the target that a column's value must explain. A measurement, such as a diamond's
# weight, often explains nine tenths of a number, and more of its rank.
_LEAKING_CLASS, _LEAKING_NUMBER, _LEAKING_RANK = 0.85, 0.95, 0.985
# Of a class, it is enough to explain the rows where it is filled in, if those are so many.
_LEAST_FILLED = 0.25
# A mark, such as being filled in, leaks if it explains this much of an outcome, and other rows
# hardly ever bear it. Honest columns seldom have gaps that follow the target, so those may stray.
_LEAKING_MARK = 0.4
_STRAY_VALUES, _STRAY_GAPS = 0.02, 0.06
# A value that goes with several outcomes must explain this much: a country goes with high wages.
_LEAKING_SHARED_VALUE = 0.75
_FEWEST_MARKED = 5
_MOST_MARKED_LEVELS = 8
_MANY_CLASSES = 12
_TARGET_BINS = 50
# The most cells that are looked at, beside some rows of each rare class.
_MOST_VALUES = 1 << 17
# The most cells times labels.
_MOST_WORK = 1 << 22
_FEWEST_SAMPLED = 500
_RARE_CLASS_ROWS = 50
_FEWEST_ROWS = 30


class Leak(Struct, frozen=True):
    """`share` is the part of the target, or of one outcome, that the column explains."""

    column: str
    share: float
    # Whether it is enough to know if the column is filled in.
    by_presence: bool = False


def find_leaks(examples: Examples, table: TableInput, hidden: Container[int] = ()) -> list[Leak]:
    """The surest first. `hidden` are the places of columns that the model never sees."""
    if len(examples) < _FEWEST_ROWS:
        return []
    some, weights = _sample(examples)
    # NumPy sorts several times as fast without NaN.
    values = np.fmin(some.values.T, np.float32(np.inf), order="C")
    # A text is meant to tell the target, so only its being there is looked at.
    texts = list(table.text_places)
    values[texts] = np.where(values[texts] < np.inf, 1, np.inf)
    orders = np.argsort(values, axis=1)
    ordered = np.take_along_axis(values, orders, axis=1)
    usual = _modes(ordered)
    by_value = _explained_by_value(some, orders, (ordered != usual) & (ordered < np.inf))
    by_gaps, by_mark = _explained_by_marks(some, weights, values, usual)
    leaks = [
        Leak(column.name, float(max(shares)), by_presence=bool(shares[0]))
        for place, column in enumerate(table.columns)
        if any(shares := (by_gaps[place], by_mark[place], by_value[place])) and place not in hidden
    ]
    return sorted(leaks, key=lambda leak: -leak.share)


def _sample(examples: Examples) -> tuple[Examples, Array]:
    """Shuffled, lest the file's order decide among equal values, with each row's weight."""
    labels = examples.y.size // len(examples)
    most = max(
        _FEWEST_SAMPLED, min(_MOST_VALUES, _MOST_WORK // labels) // len(examples.column_levels)
    )
    random = np.random.default_rng(0)
    if examples.task == "classification":
        sizes = np.bincount(examples.y)
        least = min(_RARE_CLASS_ROWS, most / len(sizes)) / np.maximum(sizes, 1)
        chances = np.maximum(least, most / len(examples))[examples.y]
    else:
        chances = np.full(len(examples), most / len(examples))
    rows = random.permutation(np.flatnonzero(random.random(len(examples)) < chances))
    return examples.take(rows), 1 / np.minimum(chances[rows], 1)


def _modes(ordered: Array) -> Array:
    """Each sorted row's commonest value, as a column."""
    places = np.arange(ordered.shape[1], dtype=np.int32)
    starts = np.maximum.accumulate((ordered != np.roll(ordered, 1, axis=1)) * places, axis=1)
    return np.take_along_axis(ordered, (places - starts).argmax(axis=1)[:, None], axis=1)


def _explained_by_value(examples: Examples, orders: Array, is_filled: Array) -> Array:
    """Sorted by a leaking column, neighbouring rows have the same target: that holds for a copy, a
    rescaling, a renaming and a threshold. It may be so only of the rows where it is filled in.
    """
    # Rows of one subject are alike whatever the column.
    groups = np.arange(len(examples)) if examples.groups is None else examples.groups
    groups = groups[orders]
    filled = is_filled.mean(axis=1)
    least_filled = {"regression": 0, "classification": _LEAST_FILLED}.get(examples.task, 1)
    explained = np.zeros(len(orders))
    for y, least in _targets(examples):
        ordered, overall = y[orders], _spread(y)
        shares = _likeness_of_neighbours(ordered, groups, overall)
        for column in np.flatnonzero((filled > least_filled) & (filled < least)):
            rows = is_filled[column]
            # Where the filled rows hardly differ, there is nothing to give away.
            if (spread := _spread(ordered[column, rows])) > overall / 10:
                among = _likeness_of_neighbours(ordered[column, rows], groups[column, rows], spread)
                shares[column] = max(shares[column], among)
        explained = np.maximum(explained, shares * (shares >= least))
    return explained


def _targets(examples: Examples) -> Iterator[tuple[Array, float]]:
    if examples.task != "regression":
        yield from ((y, _LEAKING_CLASS) for y in examples.y.reshape(len(examples), -1).T)
        return
    yield examples.y, _LEAKING_NUMBER
    # A long tail leaves wide steps between the neighbours even of an exact copy.
    yield np.searchsorted(np.sort(examples.y), examples.y).astype(np.float32), _LEAKING_RANK


def _spread(y: Array) -> float:
    """The mean squared distance between two rows, where that between two classes is 1."""
    return float(2 * y.var() if y.dtype.kind == "f" else 1 - ((np.bincount(y) / len(y)) ** 2).sum())


def _likeness_of_neighbours(y: Array, groups: Array, spread: float) -> Array:
    """How much nearer they are along the last axis than by chance. 0 where too few can tell."""
    is_number, pairs = y.dtype.kind == "f", np.diff(groups) != 0
    steps = np.diff(y) ** 2 if is_number else np.diff(y) != 0
    counts = pairs.sum(axis=-1)
    # With a handful of rows of a class, chance alone may put them side by side.
    least = 0 if is_number else 2 * _FEWEST_MARKED
    is_telling = (counts >= _FEWEST_ROWS - 1) & (counts * spread > least)
    by_chance = np.where(is_telling, counts * spread, 1)
    return np.asarray(is_telling * (1 - (steps * pairs).sum(axis=-1) / by_chance))


def _explained_by_marks(
    examples: Examples, weights: Array, values: Array, usual: Array
) -> tuple[Array, Array]:
    """For each column, by its gaps, and by one value: its usual one, such as 0, or a category."""
    columns = len(values)
    levels = [
        (column, level)
        for column, count in enumerate(examples.column_levels)
        if 2 < count <= _MOST_MARKED_LEVELS
        for level in range(count)
    ]
    owners, codes = np.array(levels, np.intp).reshape(-1, 2).T
    marks = np.concatenate([values == np.inf, values != usual, values[owners] == codes[:, None]])
    owners = np.concatenate([np.arange(columns), owners])
    shares = np.zeros(len(marks))
    low, high = values.min(axis=1, keepdims=True), values.max(axis=1, keepdims=True)
    is_yes_or_no = ((values == low) | (values == high)).all(axis=1)
    # An amount of zero is as good as a gap.
    is_amount = (usual[:, 0] == 0) & ~is_yes_or_no & (np.array(examples.column_levels) == 0)
    least = np.where(is_amount, 0, _LEAKING_SHARED_VALUE)
    if examples.task == "classification":
        # A yes or no for several classes, or for one of a great many, hardly says which it is.
        least[is_yes_or_no] = np.inf
        marks[columns:][is_yes_or_no[owners]] &= examples.outputs <= _MANY_CLASSES
    least_if_shared = np.concatenate([np.zeros(columns), least[owners]])
    strays = np.where(np.r_[np.ones(columns), is_amount[owners]], _STRAY_GAPS, _STRAY_VALUES)
    for outcomes in _outcomes(examples):
        order = np.argsort(outcomes, kind="stable")
        _, starts, rows = np.unique(outcomes[order], return_index=True, return_counts=True)
        marked = np.add.reduceat(marks[:, order], starts, axis=1, dtype=np.int32)
        sizes = np.add.reduceat(weights[order], starts)
        for counts in (marked, rows - marked):
            found = _explained_outcome(counts, rows, sizes, strays, least_if_shared)
            shares = np.maximum(shares, found)
    if (groups := examples.groups) is not None:
        # One subject's many rows are one piece of evidence.
        fewest = min(_FEWEST_MARKED, len(np.unique(groups)))
        for mark in np.flatnonzero(shares):
            sides = (groups[marks[mark]], groups[~marks[mark]])
            shares[mark] *= all(len(np.unique(side)) >= fewest for side in sides)
    by_mark = np.zeros(columns)
    np.maximum.at(by_mark, owners, shares[columns:])
    return shares[:columns], by_mark


def _outcomes(examples: Examples) -> Array:
    """`[targets, rows]`: the class, each label, or a number's place among its quantiles."""
    y = examples.y
    if examples.task != "regression":
        return y.reshape(len(y), -1).T
    bins = min(_TARGET_BINS, len(y) // (3 * _FEWEST_MARKED))
    edges = np.unique(np.quantile(y, np.linspace(0, 1, bins + 1)[1:-1]))
    # A value that many rows share, as zero often is, has a bin to itself.
    ordered = np.sort(y)
    shared = edges[np.searchsorted(ordered, edges, "right") - np.searchsorted(ordered, edges) > 1]
    return np.asarray(np.searchsorted(edges, y) + np.searchsorted(shared, y, "right"))[None]


def _explained_outcome(
    marked: Array, rows: Array, sizes: Array, strays: Array, least_if_shared: Array
) -> Array:
    """For each mark, its squared correlation with being one of the outcomes that often bear it.

    `marked` is `[marks, outcomes]`, of the `rows` sampled from outcomes of these `sizes`.
    """
    rates = marked / rows
    is_inside = (rates >= _LEAKING_MARK) & (marked >= _FEWEST_MARKED)
    inside, outside = is_inside @ sizes, ~is_inside @ sizes
    with np.errstate(invalid="ignore", divide="ignore"):
        within, without = (
            (rates * is_inside) @ sizes / inside,
            (rates * ~is_inside) @ sizes / outside,
        )
        overall = rates @ sizes / sizes.sum()
        spread = inside * outside / sizes.sum() ** 2
        shares = (within - without) ** 2 * spread / (overall * (1 - overall))
    is_sure = (without <= strays) & (~is_inside @ rows >= _FEWEST_MARKED)
    least = np.maximum(_LEAKING_MARK, np.where(is_inside.sum(axis=1) > 1, least_if_shared, 0))
    return np.where(is_sure & (shares >= least), shares, 0)
