"""For each kind of model, the settings that trade bias against variance."""

from collections.abc import Iterable
from functools import partial
from typing import Any, NamedTuple

from msgspec import structs

from milliner_training.core.learner import Learner
from milliner_training.core.wrappers import innermost, with_innermost


class Sweep(NamedTuple):
    """The learner at each value of its main setting."""

    title: str
    setting: str
    learners: dict[float, Learner]


_DEPTHS = (2, 4, 8, 16)
# By the learner's class name, so that no other kind has to be imported.
_SWEEPS: dict[str, tuple[str, str, Iterable[Any]]] = {
    "Linear": ("λ", "alpha", (0.1, 1, 10, 100, 1000)),
    "MLP": ("λ", "alpha", (0.1, 1, 10, 100)),
    "CNN": ("λ", "alpha", (0.01, 1, 100)),
    "DecisionTree": ("tree depth", "max_depth", _DEPTHS),
    "RandomForest": ("tree depth", "max_depth", _DEPTHS),
    "Boosting": ("tree depth", "max_depth", (2, 4, 6, 8)),
    "AdaBoost": ("number of trees", "n_estimators", (2, 10, 50, 100)),
    "Bagging": ("number of members", "n_estimators", (1, 3, 9, 27)),
}


def sweep_of(learner: Learner) -> Sweep | None:
    sweep = _SWEEPS.get(type(innermost(learner)).__name__)
    if sweep is None:
        return None
    title, setting, values = sweep
    changes = ((value, partial(structs.replace, **{setting: value})) for value in values)
    return Sweep(title, setting, {x: with_innermost(learner, change) for x, change in changes})
