"""What corrections add to a table's schema: new categories, and wider ranges.

Callers see the schema, so it takes only what several devices have sent.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from msgspec import json, structs

from milliner_models.columns.category.grammar import OTHER, UNSEEN, CategoryCodes
from milliner_models.columns.matching import fold
from milliner_models.columns.number.ranges import rounded_range
from milliner_models.columns.table import shown
from milliner_models.errors import listed
from milliner_models.journal.examples import Example
from milliner_models.journal.sifting import FEWEST_HOLDERS, holder_of
from milliner_models.spec.arrays import Array
from milliner_models.spec.schema import Column, TableInput
from milliner_training.core.examples import Dataset, Examples
from milliner_training.core.fingerprints import fingerprints

_MOST_NEW, _LONGEST = 50, 100


def with_new_categories(dataset: Dataset, lines: Sequence[Example]) -> Dataset:
    """Recodes the examples in place."""
    table, unscreened = dataset.input, dict(dataset.unscreened)
    assert isinstance(table, TableInput)
    columns, lines = list(table.columns), _of_different_holders(dataset.examples, lines)
    for place, column in enumerate(columns):
        is_listed = column.type == "category" and place not in dataset.hidden
        if is_listed and (new := _new_categories(column, lines)):
            columns[place] = _extended(column, new, dataset.examples.values[:, place])
            if place in unscreened:
                whole, values = unscreened[place]
                unscreened[place] = _extended(whole, new, values := values.copy()), values
            names = listed([*map(shown, new)], 6)
            dataset.notes.append(f"The corrections add to {shown(column.name)}: {names}.")
    table = structs.replace(table, columns=tuple(columns))
    examples = replace(dataset.examples, levels=table.levels)
    return replace(dataset, input=table, examples=examples, unscreened=unscreened)


def with_wider_ranges(table: TableInput, corrections: Examples) -> TableInput:
    columns = list(table.columns)
    for place, column in enumerate(columns):
        values = corrections.values[:, place].astype(np.float64) + column.offset
        if column.range and len(values := np.sort(values[~np.isnan(values)])) >= FEWEST_HOLDERS:
            low = min(column.range[0], values[FEWEST_HOLDERS - 1])
            high = max(column.range[1], values[-FEWEST_HOLDERS])
            if (low, high) != column.range:
                columns[place] = structs.replace(column, range=rounded_range(low, high))
    return structs.replace(table, columns=tuple(columns))


def _of_different_holders(own: Examples, lines: Sequence[Example]) -> list[Example]:
    """Copies count once. Where a subject has several rows, only a device tells whose a row is."""
    subjects = own.subjects
    if subjects is not None and len(np.unique(subjects)) < len(np.unique(fingerprints(own.X))):
        return [line for line in lines if line.device]
    return list({(line.device, json.encode(line.instance)): line for line in lines}.values())


def _new_categories(column: Column, lines: Sequence[Example]) -> list[str]:
    codes, spellings = CategoryCodes(column.categories), dict[str, str]()
    holders: dict[str, set[str | None]] = defaultdict(set)
    for line in lines:
        cell = line.instance.get(column.name)
        if isinstance(cell, str) and len(cell) <= _LONGEST and codes.code(cell) == UNSEEN:
            spellings.setdefault(folded := fold(cell), cell.strip())
            holders[folded].add(holder_of(line))
    # A kept request may have only the name of the level that all unlisted values share.
    new = [
        k for k in holders if len(holders[k]) >= FEWEST_HOLDERS and f"({k.strip('()')})" != OTHER
    ]
    return [spellings[key] for key in sorted(new, key=lambda k: -len(holders[k]))[:_MOST_NEW]]


def _extended(column: Column, new: list[str], codes: Array) -> Column:
    known = CategoryCodes(column.categories)
    categories = (*column.categories, *(name for name in new if known.code(name) == UNSEEN))
    codes[codes == len(column.categories)] = len(categories)
    return structs.replace(column, categories=categories)
