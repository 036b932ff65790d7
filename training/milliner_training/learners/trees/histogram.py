"""The best split of one column, by variance, Gini or entropy, from its occupied bins."""

import math
from typing import Any, NamedTuple

from milliner_models.jit.compiling import routine
from milliner_models.spec.arrays import Array
from milliner_training.learners.trees.binning import GAP
from milliner_training.learners.trees.categories import (
    Listed,
    rank,
    record_set,
    spread_of,
    trust_in,
)
from milliner_training.learners.trees.grower import record_cut
from milliner_training.learners.trees.sums import NO_SCORE, Rule, best_cut, hessian_of

VARIANCE, GINI, ENTROPY = range(3)


class Tally(NamedTuple):
    """One column at one node: packed sums if there is one channel, else each class's weight."""

    cells: Array  # int64 [bins, channels]
    totals: Array
    left: Array
    channels: int
    criterion: int


@routine()
def offer_cut(best: Any, column: int, tally: Tally, listed: Listed, count: int, rule: Rule) -> None:
    has_gaps = 1 if listed.bins[0] == GAP else 0
    values, running, count = listed.bins + has_gaps, listed.running, count - has_gaps
    gaps, total = _sum_of(tally, GAP) if has_gaps else 0, 0
    for i in range(count):
        total += _sum_of(tally, values[i])
        running[i] = total
    for gaps_left in range(1 + has_gaps):
        if tally.channels == 1:
            score, place = best_cut(running, count, gaps * gaps_left, rule)
        else:
            score, place = _best_class_cut(tally, values, running, count, gaps * gaps_left, rule)
        if score > best.gain:
            best.gain, best.column, best.gaps_left = score, column, gaps_left
            above = int(values[place + 1]) if place + 1 < count else GAP
            record_cut(best, int(values[place]), above, running[place], gaps, rule.total)


@routine()
def offer_set(
    best: Any,
    members: Array,
    column: int,
    tally: Tally,
    listed: Listed,
    count: int,
    rule: Rule,
    noise: float,
) -> bool:
    """Several classes have no one best order: it follows the class that varies most."""
    ordering = rule
    for i in range(count):
        listed.sums[i] = _sum_of(tally, listed.bins[i])
    if tally.channels > 1:
        widest, chosen = -1.0, 0
        for channel in range(tally.channels):
            spread, _ = spread_of(listed.sums, count, _follow(tally, channel, listed, count, rule))
            if spread > widest:
                widest, chosen = spread, channel
        ordering = _follow(tally, chosen, listed, count, rule)
        share = tally.totals[chosen] / rule.total
        noise *= share * (1 - share)
    spread, freedom = spread_of(listed.sums, count, ordering)
    trust = trust_in(spread, freedom, noise)
    if trust <= 0:
        return False
    rank(listed, count, ordering, trust)
    if tally.channels == 1:
        score, place = best_cut(listed.running, count, 0, rule)
    else:
        for i in range(count):
            listed.ranked[i] = listed.bins[listed.ranking[i]]
        score, place = _best_class_cut(tally, listed.ranked, listed.running, count, 0, rule)
    if score >= 0 and score * trust > best.gain:
        best.gain, best.column = score * trust, column
        record_set(best, members, listed, count, place, ordering.total)
    return True


@routine()
def _follow(tally: Tally, channel: int, listed: Listed, count: int, rule: Rule) -> Rule:
    """Put one class's weights where the gradients go."""
    for i in range(count):
        own = tally.cells[listed.bins[i] * tally.channels + channel]
        listed.sums[i] = (own << 32) + hessian_of(listed.sums[i])
    return Rule((tally.totals[channel] << 32) + rule.total, rule.ridge, rule.least)


@routine()
def _sum_of(tally: Tally, value: int) -> int:
    if tally.channels == 1:
        return int(tally.cells[value])
    total = 0
    for channel in range(tally.channels):
        total += tally.cells[value * tally.channels + channel]
    return total


@routine()
def _best_class_cut(
    tally: Tally, values: Array, running: Array, count: int, gaps: int, rule: Rule
) -> tuple[float, int]:
    """As `best_cut`. The score is the fall in impurity."""
    cells, totals, left = tally.cells, tally.totals, tally.left
    channels, criterion = tally.channels, tally.criterion
    whole = 0.0
    for channel in range(channels):
        left[channel] = cells[GAP * channels + channel] if gaps else 0
        total = totals[channel]
        whole += _bits(total) if criterion == ENTROPY else total * total
    whole = whole - _bits(rule.total) if criterion == ENTROPY else whole / rule.total
    best, place = NO_SCORE, 0
    for i in range(count):
        own, on_left, on_right = cells + values[i] * channels, 0, 0
        for channel in range(channels):
            amount = left[channel] + own[channel]
            rest, left[channel] = totals[channel] - amount, amount
            on_left, on_right = on_left + amount * amount, on_right + rest * rest
        a = hessian_of(running[i]) + gaps
        b = rule.total - a
        if min(a, b) < rule.least:
            continue
        purity = on_left / a + on_right / b
        if criterion == ENTROPY:
            purity = -_bits(a) - _bits(b)
            for channel in range(channels):
                purity += _bits(left[channel]) + _bits(totals[channel] - left[channel])
        score = max(purity - whole, 0.0) / rule.total
        if score > best:
            best, place = score, i
    return best, place


@routine()
def _bits(weight: int) -> float:
    return weight * math.log2(weight) if weight else 0.0
