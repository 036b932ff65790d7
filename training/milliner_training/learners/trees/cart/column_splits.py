"""The best split of one column, from the occupied bins of its histogram."""

import math
from typing import Any, NamedTuple

from milliner_models.jit.compiling import int64, routine
from milliner_models.spec.arrays import Array
from milliner_training.learners.trees.binning import GAP_BIN
from milliner_training.learners.trees.cart.criterion import ENTROPY
from milliner_training.learners.trees.growing.categories import (
    OccupiedBins,
    record_categories,
    reliability_of,
    sort_categories,
    spread_of,
    unpenalised_spread_of,
)
from milliner_training.learners.trees.growing.packed_sums import HESSIAN_BITS, hessian_of
from milliner_training.learners.trees.growing.splitting import (
    NO_BIN,
    NO_SPLIT,
    SplitContext,
    best_cut,
    best_threshold_cut,
    record_threshold,
)


class Histogram(NamedTuple):
    """One column at one node: packed sums if there is one channel, else each class's weight."""

    column: int
    cells: Array  # int64 [bins, channels]
    channels: int
    channel_totals: Array
    left_totals: Array  # scratch space
    criterion: int


@routine()
def try_thresholds(
    best: Any,
    histogram: Histogram,
    occupied: OccupiedBins,
    count: int,
    context: SplitContext,
    slope: int,
) -> None:
    """Replace `best` if this numeric column has a better split."""
    bins, cumulative = occupied.bins, occupied.cumulative
    gap_sums, sides_for_gaps = 0, 1
    if bins[0] == GAP_BIN:
        gap_sums, sides_for_gaps = _bin_sums(histogram, GAP_BIN), 2
        bins, count = bins + 1, count - 1
    total = 0
    for i in range(count):
        total += _bin_sums(histogram, int64(bins[i]))
        cumulative[i] = total
    # The gaps are tried on the right, and then on the left.
    for gaps_left in range(sides_for_gaps):
        if histogram.channels == 1:
            score, place = best_threshold_cut(
                cumulative, count, gap_sums, gaps_left, context, slope
            )
        else:
            extra = gap_sums if gaps_left else 0
            score, place = _best_class_cut(histogram, bins, cumulative, count, extra, context)
        if score > best.score:
            best.score, best.column, best.gaps_left = score, histogram.column, gaps_left
            below = int64(bins[place])
            above = int64(bins[place + 1]) if place + 1 < count else NO_BIN
            record_threshold(best, below, above, cumulative[place], gap_sums, context.sums)


@routine()
def try_categories(
    best: Any,
    left_bins: Array,
    histogram: Histogram,
    occupied: OccupiedBins,
    count: int,
    context: SplitContext,
    noise: float,
) -> bool:
    """Replace `best` if this categorical column has a better split.

    Returns False if its categories differ no more than they would by chance.
    """
    for i in range(count):
        occupied.sums[i] = _bin_sums(histogram, int64(occupied.bins[i]))
    ordering = context
    if histogram.channels > 1:
        # Several classes have no one best order, so it follows the class that varies most.
        widest, chosen = -1.0, 0
        for channel in range(histogram.channels):
            ordering = _one_against_rest(histogram, channel, occupied, count, context)
            spread = unpenalised_spread_of(occupied, count, ordering.sums)
            if spread > widest:
                widest, chosen = spread, channel
        ordering = _one_against_rest(histogram, chosen, occupied, count, context)
        fraction = histogram.channel_totals[chosen] / context.sums
        noise *= fraction * (1 - fraction)
    spread, degrees_of_freedom = spread_of(occupied, count, ordering)
    reliability = reliability_of(spread, degrees_of_freedom, noise)
    if reliability <= 0:
        return False

    sort_categories(occupied, count, ordering, reliability)
    bins, cumulative = occupied.sorted_bins, occupied.cumulative
    if histogram.channels == 1:
        score, place = best_cut(cumulative, count, 0, context, 0)
    else:
        for i in range(count):
            bins[i] = occupied.bins[occupied.order[i]]
        score, place = _best_class_cut(histogram, bins, cumulative, count, 0, context)
    if score >= 0 and score * reliability > best.score:
        best.score, best.column = score * reliability, histogram.column
        record_categories(best, left_bins, occupied, count, place, ordering.sums)
    return True


@routine()
def _one_against_rest(
    histogram: Histogram, channel: int, occupied: OccupiedBins, count: int, context: SplitContext
) -> SplitContext:
    """Put one class's weights in the gradient half of each bin's sums, and of the node's."""
    for i in range(count):
        weight = histogram.cells[occupied.bins[i] * histogram.channels + channel]
        occupied.sums[i] = (weight << HESSIAN_BITS) + hessian_of(occupied.sums[i])
    sums = (histogram.channel_totals[channel] << HESSIAN_BITS) + context.sums
    return SplitContext(sums, context.reg_lambda, context.min_child_hessian)


@routine()
def _bin_sums(histogram: Histogram, bin: int) -> int:
    if histogram.channels == 1:
        return int64(histogram.cells[bin])
    total = 0
    for channel in range(histogram.channels):
        total += histogram.cells[bin * histogram.channels + channel]
    return total


@routine()
def _best_class_cut(
    histogram: Histogram,
    bins: Array,
    cumulative: Array,
    count: int,
    left_gap_weight: int,
    context: SplitContext,
) -> tuple[float, int]:
    """As `best_cut`, with a channel for each class. The score is the fall in impurity.

    Rows of weight W, of which w is in each class, have the purity Σ w² / W for Gini, and
    Σ w log w - W log W for entropy. The higher it is, the lower is their impurity.
    """
    cells, totals, left = histogram.cells, histogram.channel_totals, histogram.left_totals
    channels, is_entropy, weight = histogram.channels, histogram.criterion == ENTROPY, context.sums
    node_purity = 0.0
    for channel in range(channels):
        left[channel] = cells[GAP_BIN * channels + channel] if left_gap_weight else 0
        total = totals[channel]
        node_purity += _x_log_x(total) if is_entropy else total * total
    node_purity = node_purity - _x_log_x(weight) if is_entropy else node_purity / weight

    best_score, best_place = NO_SPLIT, 0
    for i in range(count):
        # One more bin moves from the right side to the left.
        moved, left_squares, right_squares = cells + bins[i] * channels, 0, 0
        for channel in range(channels):
            on_left = left[channel] + moved[channel]
            on_right, left[channel] = totals[channel] - on_left, on_left
            left_squares += on_left * on_left
            right_squares += on_right * on_right
        left_weight = hessian_of(cumulative[i]) + left_gap_weight
        right_weight = weight - left_weight
        if min(left_weight, right_weight) < context.min_child_hessian:
            continue
        if is_entropy:
            purity = -_x_log_x(left_weight) - _x_log_x(right_weight)
            for channel in range(channels):
                purity += _x_log_x(left[channel]) + _x_log_x(totals[channel] - left[channel])
        else:
            purity = left_squares / left_weight + right_squares / right_weight
        score = max(purity - node_purity, 0.0) / weight
        if score > best_score:
            best_score, best_place = score, i
    return best_score, best_place


@routine()
def _x_log_x(weight: int) -> float:
    return weight * math.log2(weight) if weight else 0.0
