"""What the scanning kernels take and give.

A kernel reads only the cells that are plain: numbers in range, texts spelled as in the schema, and
gaps where training had gaps. It writes those to `values`, which is float32 [rows, columns], and
lists every other cell in `deferred`, for `RowDecoder` to read. At a body of any unusual shape it
gives up. A column's place is its index in the schema.

    text       {"instances": [[39, "Red", "2024-02-01"], [null, "red", null]]}

    values     | 39  |  4  |  ?  |      deferred   | row | place | start | end |
               | NaN |  ?  | NaN |                 |  0  |   2   |  27   | 39  |
                                                   |  1  |   1   |  49   | 54  |
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from milliner_models.columns.base import ColumnType
from milliner_models.jit.compiling import routine
from milliner_models.spec.arrays import Array
from milliner_service.codecs.fast_json.hash_table import HashTable, build_table

# A kernel gives one of these in place of a count.
GAVE_UP, TOO_MANY_ROWS = -1, -2

COLUMN = np.dtype(
    [
        ("offset", np.float64),
        # The values that are plain.
        ("low", np.float32),
        ("high", np.float32),
        ("takes_numbers", np.bool_),
        ("takes_plain_texts", np.bool_),
        ("had_gaps", np.bool_),
        ("optional", np.bool_),
    ],
    align=True,
)
DEFERRED_CELL = np.dtype(
    [("row", np.int64), ("place", np.int64), ("start", np.int64), ("end", np.int64)], align=True
)


class Schema(NamedTuple):
    """A table's columns, as kernels see them."""

    width: int
    columns: Array
    # The scope of each text is its column's place.
    exact_texts: HashTable


def schema_of(types: Sequence[ColumnType]) -> Schema:
    columns = [
        (
            kind.column.offset,
            *kind.plain_range,
            kind.takes_numbers,
            kind.takes_plain_texts,
            kind.column.had_gaps,
            kind.column.optional,
        )
        for kind in types
    ]
    exact_texts = build_table(
        (place, text, code)
        for place, kind in enumerate(types)
        for text, code in (kind.exact_texts or {}).items()
    )
    return Schema(len(types), np.array(columns, COLUMN), exact_texts)


@routine(inline=True)
def defer(deferred: Array, n_deferred: int, row: int, place: int, start: int, end: int) -> int:
    """Lists a cell and gives the new count. A cell for which there is no room is only counted."""
    if n_deferred < len(deferred):
        cell = deferred[n_deferred]
        cell.row, cell.place, cell.start, cell.end = row, place, start, end
    return n_deferred + 1
