"""Estimators made of other models: Milliner's estimators, or kinds as text, such as "linear"."""

from collections.abc import Sequence
from dataclasses import KW_ONLY
from numbers import Integral
from typing import Any, Self

import numpy as np
from msgspec import structs
from sklearn.model_selection import check_cv

from milliner_models.errors import InvalidInput
from milliner_training.core.examples import Examples
from milliner_training.core.learner import Context, Fitted, Learner
from milliner_training.core.registry import make_learner
from milliner_training.core.splits import folds
from milliner_training.estimators.base import (
    Classifier,
    Estimator,
    Regressor,
    in_canonical_order,
    parameters,
)
from milliner_training.learners.ensembles.members import learner_of
from milliner_training.learners.ensembles.stacking import Stacking

_UNPRUNED_TREE = "tree,min_samples_leaf=1,smoothing=0"


@parameters
class _Bagging(Estimator):
    _kind = "bagging"

    estimator: Estimator | str | None = None
    n_estimators: int = 50
    _: KW_ONLY
    max_samples: int | float = 1.0
    oob_score: bool = False

    def learner(self, rows: int) -> Learner:
        settings = self._settings(rows)
        given = settings.pop("estimator")
        base = _member(_UNPRUNED_TREE if given is None else given, "estimator", rows)
        return structs.replace(make_learner(self._kind, settings), base=base)


@parameters
class BaggingClassifier(_Bagging, Classifier):
    """Models fitted to bootstrap samples, joined by their "average" or by "majority" `voting`."""

    _: KW_ONLY
    voting: str = "average"


class BaggingRegressor(_Bagging, Regressor):
    """The average of models fitted to bootstrap samples."""


@parameters
class _Stacking(Estimator):
    _kind = "stacking"

    estimators: Sequence[tuple[str, Estimator | str]] | None = None
    final_estimator: Estimator | str | None = None
    _: KW_ONLY
    cv: Any = 5

    def learner(self, rows: int) -> Stacking:
        stack = make_learner(self._kind, {"folds": int(self.cv)} if self._counts_folds() else {})
        assert isinstance(stack, Stacking)
        if self.estimators is not None:
            if not self._named() or len(self._named()) < len(self.estimators):
                raise InvalidInput("estimators must be (name, estimator) pairs, each name once.")
            members = (_member(each, name, rows) for name, each in self._named().items())
            stack = structs.replace(stack, members=tuple(members))
        if self.final_estimator is not None:
            meta = _member(self.final_estimator, "final_estimator", rows)
            stack = structs.replace(stack, meta=meta)
        return stack

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """With `deep`, also each member by its name, and its parameters as `name__parameter`."""
        found: dict[str, Any] = super().get_params(deep)
        for name, member in self._named().items() if deep else ():
            inner = member.get_params() if isinstance(member, Estimator) else {}
            found |= {name: member} | {f"{name}__{key}": value for key, value in inner.items()}
        return found

    def set_params(self, **given: Any) -> Self:
        self.estimators = given.pop("estimators", self.estimators)
        if given.keys() & (named := self._named()).keys():
            self.estimators = [(name, given.pop(name, member)) for name, member in named.items()]
        super().set_params(**given)
        return self

    def _named(self) -> dict[str, Estimator | str]:
        pairs = self.estimators if isinstance(self.estimators, list | tuple) else ()
        return {p[0]: p[1] for p in pairs if isinstance(p, list | tuple) and len(p) == 2}

    def _counts_folds(self) -> bool:
        return isinstance(self.cv, Integral)

    def _fit(self, examples: Examples, context: Context) -> Fitted:
        stack = self.learner(len(examples))
        if self.cv is None or self._counts_folds():
            splits = folds(examples, stack.folds, context.seed)
        else:
            splits = list(check_cv(self.cv).split(examples.X, examples.y))
        # Split first, so that a weighted row's repeats all fall on one side.
        examples, origins = in_canonical_order(examples)
        sides = ([np.flatnonzero(np.isin(origins, side)) for side in split] for split in splits)
        splits = [(learn, held) for learn, held in sides if len(learn) and len(held)]
        return stack.fit_on(splits, examples, context)


class StackingClassifier(_Stacking, Classifier):
    """By default a tree, a forest and logistic regression, under logistic regression."""


class StackingRegressor(_Stacking, Regressor):
    """By default a tree, a forest and linear regression, under linear regression."""


def _member(member: object, name: str, rows: int) -> Learner:
    if isinstance(member, str):
        return learner_of(member, name)
    if not isinstance(member, Estimator):
        raise InvalidInput(
            f"{name} must be one of Milliner's estimators or a kind such as 'linear', "
            f"not {member!r}: no other can be exported and served."
        )
    if isinstance(getattr(member, "class_weight", None), dict):
        raise InvalidInput(f"{name} has class_weight as a dict. Give fit a sample_weight instead.")
    return member.learner(rows)
