"""Choosing weights for the candidates from their validation predictions, within limits."""

from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from milliner_models.spec.arrays import Array
from milliner_training.core.examples import Examples
from milliner_training.core.metrics import likelihoods

_STEPS = 20
# A candidate joins only if it lowers the cost by this fraction.
_SMALLEST_GAIN = 3e-4
_SMALLEST_PROBABILITY = 1e-15


def cost_terms(scores: Array, examples: Examples) -> Array:
    """All that the cost depends on, in a form that averages as predictions do.

    That is each error, or the probability of each right answer.
    """
    if examples.task == "regression":
        return np.asarray(scores[:, 0] - examples.y)
    return likelihoods(scores, examples).ravel()


def cost_of_terms(terms: Array, is_regression: bool) -> float:
    if is_regression:
        return float(terms @ terms) / len(terms) / 2
    return -float(np.log(np.maximum(terms, _SMALLEST_PROBABILITY)).mean())


def choose_weights(
    candidates: Sequence[Array], is_regression: bool, allowed: Callable[[set[int]], bool]
) -> tuple[dict[int, float], float]:
    """Forward selection with replacement (Caruana et al., 2004): the weights and their cost.

    There are no weights if no candidate is allowed even alone.
    """
    votes: Counter[int] = Counter()
    best: tuple[dict[int, float], float] = ({}, np.inf)
    total = np.zeros(len(candidates[0]))
    for step in range(1, _STEPS + 1):
        costs = {
            number: cost_of_terms((total + terms) / step, is_regression)
            * (1 if number in votes else 1 + _SMALLEST_GAIN)
            for number, terms in enumerate(candidates)
            if number in votes or allowed({*votes, number})
        }
        if not costs:
            break
        chosen = min(costs, key=costs.__getitem__)
        votes[chosen] += 1
        total += candidates[chosen]
        cost = cost_of_terms(total / step, is_regression)
        if cost < best[1] * (1 - _SMALLEST_GAIN / 3):
            best = {number: count / step for number, count in votes.most_common()}, cost
    return best
