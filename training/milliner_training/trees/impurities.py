"""The measure for single trees, forests and AdaBoost: variance, Gini or entropy.

These trees are deep and may look at only a few columns in a node, so nothing is subtracted. One
column is tallied at a time, and only the bins that the node's rows occupy are visited.
"""

from typing import Any, NamedTuple

import numpy as np

from milliner_models.arrays import Array
from milliner_training.trees.binning import Bins
from milliner_training.trees.crew import run
from milliner_training.trees.grower import (
    SEARCH,
    Growth,
    adopt,
    draw_column,
    listed_for,
    partition,
    spans_of,
    wide_column,
)
from milliner_training.trees.native import FLAGS, hook, lowest_bit, routine, take_flags
from milliner_training.trees.sums import (
    NO_SCORE,
    Rule,
    gradient_of,
    hessian_of,
    pack,
    scale_for,
)
from milliner_training.trees.tallies import ENTROPY, VARIANCE, Tally, offer_cut, offer_set

# The node in hand. With one channel, `amounts` are packed; with more, they are plain weights and
# each class that is present has a channel. `unit` turns a score times the weight into a gain.
AT_HAND = np.dtype(
    [
        ("total", np.int64),
        ("least", np.int64),
        ("channels", np.int64),
        ("least_weight", np.float64),
        ("unit", np.float64),
        ("noise", np.float64),
    ]
)

_ROWS_WORTH_SHARING = 1024


class Impurity(NamedTuple):
    criterion: int
    classes: int
    max_features: int
    # By weight. 0 is no limit.
    least_leaf: float
    least_fraction: float
    least_split: float
    y: Array  # float64 [rows]
    weights: Array  # float32 [rows]
    at_hand: Array
    # For the node's rows, in order.
    own_y: Array
    own_weights: Array
    amounts: Array
    channel_of: Array
    # For each class or channel.
    class_channels: Array
    totals: Array
    # For each share.
    cells: Array  # int64 [room * classes], all zero between uses
    seen: Array  # uint8 [room], likewise
    left: Array  # int64 [classes]


@hook
def perform(work: Any, share: int, job: int, first: int, second: int) -> None:
    if job == SEARCH:
        _search(work.bins, work.growth, work.measure, share, first, second)
    elif share == 0:
        partition(work.bins, work.growth, share, first)


@hook
def evaluate(work: Any, root: int, parent: int, small: int, large: int) -> None:
    growth, at_hand = work.growth, work.measure.at_hand[0]
    for side in range(1 if large < 0 else 2):
        index = large if side else small
        node, start = growth.nodes[index], np.int64(spans_of(growth, index, 0)[0])
        count = np.int64(node.rows)
        if (
            count > 1
            and node.depth < growth.max_depth
            and _take(work.measure, growth.order + start, count, parent < 0)
        ):
            run(work, SEARCH, start, count, growth.shares > 1 and count > _ROWS_WORTH_SHARING)
            score = adopt(growth, node, 0)
            if score >= 0:
                node.gain = score * hessian_of(at_hand.total) * at_hand.unit


@routine()
def _take(state: Impurity, rows: Array, count: int, is_root: bool) -> bool:
    """Make these rows the node in hand, unless they are too few or all alike."""
    y, weights, amounts, at_hand = state.own_y, state.own_weights, state.amounts, state.at_hand[0]
    weight, weighted, differ = 0.0, 0.0, False
    for i in range(count):
        y[i], weights[i] = state.y[rows[i]], state.weights[rows[i]]
        weight += weights[i]
        weighted += y[i] * weights[i]
        differ |= y[i] != y[0]
    if is_root:
        at_hand.least_weight = max(state.least_leaf, state.least_fraction * weight)
    if not differ or weight < max(state.least_split, 2 * at_hand.least_weight):
        return False
    low = high = scale_for(weight)
    mean = weighted / weight
    at_hand.least, at_hand.channels, at_hand.unit = (
        max(1, int(at_hand.least_weight * low)),
        1,
        1 / low,
    )
    if state.criterion != VARIANCE and (state.criterion == ENTROPY or state.classes > 2):
        at_hand.channels = _take_classes(state, count, low)
        if state.criterion == ENTROPY or at_hand.channels > 2:
            return True
        # The Gini impurity of two classes is twice the variance of a number that tells them apart.
        at_hand.channels, mean = 1, state.totals[1] / at_hand.total
        for i in range(count):
            y[i] = state.channel_of[i]

    # Each node centres and scales for itself, so an outlier coarsens only the nodes that it is in.
    if state.criterion == VARIANCE:
        magnitude = 0.0
        for i in range(count):
            magnitude += abs(y[i] - mean) * weights[i]
        high = scale_for(magnitude)
    else:
        mean = np.rint(mean * high) / high
    total = squares = 0
    for i in range(count):
        amounts[i] = pack((y[i] - mean) * high, low, weights[i])
        total += amounts[i]
        squares += gradient_of(amounts[i]) * gradient_of(amounts[i])
    at_hand.total, at_hand.noise = total, squares / hessian_of(total)
    at_hand.unit = low / high / high * (1 if state.criterion == VARIANCE else 2)
    return True


@routine()
def _take_classes(state: Impurity, count: int, scale: float) -> int:
    totals, at_hand, total, squares, channels = state.totals, state.at_hand[0], 0, 0, 0
    for label in range(state.classes):
        totals[label] = 0
    for i in range(count):
        amount = state.amounts[i] = pack(0.0, scale, state.own_weights[i])
        totals[int(state.own_y[i])] += amount
        total, squares = total + amount, squares + amount * amount
    for label in range(state.classes):
        amount = totals[label]
        state.class_channels[label], totals[channels] = channels, amount
        channels += amount > 0
    for i in range(count):
        state.channel_of[i] = state.class_channels[int(state.own_y[i])]
    at_hand.total, at_hand.noise = total, squares / total
    return channels


@routine()
def _search(
    bins: Bins, growth: Growth, state: Impurity, share: int, start: int, count: int
) -> None:
    """Draws columns until `max_features` of them could be split. Only one share may draw."""
    at_hand, best, listed = state.at_hand[0], growth.found[2 * share], listed_for(growth, share)
    cells, seen = (
        state.cells + share * growth.room * state.classes,
        state.seen + share * growth.room,
    )
    members, left = (
        growth.found_members + 2 * share * growth.room,
        state.left + share * state.classes,
    )
    rule, channels = Rule(at_hand.total, 0.0, at_hand.least), at_hand.channels
    tally = Tally(cells, state.totals, left, channels, state.criterion)
    rows, tried = growth.order + start, 0
    best.gain = NO_SCORE
    for place in range(share, bins.columns, growth.shares):
        draws = state.max_features < bins.columns
        column = draw_column(growth, place, bins.columns) if draws else place
        if column < bins.narrow:
            _tally(
                rows,
                count,
                bins.tiles + column * bins.rows,
                state.amounts,
                state.channel_of,
                channels,
                cells,
                seen,
            )
        else:
            _tally(
                rows,
                count,
                wide_column(bins, column),
                state.amounts,
                state.channel_of,
                channels,
                cells,
                seen,
            )
        occupied = 0
        for first in range(0, bins.sizes[column], FLAGS):
            flags = take_flags(seen + first)
            while flags:
                listed.bins[occupied] = first + lowest_bit(flags)
                occupied += 1
                flags &= flags - 1

        if occupied > 1 and bins.is_category[column]:
            tried += offer_set(best, members, column, tally, listed, occupied, rule, at_hand.noise)
        elif occupied > 1:
            offer_cut(best, column, tally, listed, occupied, rule)
            tried += 1
        for i in range(occupied):
            if channels == 1:
                cells[listed.bins[i]] = 0
            else:
                for channel in range(channels):
                    cells[listed.bins[i] * channels + channel] = 0
        if tried >= state.max_features and best.gain >= 0:
            return


@routine()
def _tally(
    rows: Array,
    count: int,
    values: Array,
    amounts: Array,
    channel_of: Array,
    channels: int,
    cells: Array,
    seen: Array,
) -> None:
    for i in range(count):
        value = np.int64(values[rows[i]])
        seen[value] = True
        cells[value if channels == 1 else value * channels + channel_of[i]] += amounts[i]
