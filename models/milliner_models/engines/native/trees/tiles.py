"""A tile: up to `TILE_ROWS` rows of input, copied into columns of int32 keys.

The keys are chosen so that a split on a number, gaps included, is the one test `key > threshold`.
A feature gets a column for each way in which the trees read it:

                                    row 0      row 1      row 2    ... row 63
    age                              31.0        NaN       -2.5
    job (its sets know 5 codes)         3        NaN          9

    number columns
      age, where gaps go left      key(31)   least int   key(-2.5)
      age, where gaps go right     key(31)  greatest int key(-2.5)
    category columns
      job                           2 + 3     GAP_KEY   UNKNOWN_KEY
    direction columns
      job                           0b101      0b011      0b111

Each column is contiguous, and is known by its offset in the tile.

A split on a category looks the key up in its set. Vector instructions cannot do that, so for the
sets in blocks it is done beforehand: each bit of a direction column belongs to one set, and is 1
if that set sends the row right.
"""

from typing import Any

import numpy as np

from milliner_models.jit.compiling import routine
from milliner_models.spec.arrays import Array

TILE_ROWS = 64

# The keys of a category column. A code greater than any in the feature's sets is unknown.
GAP_KEY, UNKNOWN_KEY, FIRST_CODE_KEY = range(3)

NUMBER_COLUMN = np.dtype([("feature", np.int32), ("gap_key", np.int32)], align=True)
CATEGORY_COLUMN = np.dtype([("feature", np.int32), ("known_codes", np.int32)], align=True)
DIRECTION_COLUMN = np.dtype(
    [
        ("category_column", np.int32),
        # Where its table, which has an entry for each key, starts in `Layout.direction_tables`.
        ("table", np.int32),
    ],
    align=True,
)

_ALL_BUT_SIGN = 0x7FFFFFFF


@routine()
def number_key(bits: Any) -> Any:
    """A float32's bits, as an int32 or an array of them -> integers in the order of the floats.

    Positive floats are in that order already. Negative ones are in reverse, so their bits are
    flipped: the shift gives all ones for them, and zero for the others.
    """
    return bits ^ ((bits >> 31) & _ALL_BUT_SIGN)


@routine()
def fill_tile(layout: Any, tile: Array, x: Array, stride: int, rows: int, directions: bool) -> None:
    """Writes the keys of the rows that start at `x` and lie `stride` values apart."""
    keys = tile
    for index in range(layout.number_column_count):
        number = layout.number_columns[index]
        values, gap_key = x + number.feature, number.gap_key
        for row in range(rows):
            value = values[row * stride]
            key = number_key(np.float32(value).view(np.int32))
            keys[row] = gap_key if np.isnan(value) else key
        keys = keys + TILE_ROWS

    for index in range(layout.category_column_count):
        category = layout.category_columns[index]
        values, known_codes = x + category.feature, category.known_codes
        for row in range(rows):
            value = values[row * stride]
            if value >= 0 and value < known_codes:
                keys[row] = FIRST_CODE_KEY + np.int32(value)
            else:
                keys[row] = GAP_KEY if np.isnan(value) else UNKNOWN_KEY
        keys = keys + TILE_ROWS

    if directions:
        for index in range(layout.direction_column_count):
            direction = layout.direction_columns[index]
            category_keys = tile + direction.category_column
            table = layout.direction_tables + direction.table
            for row in range(rows):
                keys[row] = table[category_keys[row]]
            keys = keys + TILE_ROWS
