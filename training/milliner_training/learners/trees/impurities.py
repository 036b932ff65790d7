"""The measure for single trees, forests and AdaBoost: variance, Gini or entropy.

These trees are deep and may look at only a few columns in a node, so nothing is subtracted. One
column is tallied at a time, and only the bins that the node's rows occupy are visited.
"""

from typing import Any, NamedTuple

import numpy as np

from milliner_models.jit.compiling import int64, routine
from milliner_models.jit.kernel import hook
from milliner_models.spec.arrays import Array
from milliner_training.learners.trees.binning import Bins
from milliner_training.learners.trees.grower import (
    SEARCH,
    Growth,
    adopt,
    draw_column,
    listed_for,
    narrow_column,
    partition,
    spans_of,
    wide_column,
)
from milliner_training.learners.trees.histogram import (
    ENTROPY,
    VARIANCE,
    Tally,
    offer_cut,
    offer_set,
)
from milliner_training.learners.trees.intrinsics import FLAGS, lowest_bit, take_flags
from milliner_training.learners.trees.sums import (
    NO_SCORE,
    Rule,
    gradient_of,
    hessian_of,
    pack,
    scale_for,
)
from milliner_training.learners.trees.thread_team import run

# The node in hand. With one channel, `amounts` are packed; with more, they are plain weights and
# each class that is present has a channel. `unit` turns a score times the weight into a gain,
# and no split can beat one that scores `perfect`.
AT_HAND = np.dtype(
    [
        ("total", np.int64),
        ("least", np.int64),
        ("channels", np.int64),
        ("batch", np.int64),
        ("least_weight", np.float64),
        ("unit", np.float64),
        ("noise", np.float64),
        ("perfect", np.float64),
    ]
)

_BATCH = 4
_FEW_ROWS = 6
_LINE = 16
# With fewer than one bin in this many occupied, they are cleared one by one.
_SPARSE = 8
_ROWS_WORTH_SHARING = 1024


class Impurity(NamedTuple):
    criterion: int
    classes: int
    max_features: int
    draws: bool
    # By weight. 0 is no limit.
    least_leaf: float
    least_fraction: float
    least_split: float
    pairs: Array  # float64 [rows, 2]: the target and the weight, fetched from memory together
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
    batches: Array  # int64 [_LINE]: the columns being tallied
    cells: Array  # int64 [_BATCH * room * classes], all zero between uses
    seen: Array  # uint8 [_BATCH * room], likewise
    left: Array  # int64 [classes]


def make_impurity(
    bins: Bins, growth: Growth, y: Array, classes: int, criterion: int, **limits: Any
) -> Impurity:
    pairs = np.empty((bins.rows, 2))
    pairs[:, 0] = y
    return Impurity(
        criterion=criterion,
        classes=classes,
        pairs=pairs,
        at_hand=np.zeros(1, AT_HAND),
        own_y=np.empty(bins.rows),
        own_weights=np.empty(bins.rows),
        amounts=np.empty(bins.rows, np.int64),
        channel_of=np.empty(bins.rows, np.int32),
        class_channels=np.empty(classes, np.int32),
        totals=np.empty(classes, np.int64),
        batches=np.zeros((growth.shares, _LINE), np.int64),
        cells=np.zeros((growth.shares, _BATCH * growth.room * classes), np.int64),
        seen=np.zeros((growth.shares, _BATCH * growth.room), np.uint8),
        left=np.empty((growth.shares, classes), np.int64),
        **limits,
    )


@hook
def perform(work: Any, share: int, job: int, first: int, second: int) -> None:
    if job == SEARCH:
        _search(work.bins, work.growth, work.measure, share, first)
    elif share == 0:
        partition(work.bins, work.growth, share, first)


@hook
def evaluate(work: Any, root: int, parent: int, first: int, second: int) -> None:
    growth, at_hand = work.growth, work.measure.at_hand[0]
    for side in range(1 if second < 0 else 2):
        index = second if side else first
        node, start = growth.nodes[index], int(spans_of(growth, index, 0)[0])
        count = int(node.rows)
        if (
            count > 1
            and node.depth < growth.max_depth
            and _take(work.measure, growth.order + start, count, parent < 0)
        ):
            node.constant = growth.nodes[parent].constant if parent >= 0 else 0
            run(work, SEARCH, index, 0, growth.shares > 1 and count > _ROWS_WORTH_SHARING)
            score = adopt(growth, node, 0)
            if score >= 0:
                node.gain = score * hessian_of(at_hand.total) * at_hand.unit


@routine(fastmath={"reassoc", "nsz", "nnan"})
def _take(state: Impurity, rows: Array, count: int, is_root: bool) -> bool:
    """Make these rows the node in hand, unless they are too few or all alike."""
    y, weights, amounts, at_hand = state.own_y, state.own_weights, state.amounts, state.at_hand[0]
    weight = weighted = 0.0
    lowest = highest = state.pairs[2 * rows[0]]
    for i in range(count):
        pair = state.pairs + 2 * rows[i]
        y[i], weights[i] = pair[0], pair[1]
    # Apart from the scattered reads above, this loop vectorises.
    for i in range(count):
        target, own = y[i], weights[i]
        weight, weighted = weight + own, weighted + target * own
        lowest, highest = min(lowest, target), max(highest, target)
    if is_root:
        at_hand.least_weight = max(state.least_leaf, state.least_fraction * weight)
    if lowest == highest or weight < max(state.least_split, 2 * at_hand.least_weight):
        return False
    low = high = scale_for(weight)
    mean, at_hand.perfect = weighted / weight, np.inf
    at_hand.least = max(1, int(at_hand.least_weight * low))
    at_hand.batch, at_hand.channels, at_hand.unit = _BATCH, 1, 1 / low
    if state.criterion != VARIANCE and (state.criterion == ENTROPY or state.classes > 2):
        at_hand.channels = _take_classes(state, count, low)
        if state.criterion == ENTROPY or at_hand.channels > 2:
            return True
        # The Gini impurity of two classes is twice the variance of a number that tells them apart.
        at_hand.channels, mean, lowest, highest = 1, state.totals[1] / at_hand.total, 0.0, 1.0
        for i in range(count):
            y[i] = state.channel_of[i]

    # Each node centres and scales for itself, so an outlier coarsens only the nodes that it is in.
    between = 0
    if state.criterion == VARIANCE:
        magnitude = 0.0
        for i in range(count):
            magnitude += abs(y[i] - mean) * weights[i]
            between += (lowest < y[i]) & (y[i] < highest)
        high = scale_for(magnitude)
    if not between:
        # With two targets, the best is to part them, and with few rows most columns do.
        stretch = high / low
        at_hand.perfect = (mean - lowest) * stretch * (highest - mean) * stretch * (1 - 1e-5)
        at_hand.batch = 1 if weight <= _FEW_ROWS else _BATCH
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
def _search(bins: Bins, growth: Growth, state: Impurity, share: int, index: int) -> None:
    """Tries columns until `max_features` of them could be split. Only a lone share may draw."""
    node, at_hand, best = growth.nodes[index], state.at_hand[0], growth.found[2 * share]
    listed, batch = listed_for(growth, share), state.batches + share * _LINE
    cells = state.cells + share * _BATCH * growth.room * state.classes
    seen = state.seen + share * _BATCH * growth.room
    members = growth.found_members + 2 * share * growth.room
    left = state.left + share * state.classes
    rule, channels = Rule(at_hand.total, 0.0, at_hand.least), at_hand.channels
    rows = growth.order + spans_of(growth, index, 0)[0]
    is_small = node.rows <= _ROWS_WORTH_SHARING
    place, step = (share * bins.columns, 1) if is_small else (share, growth.shares)
    best.gain, tried = NO_SCORE, 0
    while place < bins.columns and (tried < state.max_features or best.gain < 0):
        # Several columns are tallied at once, so that no addition waits for the one before.
        wanted, size, column = min(at_hand.batch, max(1, state.max_features - tried)), 0, 0
        while place < bins.columns and size < wanted and not (size and column >= bins.narrow):
            drawn = draw_column(growth, place, bins.columns) if state.draws else place
            place += step
            if drawn >= 64 or not node.constant >> drawn & 1:
                column = batch[size] = drawn
                size += 1
        _tally(bins, state, rows, node.rows, batch, size, cells, seen, growth.room)

        for j in range(size):
            column, own = batch[j], cells + j * growth.room * channels
            tally = Tally(own, state.totals, left, channels, state.criterion)
            count = _occupied(seen + j * growth.room, bins.sizes[column], listed.bins)
            if count > 1 and bins.is_category[column]:
                tried += offer_set(best, members, column, tally, listed, count, rule, at_hand.noise)
            elif count > 1:
                offer_cut(best, column, tally, listed, count, rule)
                tried += 1
            elif (is_small or growth.shares == 1) and column < 64:
                node.constant |= 1 << column
            _clear(own, channels, bins.sizes[column], listed.bins, count)
        if is_small and best.gain >= at_hand.perfect:
            return


@routine()
def _tally(
    bins: Bins,
    state: Impurity,
    rows: Array,
    count: int,
    batch: Array,
    size: int,
    cells: Array,
    seen: Array,
    room: int,
) -> None:
    """Only the last column of the batch may be wide."""
    channels = state.at_hand[0].channels
    if size and batch[size - 1] >= bins.narrow:
        size -= 1
        wide = wide_column(bins, batch[size])
        for i in range(count):
            value = size * room + wide[rows[i]]
            seen[value] = True
            cells[value * channels + state.channel_of[i] * (channels > 1)] += state.amounts[i]
    if not size:
        return
    first, stride = narrow_column(bins, batch[0], count)
    second = narrow_column(bins, batch[min(1, size - 1)], count)[0]
    third = narrow_column(bins, batch[min(2, size - 1)], count)[0]
    fourth = narrow_column(bins, batch[size - 1], count)[0]
    for i in range(count):
        row, amount = rows[i] * stride, state.amounts[i]
        own = cells + state.channel_of[i] if channels > 1 else cells
        _mark(own, seen, int64(first[row]), channels, amount)
        if size > 1:
            _mark(own, seen, room + int64(second[row]), channels, amount)
        if size > 2:
            _mark(own, seen, 2 * room + int64(third[row]), channels, amount)
        if size > 3:
            _mark(own, seen, 3 * room + int64(fourth[row]), channels, amount)


@routine()
def _clear(cells: Array, channels: int, size: int, occupied: Array, count: int) -> None:
    if channels == 1:
        for i in range(count):
            cells[occupied[i]] = 0
    elif size <= _SPARSE * count:
        for i in range(size * channels):
            cells[i] = 0
    else:
        for i in range(count):
            for channel in range(channels):
                cells[occupied[i] * channels + channel] = 0


@routine()
def _mark(cells: Array, seen: Array, value: int, channels: int, amount: int) -> None:
    seen[value] = True
    cells[value * channels] += amount


@routine()
def _occupied(seen: Array, size: int, found: Array) -> int:
    """Lists the bins that were seen, four at a time so that few of them cost no missed branch."""
    count = 0
    for first in range(0, size, FLAGS):
        flags = take_flags(seen + first)
        while True:
            for _ in range(4):
                found[count] = first + lowest_bit(flags)
                count += flags != 0
                flags &= flags - 1
            if not flags:
                break
    return count
