"""Turns a table into small whole numbers.

Bin 0 holds the gaps. A number's bin b takes the values in `(edges[b - 1], edges[b]]`, and a
category's bin is its code plus one.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from milliner_models.jit.compiling import int64
from milliner_models.jit.kernel import in_threads, lean_kernel
from milliner_models.jit.pointers import Pinned, pointer
from milliner_models.spec.arrays import Array

GAP = 0
LAST_BIN = 255

_SAMPLE = 100_000
# Dividing rows is quicker from a plain column, but in a wide table it takes little of the time.
_MOST_COPIED = 64
_COLUMNS_AT_ONCE = 16
_ROWS_AT_ONCE = 256
_SIGN, _INFINITY, _ALL = 0x80000000, 0x7F800000, 0xFFFFFFFF
_CELLS_FOR_A_THREAD = 50_000


class Bins(NamedTuple):
    """What kernels read. The `narrow` columns, whose bins fit a byte, come first.

    They lie side by side in tiles, so column c is `tiles[c // width, :, c % width]`.
    """

    tiles: Array  # uint8 [tiles, rows, width]
    # The same bins in tiles of `stride` columns: 1 if a second copy is worth it, else `width`.
    by_column: Array
    places: Array  # int64 [narrow, 2]: where a column starts in `by_column` and in `tiles`
    wide: Array  # int32 [columns - narrow, rows]
    sizes: Array  # int32 [columns]: how many bins, counting the gaps'
    is_category: Array  # uint8 [columns]
    rows: int
    width: int
    stride: int
    narrow: int
    columns: int


@dataclass(frozen=True)
class Binned:
    bins: Bins
    features: Array  # int32 [columns]: each column's place in X
    edges: Array  # float32 [columns, LAST_BIN + 1]


def bin_table(
    tables: Sequence[Array],
    levels: Sequence[int],
    weights: Array,
    max_bins: int,
    threads: int,
    tile: int | None = None,
) -> Binned:
    """The rows of all `tables`, one after another, with edges from the first's weighted rows.

    With `tile`, each thread gets tiles of up to that many columns. Without, a narrow table is one.
    """
    X = tables[0]
    counts = np.array(levels or [0] * X.shape[1], np.int32)
    features = np.argsort(counts > LAST_BIN, kind="stable").astype(np.int32)
    counts = counts[features]
    narrow, rows = int((counts <= LAST_BIN).sum()), sum(map(len, tables))
    is_copied = narrow <= _MOST_COPIED
    width = max(1, narrow) if is_copied else 1
    if tile and narrow:
        width = math.ceil(narrow / (threads * math.ceil(narrow / (tile * threads))))
    tiles = np.zeros((math.ceil(narrow / width), rows, width), np.uint8)
    stride = 1 if is_copied else width
    column = np.arange(narrow)[:, None]
    inside = column % [stride, width]
    bins = Bins(
        tiles=tiles,
        by_column=tiles if stride == width else np.empty((narrow, rows, 1), np.uint8),
        places=(column - inside) * rows + inside,
        wide=np.empty((len(counts) - narrow, rows), np.int32),
        sizes=counts + 1,
        is_category=(counts > 0).astype(np.uint8),
        rows=rows,
        width=width,
        stride=stride,
        narrow=narrow,
        columns=len(counts),
    )
    edges = np.full((len(counts), LAST_BIN + 1), np.inf, np.float32)
    edges[:, GAP] = -np.inf
    sample, numbers = _sample(weights), np.flatnonzero(counts == 0)
    threads = max(1, min(threads, X.size // _CELLS_FOR_A_THREAD))

    def find_edges(columns: Array) -> None:
        keys = np.empty((min(len(columns), _COLUMNS_AT_ONCE), len(sample)), np.uint32)
        spare, starts = np.empty(len(sample), np.uint32), np.empty((4, 256), np.int32)
        for start in range(0, len(columns), _COLUMNS_AT_ONCE):
            some = columns[start : start + _COLUMNS_AT_ONCE]
            _gather(X.view(np.uint32), sample, features[some], keys)
            for column, own in zip(some, keys, strict=False):
                count = _sort(own, spare, starts)
                ordered = own[:count].view(np.float32)
                bins.sizes[column] = _place_edges(
                    ordered, min(int(max_bins), LAST_BIN), edges[column]
                )

    pinned = Pinned(bins)

    def assign(share: int) -> None:
        first = 0
        for table in tables:
            start, stop = len(table) * share // threads, len(table) * (share + 1) // threads
            _assign(table[start:stop], first + start, features, edges, pinned)
            first += len(table)

    in_threads(find_edges, np.array_split(numbers, threads))
    in_threads(assign, range(threads))
    return Binned(bins, features, edges)


def _sample(weights: Array) -> Array:
    rows = np.flatnonzero(weights)
    if len(rows) <= _SAMPLE:
        return rows
    # One from each stretch, at a random place so that no period in the table is followed.
    places = (np.arange(_SAMPLE) + np.random.default_rng(0).random(_SAMPLE)) * len(rows) / _SAMPLE
    return rows.take(places.astype(np.int64), mode="clip")


@lean_kernel
def _gather(X: Array, rows: Array, features: Array, values: Array) -> None:
    for first in range(0, len(rows), _ROWS_AT_ONCE):
        for j in range(len(features)):
            column, found = pointer(X) + features[j], pointer(values) + j * len(rows)
            for i in range(first, min(first + _ROWS_AT_ONCE, len(rows))):
                found[i] = column[pointer(rows)[i] * X.shape[1]]


@lean_kernel
def _sort(bits: Array, spare: Array, table: Array) -> int:
    """Radix-sort the bits of floats, dropping the NaNs. Returns how many are left."""
    keys, other, starts, count = pointer(bits), pointer(spare), pointer(table), 0
    for i in range(4 * 256):
        starts[i] = 0
    for i in range(len(bits)):
        if keys[i] & ~_SIGN <= _INFINITY:
            # With these bits flipped, floats are in the order of unsigned numbers.
            key = keys[count] = keys[i] ^ (_ALL if keys[i] & _SIGN else _SIGN)
            count += 1
            for digit in range(4):
                starts[digit * 256 + (int64(key) >> 8 * digit & 255)] += 1
    for digit in range(4):
        own, total = starts + digit * 256, 0
        for value in range(256):
            own[value], total = total, total + own[value]
        for i in range(count):
            key = keys[i]
            value = int64(key) >> 8 * digit & 255
            place = own[value]
            own[value], other[place] = place + 1, key
        keys, other = other, keys
    for i in range(count):
        keys[i] ^= _SIGN if keys[i] & _SIGN else _ALL
    return count


@lean_kernel
def _place_edges(ordered: Array, max_bins: int, edges: Array) -> int:
    """A bin for each value if they are few, else bins of about equal rows. Returns the size."""
    values, count = pointer(ordered), len(ordered)
    distinct = 1
    for i in range(1, count):
        distinct += values[i] != values[i - 1]

    # A value that fills a bin alone must not use up the share of the others.
    shared_rows, shared_bins, heavy, run = count, max_bins, count / max_bins, 0
    for i in range(count):
        run = run + 1 if i and values[i] == values[i - 1] else 1
        if run > heavy and (i + 1 == count or values[i + 1] != values[i]):
            shared_rows, shared_bins = shared_rows - run, shared_bins - 1

    last, start, run_start = 1, 0, 0
    for i in range(1, count):
        if values[i] == values[i - 1]:
            continue
        distinct -= 1
        was_heavy, run_start = i - run_start > heavy, i
        ahead = i + int(heavy)
        is_heavy = ahead < count and values[ahead] == values[i]
        full = (i - start) * shared_bins >= shared_rows
        if last < max_bins and (full or was_heavy or is_heavy or distinct <= max_bins - last):
            middle = np.float32(values[i - 1] / 2 + values[i] / 2)
            edges[last] = middle if values[i - 1] <= middle < values[i] else values[i - 1]
            if not was_heavy:
                shared_rows, shared_bins = shared_rows - (i - start), shared_bins - 1
            last, start = last + 1, i
    return last + 1


@lean_kernel
def _assign(X: Array, first_row: int, features: Array, edges: Array, bins: Any) -> None:
    stride = X.shape[1]
    for start in range(0, len(X), _ROWS_AT_ONCE):
        count, row = min(_ROWS_AT_ONCE, len(X) - start), first_row + start
        for column in range(bins.columns):
            values, size = pointer(X) + (start * stride + features[column]), bins.sizes[column]
            if column >= bins.narrow:
                wide = bins.wide + ((column - bins.narrow) * bins.rows + row)
                for i in range(count):
                    code = values[i * stride]
                    wide[i] = int(code) + 1 if 0 <= code < size - 1 else GAP
                continue
            tile, place = divmod(column, bins.width)
            found = bins.tiles + ((tile * bins.rows + row) * bins.width + place)
            if bins.is_category[column]:
                for i in range(count):
                    code = values[i * stride]
                    found[i * bins.width] = int(code) + 1 if 0 <= code < size - 1 else GAP
            else:
                own = pointer(edges) + column * (LAST_BIN + 1)
                for i in range(count):
                    value, below = values[i * stride], 0
                    for power in range(8):
                        step = 128 >> power
                        below += step * (own[below + step] < value)
                    found[i * bins.width] = below + (value == value)
            for i in range(count if bins.stride < bins.width else 0):
                bins.by_column[column * bins.rows + row + i] = found[i * bins.width]
