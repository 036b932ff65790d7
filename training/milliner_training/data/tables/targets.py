"""The target columns -> the task, its labels and `y`."""

import contextlib
import math
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple, cast

import numpy as np
import polars as pl

from milliner_models.columns.base import LARGEST
from milliner_models.columns.category.grammar import GAP, UNSEEN, CategoryCodes
from milliner_models.columns.category.inference import Levels, find_levels
from milliner_models.columns.category.series import matched_codes
from milliner_models.columns.inference import TypedColumn
from milliner_models.columns.matching import as_category, fold
from milliner_models.columns.number.column import NumberColumn
from milliner_models.columns.number.ranges import rounded_range
from milliner_models.columns.registry import infer_type
from milliner_models.columns.table import Table, counted, distinct, shown
from milliner_models.columns.words import GAPS, TRUTHS
from milliner_models.errors import InvalidInput, MillinerError, TooLarge, listed
from milliner_models.spec.arrays import Array
from milliner_models.spec.schema import (
    Classification,
    Column,
    Label,
    Multilabel,
    Regression,
    Target,
    Task,
    tag_of,
)
from milliner_training.core.examples import Examples
from milliner_training.data.tables.vocabulary import CLASSES, COUNTS, NUMBER_OF, words_of

MOST_CLASSES = 1000
# Whole numbers with more different values than this are amounts.
_MOST_NUMBERED_CLASSES = 20
# Counts take this many values at least, and the greatest is this rare beside the commonest.
_FEWEST_COUNTS, _TAIL = 4, 0.1
_MARKS = 10


class TargetValues(NamedTuple):
    """`y` has an entry for every row, which means something only where `known` is true."""

    output: Target
    y: Array
    known: Array

    def known_rows(self, notes: list[str], weightless: int = 0) -> Array:
        """`weightless` rows have lost their target to a weight of 0."""
        if not self.known.any():
            which = "with a weight above 0 " if weightless else ""
            raise InvalidInput(f"No row {which}has a value for the target.")
        if unknown := int(np.count_nonzero(~self.known)) - weightless:
            notes.append(f"Left out {counted(unknown, 'row')} with no value for the target.")
        return self.known

    def examples(self, X: Array, levels: tuple[int, ...] = ()) -> Examples:
        """`X` has just the known rows."""
        task = cast(Task, tag_of(self.output))
        return Examples(X, self.y[self.known], task, self.output.width, levels)


@contextlib.contextmanager
def inheriting(what: str) -> Iterator[None]:
    """Says of an error that the live model, and not this table, chose how cells are read."""
    try:
        yield
    except MillinerError as error:
        error.args = (f"{error} The live model has {what}; --new-schema starts afresh.",)
        raise


def learn_target(
    targets: Sequence[pl.Series],
    table: Table,
    task: Task | None,
    live: Target | None,
    gap_words: Collection[str],
    notes: list[str],
    is_typed: bool = False,
) -> TargetValues:
    """`is_typed` says that `--type` names the target."""
    names = [cells.name for cells in targets]
    if len(targets) > 1 and task not in (None, "multilabel"):
        raise InvalidInput(f"Several targets make a multilabel task; {task} takes one target.")
    if len(targets) > 1 or task == "multilabel":
        if isinstance(live, Multilabel) and set(live.classes) == set(names):
            targets = [targets[names.index(name)] for name in live.classes]
        return _multilabel(targets, table)
    cells = targets[0]
    if task is None and not isinstance(live, Multilabel | None) and live.target == cells.name:
        task = "regression" if isinstance(live, Regression) else "classification"
        with inheriting(f"the task {task}"):
            return learn_target(targets, table, task, live, gap_words, notes)
    if (task or _apparent_task(cells, table, notes)) == "regression":
        column = live.column if isinstance(live, Regression) and live.target == cells.name else None
        return _regression(cells, table, column, is_typed, notes)
    classes = live.classes if isinstance(live, Classification) else ()
    return _classification(cells, table, classes, gap_words, notes)


def read_target(targets: Sequence[pl.Series], table: Table, output: Target) -> TargetValues:
    """By a model's own labels."""
    if isinstance(output, Multilabel):
        return _multilabel(targets, table)
    if isinstance(output, Regression):
        cells = targets[0]
        if output.column is None:  # imported, or stored by 0.2.0
            typed = NumberColumn.coerce(cells, table, has_gap_words=False)
        else:
            reader = NumberColumn(output.column)
            typed = reader.typed(cells, reader.read_column(cells, table))
        return TargetValues(output, *_amounts(typed, table))
    codes = matched_codes(targets[0], CategoryCodes(list(map(as_category, output.classes))))
    if output.had_strays:
        places = distinct(targets[0])[1]
        codes[(codes == UNSEEN) & (np.bincount(places)[places] == 1)] = GAP
    if (unseen := codes == UNSEEN).any():
        classes = listed([shown(label) for label in output.classes], 12)
        raise table.bad_value(
            targets[0], int(unseen.argmax()), f"is none of the classes: {classes}."
        )
    return TargetValues(output, codes, codes != GAP)


def _apparent_task(cells: pl.Series, table: Table, notes: list[str]) -> Task:
    typed = infer_type(cells, table, ", or give --task classification")
    typed = NumberColumn.reinterpret(typed, table) or typed
    if typed.type == "date":
        raise InvalidInput(
            f"The target {shown(cells.name)} holds dates. Predict a number of days instead."
        )
    if typed.values is None:
        return "classification"
    values = typed.values[np.isfinite(typed.values)]
    kinds, rows = np.unique(values, return_counts=True)
    few = len(kinds) <= min(_MOST_NUMBERED_CLASSES, len(values) // 3) and (kinds % 1 == 0).all()
    if len(kinds) > 2 and few and _are_counts(cells.name, kinds, rows):
        notes.append(
            f"Took {shown(cells.name)} for a count, which is predicted as a number "
            "(--task classification makes classes of it)."
        )
        return "regression"
    return "classification" if few or len(kinds) <= 2 else "regression"


def _are_counts(name: str, kinds: Array, rows: Array) -> bool:
    """Unless the name tells: counts thin out from one peak into a tail, and classes do not."""
    words = words_of(name)
    if kinds[0] < 0 or CLASSES.intersection(words):
        return False
    if COUNTS.intersection(words[:1] + words[-1:]) or NUMBER_OF.intersection(words[:-1]):
        return True
    peak = int(rows.argmax())
    against_the_slope = np.diff(rows) * np.where(np.arange(len(rows) - 1) < peak, -1, 1)
    has_one_peak = (against_the_slope <= 3 * np.sqrt(rows[1:] + rows[:-1])).all()
    has_tail = len(kinds) >= _FEWEST_COUNTS and rows[-1] <= _TAIL * rows[peak]
    # A scale of marks may have one peak too, but it is short and seldom starts from nothing.
    return bool(has_one_peak and has_tail and (kinds[0] == 0 or peak == 0 or len(kinds) > _MARKS))


def _regression(
    cells: pl.Series, table: Table, live: Column | None, is_typed: bool, notes: list[str]
) -> TargetValues:
    if live:
        typed = NumberColumn(live).inherit(cells, table)
    else:
        try:
            typed = NumberColumn.coerce(cells, table, has_gap_words=is_typed)
        except InvalidInput as error:
            error.args = (
                str(error).replace("not a number.", "not a number, as regression needs."),
            )
            raise
    y, known = _amounts(typed, table)
    if not known.any():
        return TargetValues(Regression(cells.name, 1), y, known)
    low, high = float(y[known].min()), float(y[known].max())
    if low == high:
        raise InvalidInput(f"The target {shown(cells.name)} is {low:g} in every row.")
    if typed.remark:
        notes.append(f"{shown(cells.name)} {typed.remark}.")
    # An example of 1 marks a column that takes true and false.
    example = 1 if np.isin(y[known][:1000], (0, 1)).all() else None
    span = rounded_range(low, high)
    column = Column(
        cells.name, "number", example=example, unit=typed.unit, spelling=typed.spelling, range=span
    )
    return TargetValues(Regression(cells.name, float(y[known].std()), column), y, known)


def _amounts(typed: TypedColumn, table: Table) -> tuple[Array, Array]:
    cells, values = typed.cells, cast(Array, typed.values)
    if (huge := np.abs(values) > LARGEST).any():
        raise table.bad_value(cells, int(huge.argmax()), "is too large. Correct it or empty it.")
    return np.array(values), ~np.isnan(values)


def _multilabel(targets: Sequence[pl.Series], table: Table) -> TargetValues:
    y = np.empty((table.height, len(targets)), np.int8)
    for place, cells in enumerate(targets):
        texts, places = distinct(cells)
        codes = [GAP if word in GAPS else TRUTHS.get(word, UNSEEN) for word in map(fold, texts)]
        y[:, place] = np.array(codes, np.int8)[places]
        if (bad := y[:, place] == UNSEEN).any():
            problem = "is not 0 or 1, true or false, yes or no, as each of several targets must be."
            raise table.bad_value(cells, int(bad.argmax()), problem)
    output = Multilabel(tuple(cells.name for cells in targets))
    return TargetValues(output, y.view(np.uint8), (y != GAP).all(axis=1))


def _classification(
    cells: pl.Series,
    table: Table,
    live: Sequence[Label],
    gap_words: Collection[str],
    notes: list[str],
) -> TargetValues:
    live_names = [as_category(label) for label in live]
    # Dropping the rows of a class called None would lose more than keeping a few gaps.
    found = find_levels(cells, set(gap_words) - {"none"}, live_names, notes)
    if len(found.names) > MOST_CLASSES:
        raise TooLarge(
            f"The target {shown(cells.name)} has more than {MOST_CLASSES:,} classes, which is the "
            "limit. If it is an amount, give --task regression."
        )
    names, codes = _without_strays(cells.name, found, live_names, notes) if found.names else found
    had_strays = len(names) < len(found.names)
    if len(names) == 1:
        besides = ", apart from values that one row holds" if had_strays else ""
        raise InvalidInput(
            f"The target {shown(cells.name)} has one class, {shown(names[0])}{besides}. "
            "A classifier needs rows of at least two."
        )
    as_text = table.habits.separator is None and cells.dtype in (pl.String, pl.Categorical, pl.Enum)
    labels = list(names) if as_text else _typed(names)
    classes, numbers = _ordered(names, labels, live, notes)
    y = np.array([*numbers, UNSEEN, GAP], np.int32)[codes]
    output = Classification(cells.name, tuple(classes), had_strays=had_strays)
    return TargetValues(output, y, codes >= 0)


def _without_strays(target: str, levels: Levels, live: Sequence[str], notes: list[str]) -> Levels:
    """Every reply lists the classes, and a text that one row holds may be anybody's note.

    Numbers stay, as do the classes of two, and live's, on whose places its callers rely.
    """
    names, codes = levels
    is_lone = np.bincount(codes[codes >= 0], minlength=len(names)) == 1
    if len(names) > 1 and is_lone.all():
        raise InvalidInput(
            f"Every row has a different {shown(target)}, so there are no classes to learn."
        )
    is_stray = is_lone & (len(names) > 2) & [isinstance(_typed([n])[0], str) for n in names]
    is_stray &= np.less(list(map(CategoryCodes(live).code, names)), 0)
    if kept := [shown(names[code]) for code in np.flatnonzero(is_lone & ~is_stray)]:
        notes.append(f"These classes have one row, too few to learn: {listed(kept, 12)}.")
    if not is_stray.any():
        return levels
    strays = [shown(names[code]) for code in np.flatnonzero(is_stray)]
    notes.append(
        "These classes have one row, too few to learn or to show to callers, so they count as "
        f"missing: {listed(strays, 12)}."
    )
    recoded = np.array([*np.where(is_stray, GAP, np.cumsum(~is_stray) - 1), UNSEEN, GAP], np.int32)
    return Levels([names[code] for code in np.flatnonzero(~is_stray)], recoded[codes])


def _ordered(
    names: Sequence[str], labels: Sequence[Label], live: Sequence[Label], notes: list[str]
) -> tuple[list[Label], list[int]]:
    """The classes, with the live model's first, and each name's place among them."""
    matcher = CategoryCodes([as_category(label) for label in live])
    places = [matcher.code(name) for name in names]
    if min(places, default=GAP) >= 0:
        if absent := [shown(label) for place, label in enumerate(live) if place not in places]:
            notes.append(f"No row has the class {', '.join(absent)}, kept from the live model.")
        return list(live), places
    order = sorted(range(len(names)), key=lambda n: (places[n] < 0, max(places[n], 0), labels[n]))
    return [labels[n] for n in order], np.argsort(order).tolist()


def _typed(names: Sequence[str]) -> list[Label]:
    """Booleans or numbers if all the texts are such and none loses by it, as 01 would."""
    words = [fold(name) for name in names]
    if len(set(words)) < len(words):
        return list(names)
    if set(words) == {"true", "false"}:
        return [word == "true" for word in words]
    try:
        if all(str(int(word)) == word and abs(int(word)) < 2**63 for word in words):
            return [int(word) for word in words]
    except ValueError:
        try:
            numbers = [float(word) for word in words]
        except ValueError:
            return list(names)
        if all(
            math.isfinite(n) and as_category(n) == w for n, w in zip(numbers, words, strict=True)
        ):
            return list(numbers)
    return list(names)
