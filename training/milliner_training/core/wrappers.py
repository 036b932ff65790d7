"""Reaching the learner inside those that wrap it, each of which calls it `learner`."""

from collections.abc import Callable

from msgspec import structs

from milliner_training.core.learner import Learner


def innermost(learner: Learner) -> Learner:
    inner = getattr(learner, "learner", None)
    if inner is None:
        return learner
    return innermost(inner[0] if isinstance(inner, tuple) else inner)


def with_innermost(learner: Learner, change: Callable[[Learner], Learner]) -> Learner:
    inner = getattr(learner, "learner", None)
    if inner is None:
        return change(learner)
    if isinstance(inner, tuple):
        return structs.replace(learner, learner=tuple(with_innermost(one, change) for one in inner))
    return structs.replace(learner, learner=with_innermost(inner, change))
