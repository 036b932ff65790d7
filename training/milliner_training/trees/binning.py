"""Turns a table into small whole numbers.

Bin 0 holds the gaps. A number's bin b takes the values in `(edges[b - 1], edges[b]]`, and a
category's bin is its code plus one.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from milliner_models.arrays import Array
from milliner_models.jit import in_threads, kernel
from milliner_training.trees.native import pointers

GAP = 0
LAST_BIN = 255

_SAMPLE = 100_000
_COLUMNS_AT_ONCE = 16
_ROWS_AT_ONCE = 256
_CELLS_FOR_A_THREAD = 50_000


class Bins(NamedTuple):
    """What kernels read. The `narrow` columns, whose bins fit a byte, come first.

    They lie side by side in tiles, so column c is `tiles[c // width, :, c % width]`.
    """

    tiles: Array  # uint8 [tiles, rows, width]
    wide: Array  # int32 [columns - narrow, rows]
    sizes: Array  # int32 [columns]: how many bins, counting the gaps'
    is_category: Array  # uint8 [columns]
    rows: int
    width: int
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
    tile: int = 1,
) -> Binned:
    """The rows of all `tables`, one after another, with edges from the first's weighted rows.

    `tile` is the most columns that may lie side by side.
    """
    X = tables[0]
    counts = np.array(levels or [0] * X.shape[1], np.int32)
    features = np.argsort(counts > LAST_BIN, kind="stable").astype(np.int32)
    counts = counts[features]
    narrow, rows = int((counts <= LAST_BIN).sum()), sum(map(len, tables))
    tiles = threads * max(1, -(-narrow // (tile * threads)))
    width = max(1, -(-narrow // tiles))
    bins = Bins(
        tiles=np.zeros((-(-narrow // width), rows, width), np.uint8),
        wide=np.empty((len(counts) - narrow, rows), np.int32),
        sizes=counts + 1,
        is_category=(counts > 0).astype(np.uint8),
        rows=rows,
        width=width,
        narrow=narrow,
        columns=len(counts),
    )
    edges = np.full((len(counts), LAST_BIN + 1), np.inf, np.float32)
    edges[:, GAP] = -np.inf
    sample, numbers = _sample(weights), np.flatnonzero(counts == 0)
    threads = max(1, min(threads, X.size // _CELLS_FOR_A_THREAD))

    def find_edges(columns: Array) -> None:
        for start in range(0, len(columns), _COLUMNS_AT_ONCE):
            some = columns[start : start + _COLUMNS_AT_ONCE]
            values = np.empty((len(some), len(sample)), np.float32)
            _gather(X, sample, features[some], values)
            values.sort()
            for column, ordered in zip(some, values, strict=True):
                bins.sizes[column] = _place_edges(ordered, max_bins, edges[column])

    def assign(share: int) -> None:
        first = 0
        for table in tables:
            start, stop = len(table) * share // threads, len(table) * (share + 1) // threads
            _assign(table[start:stop], first + start, features, edges, bins)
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


@kernel(_nrt=False)
def _gather(X: Array, rows: Array, features: Array, values: Array) -> None:
    for first in range(0, len(rows), _ROWS_AT_ONCE):
        for j in range(len(features)):
            for i in range(first, min(first + _ROWS_AT_ONCE, len(rows))):
                values[j, i] = X[rows[i], features[j]]


@kernel(_nrt=False)
def _place_edges(ordered: Array, max_bins: int, edges: Array) -> int:
    """A bin for each value if they are few, else bins of about equal rows. Returns the size."""
    values, count = pointers(ordered), len(ordered)
    while count and values[count - 1] != values[count - 1]:
        count -= 1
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


@kernel(_nrt=False)
def _assign(X: Array, first_row: int, features: Array, edges: Array, arrays: Bins) -> None:
    bins, stride = pointers(arrays), X.shape[1]
    for start in range(0, len(X), _ROWS_AT_ONCE):
        count, row = min(_ROWS_AT_ONCE, len(X) - start), first_row + start
        for column in range(bins.columns):
            values, size = pointers(X) + (start * stride + features[column]), bins.sizes[column]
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
                continue
            own = pointers(edges) + column * (LAST_BIN + 1)
            for i in range(count):
                value, below = values[i * stride], 0
                for power in range(8):
                    step = 128 >> power
                    below += step * (own[below + step] < value)
                found[i * bins.width] = below + (value == value)
