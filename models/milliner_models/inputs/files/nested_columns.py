"""Columns of objects or of structs -> a dotted column for each of their keys."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from itertools import chain

import polars as pl

from milliner_models.columns.matching import fold_name
from milliner_models.columns.table import Table, nulls
from milliner_models.inputs.frames.series import from_values
from milliner_models.inputs.nested import Flattener

# An object with more keys than this is keyed by data, such as users' ids, and not by fields.
_MOST_KEYS = 1000
_NESTING = {pl.Struct, pl.Map, pl.Object, pl.Null}


def flattened(table: Table, names: Collection[str], only_named: bool = False) -> Table:
    """As `Flattener` does for a row. If `only_named`, objects that hold no name stay whole."""
    if not any(map(_may_nest, table.columns)):
        return table
    flatten, named = Flattener(names), set(map(fold_name, names))

    def spread(cells: pl.Series) -> Iterator[pl.Series]:
        inside = flatten.names_inside(cells.name)
        if not _may_nest(cells) or (only_named and not inside and not flatten.is_leaf(cells.name)):
            yield cells
        elif isinstance(cells.dtype, pl.Struct) and not _has_wrapper(cells.dtype):
            if flatten.is_leaf(cells.name):
                yield cells
                return
            for field in cells.struct.unnest():
                yield from spread(field.alias(f"{cells.name}.{field.name}"))
        else:
            yield from _from_objects(cells, flatten, named)
            # A later chunk lacks none of the columns that the first one had.
            if table.first_row or cells.null_count() == len(cells):
                gaps.extend(inside)

    gaps: list[str] = []
    columns = list(chain.from_iterable(map(spread, table.columns)))
    given = {fold_name(cells.name) for cells in columns}
    columns += (nulls(table.height).alias(name) for name in gaps if fold_name(name) not in given)
    return replace(table, columns=columns)


def _may_nest(cells: pl.Series) -> bool:
    return type(cells.dtype) in _NESTING


def _has_wrapper(struct: pl.Struct) -> bool:
    return any(field.name.startswith("$") for field in struct.fields)


def _from_objects(cells: pl.Series, flatten: Flattener, named: set[str]) -> Iterator[pl.Series]:
    name, values = cells.name, cells.to_list()
    if not any(isinstance(value, Mapping) for value in values):
        yield cells
        return
    rows = [flatten({name: value}) for value in values]
    keys = list(dict.fromkeys(chain.from_iterable(rows)))
    if len(keys) > _MOST_KEYS:
        if fold_name(name) not in named:
            yield cells
        keys = [key for key in keys if fold_name(key) in named]
    parents = {key[:end] for key in keys for end, letter in enumerate(key) if letter == "."}
    for key in keys:
        column = from_values([row.get(key) for row in rows])
        # A null that stands for a whole object makes no column of its own.
        if column.dtype != pl.Null or key not in parents or fold_name(key) in named:
            yield column.alias(key)
