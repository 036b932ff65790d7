"""The kernel of the `expand` step, which turns each row of a table into a network's inputs.

    a row of `x`      [ age | job | city ]
    a row of `out`    [ ramps ...  | flags ...  | first lookup ... | second lookup ... ]

A ramp is a clipped and scaled copy of a number. A flag is 1 if its column holds its code. A lookup
gives the row of a table that its column's code names.

A row sets at most one flag for each column, so the flags are found through a table of codes:

    flag_columns      job: start 0, 4 codes    city: start 4, 2 codes
    flag_of_code      [ 0  NO_FLAG  1  2     | NO_FLAG  3 ]
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from milliner_models.engines.native.records import records
from milliner_models.jit.compiling import int64, routine
from milliner_models.jit.kernel import lean_kernel
from milliner_models.jit.pointers import Pinned, pointer
from milliner_models.jit.vectors import DOUBLES, double_zeros, load, repeat, store, where_less
from milliner_models.spec.arrays import Array
from milliner_models.spec.step import StepFunction

NO_FLAG = -1

_FLAG_COLUMN = np.dtype(
    [
        ("column", np.int64),
        # Its entries are `flag_of_code[start : start + code_count]`.
        ("start", np.int64),
        ("code_count", np.int64),
    ],
    align=True,
)
_LOOKUP = np.dtype(
    [
        ("column", np.int64),
        # Where its table starts in `lookup_tables`.
        ("start", np.int64),
        # The row for a gap, and for any code from this one on.
        ("last_row", np.int64),
        ("width", np.int64),
    ],
    align=True,
)

# So few rows are expanded at a time that they stay in the cache from one pass to the next.
_TILE_ROWS = 16


class _RampArrays(NamedTuple):
    """Each has a float64 for every ramp, so that one vector loads it for several ramps."""

    low: Array
    high: Array
    centre: Array
    factor: Array
    fill: Array
    # This is subtracted from the ramp's value at the end.
    origin: Array


class Expansion(NamedTuple):
    """A kernel sees each array as a bare pointer, so the lengths that it needs are fields too."""

    ramp_columns: Array  # int32
    ramps: _RampArrays
    ramp_count: int

    flag_columns: Array  # _FLAG_COLUMN
    flag_column_count: int
    flag_of_code: Array  # int32
    flag_count: int

    lookups: Array  # _LOOKUP
    lookup_count: int
    lookup_tables: Array  # float32


def lay_out_expansion(
    ramp_columns: Array,
    ramp_numbers: Sequence[Array],
    flag_columns: Array,
    flag_codes: Array,
    lookups: Sequence[tuple[int, Array]],
    subtract_fill: bool = False,
) -> Expansion:
    """`ramp_numbers` are low, high, centre, factor and fill. A lookup is a column and its table."""
    low, high, centre, factor, fill = map(np.ascontiguousarray, ramp_numbers)
    origin = fill if subtract_fill else np.zeros_like(fill)

    columns, column_of_flag = np.unique(flag_columns, return_inverse=True)
    code_counts = np.zeros(len(columns), np.int64)
    np.maximum.at(code_counts, column_of_flag, flag_codes + 1)
    starts = code_counts.cumsum() - code_counts
    flag_of_code = np.full(code_counts.sum(), NO_FLAG, np.int32)
    flag_of_code[starts[column_of_flag] + flag_codes] = np.arange(len(flag_codes))

    tables = [table for _, table in lookups]
    return Expansion(
        ramp_columns=np.ascontiguousarray(ramp_columns),
        ramps=_RampArrays(low, high, centre, factor, fill, origin),
        ramp_count=len(ramp_columns),
        flag_columns=records(
            _FLAG_COLUMN, len(columns), column=columns, start=starts, code_count=code_counts
        ),
        flag_column_count=len(columns),
        flag_of_code=flag_of_code,
        flag_count=len(flag_codes),
        lookups=records(
            _LOOKUP,
            len(lookups),
            column=[column for column, _ in lookups],
            start=np.cumsum([0, *(table.size for table in tables)])[:-1],
            last_row=[len(table) - 1 for table in tables],
            width=[table.shape[1] for table in tables],
        ),
        lookup_count=len(lookups),
        lookup_tables=np.concatenate([np.empty(0, np.float32), *tables], axis=None),
    )


def compile_expansion(expansion: Expansion, width: int, precision: type) -> StepFunction:
    pinned = Pinned(expansion)

    def run(x: Array) -> Array:
        out: Array = np.empty((len(x), width), precision)
        _expand(np.require(x, precision, ["C", "W"]), out, pinned)
        return out

    return run


@lean_kernel
def _expand(x: Array, out: Array, expansion: Any) -> None:
    x_stride, out_stride = x.shape[1], out.shape[1]
    lookups_at = expansion.ramp_count + expansion.flag_count
    for first in range(0, len(x), _TILE_ROWS):
        rows = min(_TILE_ROWS, len(x) - first)
        source, target = pointer(x) + first * x_stride, pointer(out) + first * out_stride
        write_numbers(expansion, source, x_stride, rows, target, out_stride, lookups_at)
        for row in range(rows):
            flags = target + (row * out_stride + expansion.ramp_count)
            for flag in range(expansion.flag_count):
                flags[flag] = 0
            for index in range(expansion.flag_column_count):
                flag = flag_set_by(expansion, index, source + row * x_stride)
                if flag != NO_FLAG:
                    flags[flag] = 1


@routine()
def flag_set_by(expansion: Any, index: int, row: Array) -> int:
    """The flag that this row sets among those of `flag_columns[index]`, or `NO_FLAG`."""
    flags = expansion.flag_columns[index]
    code = np.float32(row[flags.column])
    if code >= 0 and code < flags.code_count and code == np.float32(int64(code)):
        return int64(expansion.flag_of_code[flags.start + int64(code)])
    return NO_FLAG


@routine()
def write_numbers(
    expansion: Any, x: Array, x_stride: int, rows: int, out: Array, out_stride: int, lookups_at: int
) -> None:
    """Writes the ramps at the start of each row of `out`, and the lookups from `lookups_at` on."""
    ramps, zero = expansion.ramps, double_zeros(DOUBLES)
    # Each ramp's input is first copied to its place, so that vectors can work on it there.
    for ramp in range(expansion.ramp_count):
        column = x + expansion.ramp_columns[ramp]
        for row in range(rows):
            out[row * out_stride + ramp] = column[row * x_stride]
    for at in range(0, expansion.ramp_count, DOUBLES):
        count = expansion.ramp_count - at
        low, high = load(ramps.low, at, count, zero), load(ramps.high, at, count, zero)
        centre, factor = load(ramps.centre, at, count, zero), load(ramps.factor, at, count, zero)
        fill, origin = load(ramps.fill, at, count, zero), load(ramps.origin, at, count, zero)
        for row in range(rows):
            value = load(out, row * out_stride + at, count, zero)
            value = where_less(value, low, low, value)
            value = where_less(high, value, high, value)
            # After clipping, only a gap fails to be less than infinity.
            value = where_less(value, repeat(np.inf, zero), (value - centre) * factor, fill)
            store(out, row * out_stride + at, count, value - origin)

    target = out + lookups_at
    for index in range(expansion.lookup_count):
        lookup = expansion.lookups[index]
        table = expansion.lookup_tables + lookup.start
        last_row, width = lookup.last_row, lookup.width
        for row in range(rows):
            code = np.float32(x[row * x_stride + lookup.column])
            # A gap fails the comparison, and so gets the last row.
            table_row = last_row
            if code < last_row:
                table_row = int64(code) if code > 0 else 0
            for at in range(0, width, DOUBLES):
                values = load(table, table_row * width + at, width - at, zero)
                store(target, row * out_stride + at, width - at, values)
        target = target + width
