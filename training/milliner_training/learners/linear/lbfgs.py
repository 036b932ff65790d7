"""Limited-memory BFGS for a smooth convex function.

SciPy's takes longer to import than most fits take, and has no place for a preconditioner.
"""

from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from milliner_models.spec.arrays import Array

_MEMORY = 20
# A smaller decrease would be lost in the rounding of float32 logits.
_LEAST_DECREASE = 1e-10
# Armijo's condition: a step must deliver this fraction of the decrease that its slope promises.
_SUFFICIENT_DECREASE = 1e-4


class Iterate(NamedTuple):
    point: Array
    value: float
    gradient: Array


def minimise(
    evaluate: Callable[[Array], Iterate], current: Iterate, precondition: Callable[[Array], Array]
) -> Iterator[tuple[Iterate, float]]:
    """Each iterate from `current` on, with the decrease still expected, until rounding ends it.

    `precondition` multiplies by a guess at the inverse of the Hessian.
    """
    # Steps, the changes that they made to the gradient, and the products of the two.
    history: deque[tuple[Array, Array, float]] = deque(maxlen=_MEMORY)
    while True:
        direction = _direction(current.gradient, history, precondition)
        decrease = float(np.vdot(direction, current.gradient))
        yield current, decrease / 2
        length = 1.0
        while length * decrease > _LEAST_DECREASE:
            following = evaluate(current.point - length * direction)
            if following.value < current.value - _SUFFICIENT_DECREASE * length * decrease:
                break
            length /= 3
        else:
            return
        step, change = following.point - current.point, following.gradient - current.gradient
        if (product := float(np.vdot(step, change))) > 0:
            history.append((step, change, product))
        current = following


def _direction(
    gradient: Array,
    history: deque[tuple[Array, Array, float]],
    precondition: Callable[[Array], Array],
) -> Array:
    alphas = []
    for step, change, product in reversed(history):
        alphas.append(np.vdot(step, gradient) / product)
        gradient = gradient - alphas[-1] * change
    direction = precondition(gradient)
    if history:
        _, change, product = history[-1]
        direction *= product / np.vdot(change, precondition(change))
    for step, change, product in history:
        direction += (alphas.pop() - np.vdot(change, direction) / product) * step
    return direction
