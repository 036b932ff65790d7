"""Splits a categorical column by putting its categories in order of their mean gradient.

The best set of categories to send left is then a cut through that order (Fisher, 1958).

With many categories some set always seems to gain, by chance. So the gain is multiplied by the
column's reliability at the node: the fraction of the spread between its categories that chance
does not explain, as in James-Stein shrinkage.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from milliner_models.jit.compiling import routine
from milliner_models.spec.arrays import Array
from milliner_training.learners.trees.binning import GAP_BIN
from milliner_training.learners.trees.growing.packed_sums import gradient_of, hessian_of
from milliner_training.learners.trees.growing.splitting import SplitContext

# So few categories give chance no more openings than a column of numbers does.
_ALWAYS_RELIABLE = 4
_ROUNDING = 1e-6
# More categories than these are ordered only roughly, into `BUCKETS`.
_MOST_SORTED = 32
BUCKETS = 128
# `_sum_in_lanes` adds as a loop over vectors of 8 would: four of them at a time, then half of one.
_NARROW_LANES, _VECTOR_LANES, _WIDE_LANES = 4, 8, 32


class OccupiedBins(NamedTuple):
    """Room to list the bins of one column that hold some of a node's rows. For example:

    bins          2     5     9
    sums          s2    s5    s9
    keys          0.3  -0.8   0.1
    order         1     2     0
    sorted_bins   5     9     2
    cumulative    s5    s5+s9 s5+s9+s2
    """

    bins: Array  # int32
    sums: Array  # int64, packed
    keys: Array  # float32
    order: Array  # int32
    sorted_bins: Array  # int32
    cumulative: Array  # int64, packed
    # Scratch space for the terms of `spread_of`.
    gains: Array  # float64
    degrees: Array  # float64


def make_occupied_bins(shape: tuple[int, ...]) -> OccupiedBins:
    return OccupiedBins(
        bins=np.zeros(shape, np.int32),
        sums=np.zeros(shape, np.int64),
        keys=np.zeros(shape, np.float32),
        order=np.zeros(shape, np.int32),
        sorted_bins=np.zeros(shape, np.int32),
        cumulative=np.zeros(shape, np.int64),
        gains=np.empty(shape),
        degrees=np.empty(shape),
    )


@routine()
def spread_of(occupied: OccupiedBins, count: int, context: SplitContext) -> tuple[float, float]:
    """The gain of giving each category its own leaf, and the degrees of freedom that it takes."""
    gains, degrees = occupied.gains, occupied.degrees
    _square_excesses(occupied, count, context.sums)
    for i in range(count):
        hessian = float(np.int32(occupied.sums[i]))
        inverse = 1 / (hessian + context.reg_lambda)
        gains[i], degrees[i] = gains[i] * inverse, hessian * inverse
    return _sum_in_lanes(gains, count), _sum_in_lanes(degrees, count)


@routine()
def unpenalised_spread_of(occupied: OccupiedBins, count: int, node_sums: int) -> float:
    """The spread alone, where `reg_lambda` is 0."""
    _square_excesses(occupied, count, node_sums)
    for i in range(count):
        occupied.gains[i] /= np.int32(occupied.sums[i])
    return _sum_in_lanes(occupied.gains, count)


@routine()
def _square_excesses(occupied: OccupiedBins, count: int, node_sums: int) -> None:
    """Fill `gains` with the squares of how far each gradient is from what the node's mean gives.

    Classes often have equal spreads, and rounding then decides which tree a seed gives. With fast
    maths, cached code can round otherwise than code that was just compiled. So each operation of a
    spread has a fixed order, even these two forms of one product, and a change alters some trees.
    """
    gradient, inverse = float(gradient_of(node_sums)), 1 / hessian_of(node_sums)
    in_vectors = count - count % _NARROW_LANES
    for i in range(count):
        # Both halves are read as int32, which vector instructions can turn into floats.
        hessian = float(np.int32(occupied.sums[i]))
        expected = gradient * inverse * hessian if i < in_vectors else gradient * hessian * inverse
        excess = np.int32(gradient_of(occupied.sums[i])) - expected
        occupied.gains[i] = excess * excess


@routine()
def _sum_in_lanes(terms: Array, count: int) -> float:
    """Add the terms up, in place: 32 side by side while they last, then 4, and then one by one."""
    total, wide, narrow = 0.0, count - count % _WIDE_LANES, count - count % _NARROW_LANES
    if wide:
        for start in range(_WIDE_LANES, wide, _WIDE_LANES):
            for lane in range(_WIDE_LANES):
                terms[lane] += terms[start + lane]
        for start in range(_VECTOR_LANES, _WIDE_LANES, _VECTOR_LANES):
            for lane in range(_VECTOR_LANES):
                terms[lane] += terms[start + lane]
        for lane in range(_NARROW_LANES):
            terms[lane] += terms[_NARROW_LANES + lane]
        total = (terms[0] + terms[2]) + (terms[1] + terms[3])
    a, b, c, d = total, 0.0, 0.0, 0.0
    for i in range(wide, narrow, _NARROW_LANES):
        a, b, c, d = a + terms[i], b + terms[i + 1], c + terms[i + 2], d + terms[i + 3]
    total = (a + c) + (b + d)
    for i in range(narrow, count):
        total += terms[i]
    return total


@routine()
def reliability_of(spread: float, degrees_of_freedom: float, noise: float) -> float:
    """From 0 to 1. `noise` is the spread that one category has by chance."""
    if degrees_of_freedom <= _ALWAYS_RELIABLE + _ROUNDING:
        return 1.0
    degrees = degrees_of_freedom - _ALWAYS_RELIABLE
    # Chance gives a chi-squared spread. This is its mean plus one standard deviation.
    by_chance = (degrees + math.sqrt(2 * degrees)) * max(noise, 0.0)
    return 1 - by_chance / spread if spread > by_chance else 0.0


@routine()
def sort_categories(
    occupied: OccupiedBins, count: int, context: SplitContext, reliability: float
) -> None:
    """Fill `keys`, `order` and `cumulative` from `sums`.

    A key is the category's mean gradient less the node's. It is shrunk towards 0, the more so for
    a small category and for an unreliable column.
    """
    sums, keys, order = occupied.sums, occupied.keys, occupied.order
    mean = gradient_of(context.sums) / hessian_of(context.sums)
    prior = context.reg_lambda + hessian_of(context.sums) / count * (1 - reliability) / reliability
    for i in range(count):
        hessian = float(np.int32(sums[i]))
        keys[i] = (np.int32(gradient_of(sums[i])) - mean * hessian) / (hessian + prior)
    if count <= _MOST_SORTED:
        # A key's place is the number of keys before it. With `|` and `&` the count vectorises.
        for i in range(count):
            place = 0
            for j in range(count):
                if (keys[j] < keys[i]) | ((keys[j] == keys[i]) & (j < i)):
                    place += 1
            order[place] = i
    else:
        _bucket_sort(keys, count, occupied.cumulative, order)
    total = 0
    for i in range(count):
        total += sums[order[i]]
        occupied.cumulative[i] = total


@routine()
def _bucket_sort(keys: Array, count: int, next_place: Array, order: Array) -> None:
    """A counting sort into `BUCKETS` of equal width. `next_place` is scratch space."""
    low = high = keys[0]
    for i in range(count):
        low, high = min(low, keys[i]), max(high, keys[i])
    scale = (BUCKETS - 1) / max(float(high - low), 1e-30)
    for bucket in range(BUCKETS + 1):
        next_place[bucket] = 0
    for i in range(count):
        next_place[int((keys[i] - low) * scale) + 1] += 1
    for bucket in range(BUCKETS):
        next_place[bucket + 1] += next_place[bucket]
    for i in range(count):
        bucket = int((keys[i] - low) * scale)
        order[next_place[bucket]] = i
        next_place[bucket] += 1


@routine()
def record_categories(
    best: Any, left_bins: Array, occupied: OccupiedBins, count: int, place: int, node_sums: int
) -> None:
    """Make `best` the cut after `place` in the order, and list the bins that go left.

    The lighter side goes left, so that categories absent from the node join the heavier.
    """
    start, stop, best.left_sums = 0, place + 1, occupied.cumulative[place]
    if 2 * hessian_of(best.left_sums) > hessian_of(node_sums):
        start, stop, best.left_sums = stop, count, node_sums - best.left_sums
    best.threshold_bin, best.category_count, best.gaps_left = GAP_BIN, 0, False
    for i in range(start, stop):
        bin = occupied.bins[occupied.order[i]]
        if bin == GAP_BIN:
            best.gaps_left = True
        else:
            left_bins[best.category_count] = bin
            best.category_count += 1
