"""Choosing weights for the candidates from their validation predictions, within limits."""

from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from milliner_models.spec.arrays import Array
from milliner_training.core.metrics import mean_with_interval
from milliner_training.learners.search.criterion import Criterion

_STEPS = 20
# A candidate joins only if it lowers the cost by this fraction.
_SMALLEST_GAIN = 3e-4
# In adjusting a blend, a candidate is given this part of the weight at a time.
_ADJUSTMENT = 0.15
_MOST_ADJUSTMENTS = 8
_CANDIDATES_TRIED = 12
# A member with less weight than this is not worth its fit.
_LEAST_WEIGHT = 0.025


def choose_weights(
    candidates: Sequence[Array],
    loss_of: Callable[[Array], float],
    allowed: Callable[[set[int]], bool],
) -> tuple[dict[int, float], float]:
    """Forward selection with replacement (Caruana et al., 2004): the weights and their cost.

    There are no weights if no candidate is allowed even alone.
    """
    votes: Counter[int] = Counter()
    best: tuple[dict[int, float], float] = ({}, np.inf)
    total = np.zeros(len(candidates[0]))
    for step in range(1, _STEPS + 1):
        costs = {
            number: loss_of((total + terms) / step) * (1 if number in votes else 1 + _SMALLEST_GAIN)
            for number, terms in enumerate(candidates)
            if number in votes or allowed({*votes, number})
        }
        if not costs:
            break
        chosen = min(costs, key=costs.__getitem__)
        votes[chosen] += 1
        total += candidates[chosen]
        cost = loss_of(total / step)
        if cost < best[1] * (1 - _SMALLEST_GAIN / 3):
            best = {number: count / step for number, count in votes.most_common()}, cost
    return best


def bag_weights(
    weights: dict[int, float],
    candidates: Sequence[Array],
    resampled: Sequence[Callable[[Array], float]],
    allowed: Callable[[set[int]], bool],
) -> dict[int, float]:
    """The mean of these weights and of those that each resample of the rows would choose.

    A few rows with large errors can otherwise give all the weight to the one that was lucky there.
    """
    totals = Counter(weights)
    for loss_of in resampled:
        totals.update(choose_weights(candidates, loss_of, lambda new: allowed({*totals, *new}))[0])
    least = _LEAST_WEIGHT * (1 + len(resampled))
    kept = {number: total for number, total in totals.most_common() if total >= least}
    return {number: total / sum(kept.values()) for number, total in kept.items()}


def adjust_weights(
    weights: dict[int, float],
    ranked: dict[int, Array],
    criterion: Criterion,
    allowed: Callable[[set[int]], bool],
) -> tuple[dict[int, float], float]:
    """Moves weight to the candidates that raise AUC or F1, unless chance could explain the gain.

    `ranked` has each candidate's scores, from the best to the worst.
    """
    scores = np.sum([weight * ranked[number] for number, weight in weights.items()], axis=0)
    first = losses = criterion.row_losses(scores)
    adjusted, tried = dict(weights), list(ranked)[:_CANDIDATES_TRIED]
    for _ in range(_MOST_ADJUSTMENTS):
        mixed = {
            number: scores + _ADJUSTMENT * (ranked[number] - scores)
            for number in tried
            if number in adjusted or allowed({*adjusted, number})
        }
        found = {number: criterion.row_losses(each) for number, each in mixed.items()}
        chosen = min(found, key=lambda number: found[number].mean(), default=None)
        if chosen is None or found[chosen].mean() >= losses.mean():
            break
        adjusted = {number: (1 - _ADJUSTMENT) * weight for number, weight in adjusted.items()}
        adjusted[chosen] = adjusted.get(chosen, 0) + _ADJUSTMENT
        scores, losses = mixed[chosen], found[chosen]
    gain = mean_with_interval(first - losses, criterion.judged.groups)
    # The interval reaches two standard errors, and the gain must be over one.
    if gain.value <= (gain.high - gain.value) / 2:
        return weights, float(first.mean())
    return dict(sorted(adjusted.items(), key=lambda pair: -pair[1])), float(losses.mean())
