"""Prepares one node's rows for the search for a split, by variance, Gini impurity or entropy.

Each row becomes an amount, which a histogram adds to one channel of the row's bin:

- For variance, and for the Gini impurity of two classes, there is one channel. An amount is a
  packed sum: the row's weighted distance from the node's mean, and its weight.
- Otherwise each class that is in the node has a channel, and an amount is just the row's weight.
"""

from typing import NamedTuple

import numpy as np

from milliner_models.jit.compiling import routine
from milliner_models.spec.arrays import Array
from milliner_training.learners.trees.growing.packed_sums import (
    gradient_of,
    hessian_of,
    pack,
    scale_for,
)

VARIANCE, GINI, ENTROPY = range(3)

# A row's target and weight are side by side, so that one read from memory fetches both.
_SAMPLE = np.dtype([("y", np.float64), ("weight", np.float64)], align=True)
_NODE_STATS = np.dtype(
    [
        ("channels", np.int64),
        ("sums", np.int64),  # the sum of the amounts
        ("min_leaf_weight", np.float64),
        ("min_leaf_hessian", np.int64),  # the same, scaled as the amounts are
        ("gain_unit", np.float64),  # turns a score, times the scaled weight, into a gain
        ("noise", np.float64),  # as `reliability_of` takes it
        ("perfect_score", np.float64),  # no split can beat one that reaches this
        ("is_easy", np.bool_),  # whether most columns are likely to reach it
    ],
    align=True,
)
_FEW_ROWS = 6
# A perfect split's score may fall short by this factor, through rounding.
_NEARLY = 1 - 1e-5


class Criterion(NamedTuple):
    kind: int
    classes: int
    # These limits count weight, and 0 is no limit.
    min_leaf_weight: float
    min_leaf_fraction: float
    min_split_weight: float
    samples: Array  # [rows]

    # The rest is about the node that `init_node` was last given.
    stats: Array  # one record
    # For each of its rows, in the order of `sample_indices`.
    y: Array
    weights: Array
    amounts: Array
    row_channels: Array
    class_channels: Array  # [classes]
    channel_totals: Array  # [channels]


def make_criterion(
    kind: int,
    y: Array,
    classes: int,
    min_leaf_weight: float,
    min_leaf_fraction: float,
    min_split_weight: float,
) -> Criterion:
    """The samples' weights are left for each tree to fill."""
    samples = np.empty(len(y), _SAMPLE)
    samples["y"] = y
    return Criterion(
        kind=kind,
        classes=classes,
        min_leaf_weight=float(min_leaf_weight),
        min_leaf_fraction=float(min_leaf_fraction),
        min_split_weight=float(min_split_weight),
        samples=samples,
        stats=np.zeros(1, _NODE_STATS),
        y=np.empty(len(y)),
        weights=np.empty(len(y)),
        amounts=np.empty(len(y), np.int64),
        row_channels=np.empty(len(y), np.int32),
        class_channels=np.empty(classes, np.int32),
        channel_totals=np.empty(classes, np.int64),
    )


@routine()
def init_node(criterion: Criterion, rows: Array, count: int, is_root: bool) -> bool:
    """Work out these rows' amounts. Returns False if they are too few to split, or all alike."""
    stats = criterion.stats[0]
    weight, mean, lowest, highest = _gather_rows(criterion, rows, count)
    if is_root:
        stats.min_leaf_weight = max(criterion.min_leaf_weight, criterion.min_leaf_fraction * weight)
    if lowest == highest or weight < max(criterion.min_split_weight, 2 * stats.min_leaf_weight):
        return False
    weight_scale = scale_for(weight)
    stats.min_leaf_hessian = max(1, int(stats.min_leaf_weight * weight_scale))
    stats.perfect_score, stats.is_easy = np.inf, False

    if criterion.kind == ENTROPY or (criterion.kind == GINI and criterion.classes > 2):
        _weigh_classes(criterion, count, weight_scale)
        if criterion.kind == ENTROPY or stats.channels > 2:
            return True
        # Only two of the classes are in this node, so their channels can be the targets 0 and 1.
        for i in range(count):
            criterion.y[i] = criterion.row_channels[i]
        mean, lowest, highest = criterion.channel_totals[1] / stats.sums, 0.0, 1.0
    _pack_targets(criterion, count, weight, mean, lowest, highest)
    return True


@routine(fastmath={"reassoc", "nsz", "nnan"})
def _gather_rows(
    criterion: Criterion, rows: Array, count: int
) -> tuple[float, float, float, float]:
    """Fill `y` and `weights`. Returns the total weight, and the mean, lowest and highest target."""
    y, weights = criterion.y, criterion.weights
    for i in range(count):
        sample = criterion.samples[rows[i]]
        y[i], weights[i] = sample.y, sample.weight
    # This loop is kept apart from the scattered reads above, so that it vectorises.
    total_weight = weighted_sum = 0.0
    lowest = highest = y[0]
    for i in range(count):
        target, weight = y[i], weights[i]
        total_weight, weighted_sum = total_weight + weight, weighted_sum + target * weight
        lowest, highest = min(lowest, target), max(highest, target)
    return total_weight, weighted_sum / total_weight, lowest, highest


@routine()
def _weigh_classes(criterion: Criterion, count: int, weight_scale: float) -> None:
    """Make each row's amount its weight, and give a channel to each class that is present."""
    totals, stats = criterion.channel_totals, criterion.stats[0]
    for label in range(criterion.classes):
        totals[label] = 0
    total = squares = 0
    for i in range(count):
        amount = criterion.amounts[i] = pack(0.0, weight_scale, criterion.weights[i])
        totals[int(criterion.y[i])] += amount
        total, squares = total + amount, squares + amount * amount

    # The totals move up from their classes' places to their channels'. An absent class's is
    # overwritten by the next.
    channels = 0
    for label in range(criterion.classes):
        class_total = totals[label]
        criterion.class_channels[label], totals[channels] = channels, class_total
        if class_total > 0:
            channels += 1
    for i in range(count):
        criterion.row_channels[i] = criterion.class_channels[int(criterion.y[i])]
    stats.channels, stats.sums = channels, total
    stats.noise, stats.gain_unit = squares / total, 1 / weight_scale


@routine(fastmath={"reassoc", "nsz", "nnan"})
def _pack_targets(
    criterion: Criterion, count: int, weight: float, mean: float, lowest: float, highest: float
) -> None:
    """Make each row's amount a packed sum, for one channel.

    Each node centres and scales for itself, so an outlier coarsens only the nodes that it is in.
    """
    y, weights, amounts, stats = (
        criterion.y,
        criterion.weights,
        criterion.amounts,
        criterion.stats[0],
    )
    target_scale = weight_scale = scale_for(weight)
    rows_between = 0
    if criterion.kind == VARIANCE:
        deviation = 0.0
        for i in range(count):
            deviation += abs(y[i] - mean) * weights[i]
            if (lowest < y[i]) & (y[i] < highest):
                rows_between += 1
        target_scale = scale_for(deviation)
    if rows_between == 0:
        # With only two targets, no split can do better than to part them.
        ratio = target_scale / weight_scale
        stats.perfect_score = (mean - lowest) * ratio * (highest - mean) * ratio * _NEARLY
        stats.is_easy = weight <= _FEW_ROWS

    total = squares = 0
    for i in range(count):
        amount = amounts[i] = pack((y[i] - mean) * target_scale, weight_scale, weights[i])
        total += amount
        squares += gradient_of(amount) * gradient_of(amount)
    stats.channels, stats.sums, stats.noise = 1, total, squares / hessian_of(total)
    stats.gain_unit = weight_scale / target_scale / target_scale
    if criterion.kind == GINI:
        # The Gini impurity of two classes is twice the variance of a target that is 0 or 1.
        stats.gain_unit *= 2
