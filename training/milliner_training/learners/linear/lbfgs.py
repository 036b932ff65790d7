"""Limited-memory BFGS for a smooth convex function.

SciPy's takes longer to import than most fits take, and has no place for a preconditioner.
"""

from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from milliner_models.spec.arrays import Array

_MEMORY = 20
# A smaller fall would be lost in the rounding of float32 logits.
_LEAST_FALL = 1e-10
# The share of the promised fall that a step must deliver.
_ENOUGH = 1e-4


class Position(NamedTuple):
    point: Array
    value: float
    gradient: Array


def descend(
    evaluate: Callable[[Array], Position], here: Position, precondition: Callable[[Array], Array]
) -> Iterator[tuple[Position, float]]:
    """Each position from `here` on, with the fall that is still expected, until rounding ends it.

    `precondition` multiplies by a guess at the inverse of the Hessian.
    """
    # Steps, the changes that they made to the gradient, and the products of the two.
    history: deque[tuple[Array, Array, float]] = deque(maxlen=_MEMORY)
    while True:
        direction = _direction(here.gradient, history, precondition)
        fall = float(np.vdot(direction, here.gradient))
        yield here, fall / 2
        length = 1.0
        while length * fall > _LEAST_FALL:
            there = evaluate(here.point - length * direction)
            if there.value < here.value - _ENOUGH * length * fall:
                break
            length /= 3
        else:
            return
        step, change = there.point - here.point, there.gradient - here.gradient
        if (product := float(np.vdot(step, change))) > 0:
            history.append((step, change, product))
        here = there


def _direction(
    gradient: Array,
    history: deque[tuple[Array, Array, float]],
    precondition: Callable[[Array], Array],
) -> Array:
    shares = []
    for step, change, product in reversed(history):
        shares.append(np.vdot(step, gradient) / product)
        gradient = gradient - shares[-1] * change
    direction = precondition(gradient)
    if history:
        _, change, product = history[-1]
        direction *= product / np.vdot(change, precondition(change))
    for step, change, product in history:
        direction += (shares.pop() - np.vdot(change, direction) / product) * step
    return direction
