"""Puts a node's categories in an order through which the best cut is the best set.

With many categories some set always seems to gain, by chance. So the gain is multiplied by the
share of the categories' spread that chance does not explain, as in James-Stein shrinkage.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from milliner_models.jit.compiling import routine
from milliner_models.spec.arrays import Array
from milliner_training.learners.trees.binning import GAP
from milliner_training.learners.trees.sums import Rule, gradient_of, hessian_of

# So few categories offer chance no more than a column of numbers does.
_TRUSTED = 4
# More than these are ordered only roughly, into `BUCKETS`.
_SORTED = 32
BUCKETS = 128


class Listed(NamedTuple):
    """Room for one column's occupied bins at one node."""

    bins: Array  # int32
    sums: Array  # int64: each one's packed sum
    keys: Array  # float32
    ranking: Array  # int32: places in `bins`, in order
    ranked: Array  # int32: `bins`, in that order
    running: Array  # int64: sums, added up in that order


@routine(fastmath={"reassoc", "nsz", "arcp"})
def spread_of(sums: Array, count: int, rule: Rule) -> tuple[float, float]:
    """The gain of giving each category its own leaf, and how many leaves that is in effect."""
    mean = gradient_of(rule.total) / hessian_of(rule.total)
    spread = freedom = 0.0
    for i in range(count):
        hessian = float(np.int32(sums[i]))
        excess, share = np.int32(gradient_of(sums[i])) - mean * hessian, 1 / (hessian + rule.ridge)
        spread += excess * excess * share
        freedom += hessian * share
    return spread, freedom


@routine()
def trust_in(spread: float, freedom: float, noise: float) -> float:
    """`noise` is the spread that one category has by chance."""
    if freedom <= _TRUSTED + 1e-6:
        return 1.0
    freedom -= _TRUSTED
    by_chance = (freedom + math.sqrt(2 * freedom)) * max(noise, 0.0)
    return 1 - by_chance / spread if spread > by_chance else 0.0


@routine()
def rank(listed: Listed, count: int, rule: Rule, trust: float) -> None:
    """Order by mean gradient, shrunk the more for a small category and for little trust."""
    sums, keys, ranking, running = listed.sums, listed.keys, listed.ranking, listed.running
    mean = gradient_of(rule.total) / hessian_of(rule.total)
    prior = rule.ridge + hessian_of(rule.total) / count * (1 - trust) / trust
    for i in range(count):
        hessian = float(np.int32(sums[i]))
        keys[i] = (np.int32(gradient_of(sums[i])) - mean * hessian) / (hessian + prior)
    if count <= _SORTED:
        for i in range(count):
            place = 0
            for j in range(count):
                place += (keys[j] < keys[i]) | ((keys[j] == keys[i]) & (j < i))
            ranking[place] = i
    else:
        _rank_roughly(keys, count, running, ranking)
    total = 0
    for i in range(count):
        total += sums[ranking[i]]
        running[i] = total


@routine()
def _rank_roughly(keys: Array, count: int, starts: Array, ranking: Array) -> None:
    low = high = keys[0]
    for i in range(count):
        low, high = min(low, keys[i]), max(high, keys[i])
    scale = (BUCKETS - 1) / max(float(high - low), 1e-30)
    for bucket in range(BUCKETS + 1):
        starts[bucket] = 0
    for i in range(count):
        starts[int((keys[i] - low) * scale) + 1] += 1
    for bucket in range(BUCKETS):
        starts[bucket + 1] += starts[bucket]
    for i in range(count):
        bucket = int((keys[i] - low) * scale)
        ranking[starts[bucket]] = i
        starts[bucket] += 1


@routine()
def record_set(best: Any, members: Array, listed: Listed, count: int, cut: int, total: int) -> None:
    """The lighter side goes left, so that categories absent from the node join the heavier."""
    start, stop, best.left_sums = 0, cut + 1, listed.running[cut]
    if 2 * hessian_of(best.left_sums) > hessian_of(total):
        start, stop, best.left_sums = stop, count, total - best.left_sums
    best.cut, best.members, best.gaps_left = GAP, 0, False
    for i in range(start, stop):
        member = listed.bins[listed.ranking[i]]
        if member == GAP:
            best.gaps_left = True
        else:
            members[best.members] = member
            best.members += 1
