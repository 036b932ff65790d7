"""The `expand` step as arrays, and the loops that apply them to rows."""

from typing import Any, NamedTuple

import numpy as np

from milliner_models.jit.compiling import routine
from milliner_models.jit.kernel import lean_kernel
from milliner_models.jit.pointers import Pinned, pointer
from milliner_models.jit.vectors import DOUBLES, double_zeros, load, repeat, store, where_less
from milliner_models.spec.arrays import Array
from milliner_models.spec.step import Kernel
from milliner_models.steps.expansion import Expand


class Expansion(NamedTuple):
    ramp_count: int
    flag_count: int
    lookup_count: int
    flagged_count: int
    columns: Array  # int32 [ramps]
    ramps: Array  # float64 [6, ramps]: low, high, centre, factor, fill, and what to take off
    lookups: Array  # int64 [lookups, 4]: the column, the start in `tables`, the last row, the width
    tables: Array  # float32
    flagged: Array  # int64 [columns with flags, 3]: the column, the start in `flags`, its codes
    flags: Array  # int32: for each code, one more than its flag's number, or 0 for none

    @staticmethod
    def of(step: Expand, from_fill: bool = False) -> "Expansion":
        """With `from_fill`, each ramp gives its value less its fill."""
        tables, lookups, start = [np.empty(0, np.float32)], [], 0
        for lookup in step.lookups:
            lookups.append((lookup.column, start, len(lookup.table) - 1, lookup.table.shape[1]))
            tables.append(lookup.table.ravel())
            start += lookup.table.size

        columns, owners = np.unique(step.flags.columns, return_inverse=True)
        counts = np.zeros(len(columns), np.int64)
        np.maximum.at(counts, owners, step.flags.codes + 1)
        starts, flags = counts.cumsum() - counts, np.zeros(counts.sum(), np.int32)
        flags[starts[owners] + step.flags.codes] = np.arange(len(owners)) + 1
        return Expansion(
            ramp_count=len(step.ramps.columns),
            flag_count=len(owners),
            lookup_count=len(lookups),
            flagged_count=len(columns),
            columns=step.ramps.columns.copy(),
            ramps=np.array([*step.ramps.numbers, step.ramps.fill * from_fill]),
            lookups=np.array(lookups, np.int64),
            tables=np.concatenate(tables),
            flagged=np.column_stack([columns, starts, counts]),
            flags=flags,
        )


def compile_expansion(step: Expand, dtype: type = np.float64) -> Kernel:
    parts, width = Pinned(Expansion.of(step)), step.width

    def run(x: Array) -> Array:
        out: Array = np.empty((len(x), width), dtype)
        _expand(np.require(x, dtype, ["C", "W"]), out, parts)
        return out

    return run


@lean_kernel
def _expand(x: Array, out: Array, parts: Any) -> None:
    given, width, after_flags = x.shape[1], out.shape[1], parts.ramp_count + parts.flag_count
    # So few rows at a time that they stay in the cache.
    for first in range(0, len(x), 16):
        rows = min(16, len(x) - first)
        source, target = pointer(x) + first * given, pointer(out) + first * width
        put_numbers(parts, source, given, rows, target, width, after_flags)
        for row in range(rows):
            flags = target + (row * width + parts.ramp_count)
            for flag in range(parts.flag_count):
                flags[flag] = 0
            for index in range(parts.flagged_count):
                flag = flag_of(parts, index, source + row * given)
                if flag >= 0:
                    flags[flag] = 1


@routine()
def flag_of(parts: Any, index: int, row: Array) -> int:
    """The number of the flag that this row sets among those of one column, or -1."""
    flagged = parts.flagged + 3 * index
    code = np.float32(row[flagged[0]])
    if code >= 0 and code < flagged[2] and code == np.float32(int(code)):
        return int(parts.flags[flagged[1] + int(code)]) - 1
    return -1


@routine()
def put_numbers(
    parts: Any, x: Array, given: int, rows: int, out: Array, stride: int, place: int
) -> None:
    """Starts each row of `out` with the ramps' outputs, and puts the lookups' from `place` on."""
    count, ramps, zero = parts.ramp_count, parts.ramps, double_zeros(DOUBLES)
    for ramp in range(count):
        column = x + parts.columns[ramp]
        for row in range(rows):
            out[row * stride + ramp] = column[row * given]
    for at in range(0, count, DOUBLES):
        left = count - at
        low, high = load(ramps, at, left, zero), load(ramps, count + at, left, zero)
        centre = load(ramps, 2 * count + at, left, zero)
        factor = load(ramps, 3 * count + at, left, zero)
        fill = load(ramps, 4 * count + at, left, zero)
        taken_off = load(ramps, 5 * count + at, left, zero)
        for row in range(rows):
            value = load(out, row * stride + at, left, zero)
            value = where_less(value, low, low, value)
            value = where_less(high, value, high, value)
            value = where_less(value, repeat(np.inf, zero), (value - centre) * factor, fill)
            store(out, row * stride + at, left, value - taken_off)
    for index in range(parts.lookup_count):
        lookup = parts.lookups + 4 * index
        table, last, width = parts.tables + lookup[1], lookup[2], lookup[3]
        for row in range(rows):
            code = np.float32(x[row * given + lookup[0]])
            found = table + width * (int(code if code > 0 else 0.0) if code < last else last)
            for at in range(0, width, DOUBLES):
                store(out, row * stride + place + at, width - at, load(found, at, width - at, zero))
        place = place + width
