"""The `expand` step as arrays, and the loops that apply them to rows."""

from typing import NamedTuple

import numpy as np

from milliner_models.arrays import Array
from milliner_models.jit import kernel
from milliner_models.native.features import bound
from milliner_models.steps.base import Kernel
from milliner_models.steps.expansion import Expand
from milliner_models.vectors import (
    LANES,
    double_zeros,
    element,
    load,
    put,
    repeat,
    store,
    where_less,
)

DOUBLES = LANES // 2
# For kernels that only kernels call: these options shorten the time to compile.
inner = kernel(_nrt=False, no_cpython_wrapper=True)


class Expansion(NamedTuple):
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
            step.ramps.columns.copy(),
            np.array([*step.ramps.numbers, step.ramps.fill * from_fill]),
            np.array(lookups, np.int64).reshape(-1, 4),
            np.concatenate(tables),
            np.column_stack([columns, starts, counts]),
            flags,
        )


def compile_expansion(step: Expand) -> Kernel:
    return bound(expand, step.width, *Expansion.of(step), len(step.flags.codes))


@kernel(_nrt=False)
def expand(
    x: Array,
    out: Array,
    columns: Array,
    ramps: Array,
    lookups: Array,
    tables: Array,
    flagged: Array,
    flags: Array,
    flag_count: int,
) -> None:
    (rows, width), first = out.shape, len(columns)
    for row in range(rows):
        for place in range(first, first + flag_count):
            out[row, np.uint64(place)] = 0.0
        for column in range(len(flagged)):
            value = x[row, flagged[column, 0]]
            flag = flag_of(value, flags, flagged[column, 1], flagged[column, 2])
            if flag:
                out[row, first + flag - 1] = 1.0
    after_flags = first + flag_count
    put_numbers(x, rows, x.shape[1], out, width, after_flags, columns, ramps, lookups, tables)


@inner
def flag_of(value: float, flags: Array, start: int, codes: int) -> int:
    code = np.float32(value)
    if (code >= 0) & (code < codes) & (code == np.float32(np.int64(code))):
        return np.int64(element(flags, start + np.int64(code)))  # type: ignore[return-value]
    return 0


@inner
def put_numbers(
    x: Array,
    rows: int,
    given: int,
    out: Array,
    stride: int,
    place: int,
    columns: Array,
    ramps: Array,
    lookups: Array,
    tables: Array,
) -> None:
    """Starts each row of `out` with the ramps' outputs, and puts the lookups' from `place` on."""
    count, zero = len(columns), double_zeros(DOUBLES)
    for row in range(rows):
        for ramp in range(count):
            put(out, row * stride + ramp, element(x, row * given + element(columns, ramp)))
    for at in range(0, count, DOUBLES):
        left = count - at
        low, high = load(ramps, at, left, zero), load(ramps, count + at, left, zero)
        centre = load(ramps, 2 * count + at, left, zero)
        factor = load(ramps, 3 * count + at, left, zero)
        fill, less = (
            load(ramps, 4 * count + at, left, zero),
            load(ramps, 5 * count + at, left, zero),
        )
        for row in range(rows):
            value = load(out, row * stride + at, left, zero)
            value = where_less(value, low, low, value)
            value = where_less(high, value, high, value)
            value = where_less(value, repeat(np.inf, zero), (value - centre) * factor, fill)
            store(out, row * stride + at, left, value - less)
    for lookup in range(len(lookups)):
        column, start = lookups[lookup, 0], lookups[lookup, 1]
        last, width = lookups[lookup, 2], lookups[lookup, 3]
        for row in range(rows):
            code = np.float32(element(x, row * given + column))
            found = start + width * (last if not code < last else np.int64(code) if code > 0 else 0)
            for at in range(0, width, DOUBLES):
                values = load(tables, found + at, width - at, zero)
                store(out, row * stride + place + at, width - at, values)
        place += width
