"""Chooses where a numeric column's bins end: at quantiles of a sample of its values."""

import numpy as np

from milliner_models.jit.compiling import int64
from milliner_models.jit.kernel import lean_kernel
from milliner_models.jit.pointers import pointer
from milliner_models.spec.arrays import Array

# Kernels go through this many rows of every column in turn, so that those rows stay in the cache.
ROWS_AT_ONCE = 256

_SAMPLE_ROWS = 100_000
_COLUMNS_AT_ONCE = 16
# The bits of a float32.
_SIGN, _INFINITY, _ALL_BITS = 0x80000000, 0x7F800000, 0xFFFFFFFF
# The radix sort takes them as four digits of a byte each.
_DIGITS, _DIGIT_BITS = 4, 8
_RADIX = 1 << _DIGIT_BITS
_DIGIT_MASK = _RADIX - 1


def sample_rows(weights: Array) -> Array:
    """The rows from which edges are chosen. None of them is without weight."""
    rows = np.flatnonzero(weights)
    if len(rows) <= _SAMPLE_ROWS:
        return rows
    # One comes from each stretch, at a random place so that no period in the table is followed.
    stretches = np.arange(_SAMPLE_ROWS) + np.random.default_rng(0).random(_SAMPLE_ROWS)
    return rows.take((stretches * len(rows) / _SAMPLE_ROWS).astype(np.int64), mode="clip")


def find_edges(
    X: Array, rows: Array, features: Array, max_bins: int, edges: list[Array]
) -> list[int]:
    """Fill each feature's `edges` from index 1 on. Returns their bin counts, with the gaps'."""
    batch = np.empty((min(len(features), _COLUMNS_AT_ONCE), len(rows)), np.uint32)
    spare, digit_counts = np.empty(len(rows), np.uint32), np.empty((_DIGITS, _RADIX), np.int32)
    bin_counts = []
    for start in range(0, len(features), _COLUMNS_AT_ONCE):
        some = slice(start, start + _COLUMNS_AT_ONCE)
        _gather_columns(X.view(np.uint32), rows, features[some], batch)
        for own_edges, bits in zip(edges[some], batch, strict=False):
            count = _radix_sort(bits, spare, digit_counts)
            bin_counts.append(_place_edges(bits[:count].view(np.float32), max_bins, own_edges))
    return bin_counts


@lean_kernel
def _gather_columns(X: Array, rows: Array, features: Array, columns: Array) -> None:
    """`columns[j, i] = X[rows[i], features[j]]`."""
    for first in range(0, len(rows), ROWS_AT_ONCE):
        for j in range(len(features)):
            source, target = pointer(X) + features[j], pointer(columns) + j * len(rows)
            for i in range(first, min(first + ROWS_AT_ONCE, len(rows))):
                target[i] = source[pointer(rows)[i] * X.shape[1]]


@lean_kernel
def _radix_sort(bits: Array, spare: Array, digit_counts: Array) -> int:
    """Sort the bits of floats in place, dropping the NaNs. Returns how many are left."""
    keys, moved, counts = pointer(bits), pointer(spare), pointer(digit_counts)
    for i in range(_DIGITS * _RADIX):
        counts[i] = 0
    count = 0
    for i in range(len(bits)):
        is_number = keys[i] & ~_SIGN <= _INFINITY
        if is_number:
            # With these bits flipped, floats are in the order of unsigned integers.
            key = keys[count] = keys[i] ^ (_ALL_BITS if keys[i] & _SIGN else _SIGN)
            count += 1
            for digit in range(_DIGITS):
                counts[digit * _RADIX + ((int64(key) >> _DIGIT_BITS * digit) & _DIGIT_MASK)] += 1

    # Each pass is a counting sort by one digit, into the other array. The passes are even in
    # number, so the last one ends in `bits`.
    for digit in range(_DIGITS):
        next_place, total = counts + digit * _RADIX, 0
        for value in range(_RADIX):
            next_place[value], total = total, total + next_place[value]
        for i in range(count):
            key = keys[i]
            value = (int64(key) >> _DIGIT_BITS * digit) & _DIGIT_MASK
            place = next_place[value]
            next_place[value], moved[place] = place + 1, key
        keys, moved = moved, keys

    for i in range(count):
        keys[i] ^= _SIGN if keys[i] & _SIGN else _ALL_BITS
    return count


@lean_kernel
def _place_edges(ordered: Array, max_bins: int, edges: Array) -> int:
    """Give each value a bin if they are few, and otherwise make bins of about equal rows.

    A heavy value, one with more rows than the mean bin, gets a bin to itself. The light values
    divide the other bins among them. Returns the number of bins, with the gaps'.

        ordered   1 2 | 3 4 | 5 5 5 5 5 5 | 6 7        max_bins = 4
        edges        2.5   4.5           5.5
    """
    values, count = pointer(ordered), len(ordered)
    distinct = 1
    for i in range(1, count):
        if values[i] != values[i - 1]:
            distinct += 1

    mean_rows = count / max_bins
    light_rows, light_bins, repeats = count, max_bins, 0
    for i in range(count):
        repeats = repeats + 1 if i and values[i] == values[i - 1] else 1
        if repeats > mean_rows and (i + 1 == count or values[i + 1] != values[i]):
            light_rows, light_bins = light_rows - repeats, light_bins - 1

    # Wherever the value changes, the current bin may end. The counts are of what is still to come.
    current_bin, bin_start, value_start = 1, 0, 0
    for i in range(1, count):
        if values[i] == values[i - 1]:
            continue
        distinct -= 1
        ends_heavy, value_start = i - value_start > mean_rows, i
        ahead = i + int(mean_rows)
        starts_heavy = ahead < count and values[ahead] == values[i]
        is_full = (i - bin_start) * light_bins >= light_rows
        bins_left = max_bins - current_bin
        if bins_left > 0 and (is_full or ends_heavy or starts_heavy or distinct <= bins_left):
            below, above = values[i - 1], values[i]
            # The middle of two neighbouring floats may round to the upper one.
            middle = np.float32(below / 2 + above / 2)
            edges[current_bin] = middle if below <= middle < above else below
            if not ends_heavy:
                light_rows, light_bins = light_rows - (i - bin_start), light_bins - 1
            current_bin, bin_start = current_bin + 1, i
    return current_bin + 1
