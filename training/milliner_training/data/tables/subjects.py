"""Finding the column that says which rows are about the same customer, patient or order."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from milliner_models.columns.inference import IDENTIFIER_NAME, TypedColumn
from milliner_models.columns.matching import fold
from milliner_models.columns.table import distinct, is_nested, shown
from milliner_models.columns.text.inference import has_sentences
from milliner_models.columns.words import SURE_GAPS
from milliner_models.errors import listed
from milliner_models.spec.arrays import Array
from milliner_training.data.tables.vocabulary import FIXTURES, KEYS, SUBJECTS, words_of

# With fewer values than this a column is of kinds. One whose name says nothing needs twice as many.
_FEWEST_SUBJECTS = 10
# Unless it is named for a person, a value with more rows than this on average is a fixture.
_MOST_ROWS_EACH = 50
# Codes with nothing else to show that they name subjects may be of plans or faults.
_FEWEST_CODES = 50
_LEAST_REPEATED = 0.01
# A value in more of the rows than this stands for nobody: `guest`, or 0.
_PLACEHOLDER_FRACTION = 0.2
_PAIRS = 1000
# How much of the way from chance to always a subject's rows agree: in a trait, and in the target.
_TRAIT_AGREEMENT, _TARGET_AGREEMENT = 0.9, 0.5
_CODE = re.compile(r"\S*[0-9@]\S*")


class Subjects(NamedTuple):
    name: str
    # A number for each row's subject.
    groups: Array
    # This column, and any other identifier whose values each belong to one subject.
    identifiers: list[str]

    def note(self) -> str:
        return (
            f"Grouped by {shown(self.name)}: the rows are about {_count(self.groups):,} subjects, "
            "and each stays on one side of every split. Nothing is learned from "
            f"{listed([shown(name) for name in self.identifiers], 4)} (--group none undoes this)."
        )


class _Identifier(NamedTuple):
    name: str
    groups: Array
    is_of_people: bool


def find_subjects(
    typed_columns: Sequence[TypedColumn],
    unlearned: Sequence[pl.Series],
    kept: Collection[str],
    outcome: Array,
) -> Subjects | None:
    """A column that the user left out (`unlearned`) can name them. One that they `kept` cannot."""
    found = [
        _identifier(typed.cells, typed.type != "number", typed_columns, outcome)
        for typed in typed_columns
        if _may_be_names(typed) and typed.cells.name not in kept
    ]
    found += [_identifier(cells, False, [], outcome) for cells in unlearned if not is_nested(cells)]
    if not (identifiers := [each for each in found if each]):
        return None
    main = min(identifiers, key=lambda each: (not each.is_of_people, _count(each.groups)))
    within = [each.name for each in identifiers if _lies_within(each.groups, main.groups)]
    is_all_there_is = typed_columns and all(typed.cells.name in within for typed in typed_columns)
    return None if is_all_there_is else Subjects(main.name, main.groups, within)


def _may_be_names(typed: TypedColumn) -> bool:
    return not has_sentences(typed.cells) if typed.type == "text" else typed.type != "date"


def are_subjects(name: str, groups: Array) -> bool:
    """Whether the groups that the user named are such as people, and not such as shops."""
    nouns = [word for word in words_of(name) if word not in KEYS]
    if nouns and nouns[-1] in SUBJECTS | FIXTURES:
        return nouns[-1] in SUBJECTS
    return len(groups) <= _MOST_ROWS_EACH * _count(groups)


def group_numbers(cells: pl.Series) -> Array:
    """A row with no group is a group of its own."""
    texts, places = distinct(cells)
    words = [fold(text) for text in texts]
    numbers = {word: number for number, word in enumerate(sorted(set(words) - SURE_GAPS))}
    return _apart_where_negative(np.array([numbers.get(word, -1) for word in words])[places])


def _apart_where_negative(groups: Array) -> Array:
    return np.where(groups < 0, groups.max() + np.cumsum(groups < 0), groups)


def _identifier(
    cells: pl.Series, is_text: bool, columns: Sequence[TypedColumn], outcome: Array
) -> _Identifier | None:
    words = words_of(cells.name)
    nouns = [word for word in words if word not in KEYS]
    if nouns and nouns[-1] in FIXTURES:
        return None
    has_key = len(nouns) < len(words)
    # `visits_per_user` and `num_child` are amounts.
    is_of_people = (
        bool(nouns)
        and nouns[-1] in SUBJECTS
        and (is_text or len(words) == 1 or words[-1] in KEYS or words[0] == "id")
    )
    is_keyed = bool(IDENTIFIER_NAME.search(cells.name)) or (has_key and not nouns)
    if not (is_of_people or is_keyed or is_text):
        return None
    some = cells.gather(_sampled_rows(len(cells))).drop_nulls()
    if some.dtype.is_float() and (some % 1 > 0).any():
        return None
    # A sample with few values spares a column of kinds the cost of being counted.
    fewest = 0 if is_of_people else min(len(cells) / _MOST_ROWS_EACH, len(some)) / 2
    if some.n_unique() < max(fewest, _FEWEST_SUBJECTS):
        return None
    count, rows = cells.drop_nulls().n_unique(), len(cells) - cells.null_count()
    if rows - count < max(_LEAST_REPEATED * len(cells), 2):
        return None
    if not is_of_people and (count < 2 * _FEWEST_SUBJECTS or rows > _MOST_ROWS_EACH * count):
        return None

    groups = group_numbers(cells)
    shares = np.bincount(groups)[groups] / len(groups)
    if np.median(shares) > 1 / _FEWEST_SUBJECTS:  # such as the size of a `family`
        return None
    groups = _apart_where_negative(np.where(shares > _PLACEHOLDER_FRACTION, -1, groups))
    pairs = _pairs(groups)
    if pairs.shape[1] < max(_LEAST_REPEATED * min(len(cells), _PAIRS), 2):
        return None
    is_named = is_keyed or (is_of_people and (has_key or _are_codes(some)))
    others = [other for other in columns if other.cells.name != cells.name]
    if is_named or _has_traits(others, pairs):
        return _Identifier(cells.name, groups, is_of_people)
    may_be_subjects = is_of_people or (count >= _FEWEST_CODES and _are_codes(some))
    if may_be_subjects and _target_agreement(outcome, pairs) > _TARGET_AGREEMENT:
        return _Identifier(cells.name, groups, is_of_people)
    return None


def _sampled_rows(count: int) -> Array:
    """At random, since every so many rows might all be one subject's."""
    return np.random.default_rng(0).choice(count, min(count, _PAIRS), replace=False)


def _are_codes(cells: pl.Series) -> bool:
    texts = cells.head(100).cast(pl.String).to_list()
    return sum(bool(_CODE.fullmatch(text.strip())) for text in texts) > 0.8 * len(texts)


def _pairs(groups: Array) -> Array:
    """`[2, pairs]`: some rows, each with another of its group."""
    random = np.random.default_rng(0)
    shuffled = random.permutation(len(groups))
    order = shuffled[np.argsort(groups[shuffled])]
    places = random.permutation(np.flatnonzero(np.diff(groups[order]) == 0))[:_PAIRS]
    return np.array([order[places], order[places + 1]])


def _has_traits(columns: Sequence[TypedColumn], pairs: Array) -> bool:
    """Whether a group's rows are the same in most columns, as a customer's snapshots are."""
    agreements = []
    for typed in columns:
        if typed.values is None:
            first, second = typed.cells.gather(pairs.ravel()).hash().to_numpy().reshape(2, -1)
        else:
            first, second = np.fmin(typed.values[pairs], np.inf)
        if (unlike_by_chance := np.count_nonzero(first[1:] != second[:-1])) > 1:
            agreements.append(1 - np.count_nonzero(first != second) / unlike_by_chance)
    traits = int(np.count_nonzero(np.greater(agreements, _TRAIT_AGREEMENT)))
    return traits >= max(len(agreements) / 2, 2)


def _target_agreement(outcome: Array, pairs: Array) -> float:
    """`outcome` has a variance of one, so this is the correlation within groups."""
    return 1 - float(np.mean(np.subtract(*outcome[pairs]) ** 2)) / 2


def _count(groups: Array) -> int:
    return int(np.count_nonzero(np.bincount(groups)))


def _lies_within(inner: Array, outer: Array) -> bool:
    owner = np.empty(inner.max() + 1, outer.dtype)
    owner[inner] = outer
    return bool(np.mean(owner[inner] == outer) > _TRAIT_AGREEMENT)
