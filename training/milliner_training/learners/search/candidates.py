"""What a search compares: a kind of model, its settings, and the features that it is given."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np
from msgspec import structs

from milliner_training.core.examples import Examples
from milliner_training.core.learner import Learner
from milliner_training.core.registry import make_learner
from milliner_training.core.wrappers import with_innermost
from milliner_training.learners.ensembles.reference_model import per_label_if_needed
from milliner_training.learners.features.base import BaseFeatures
from milliner_training.learners.features.featured import DerivedFeatures, Featured
from milliner_training.learners.features.log_target import LogTarget
from milliner_training.learners.features.residuals import OnResiduals
from milliner_training.learners.trees.boosting import Boosting

FeatureSet: TypeAlias = Literal["plain", "features", "crosses"]

_MOST_ROUNDS = 5000
_MOST_EPOCHS = 200
_MOST_BOOSTED_OUTPUTS = 100
_TREE_KINDS = ("boosting", "forest")
# How far the mean must lie above the median, in standard deviations.
_SKEWED = 0.1


@dataclass(frozen=True)
class Candidate:
    kind: str
    settings: dict[str, Any]
    features: FeatureSet = "plain"
    # Whether it learns the target's logarithm.
    log_target: bool = False
    # For boosting and networks: whether it learns the median.
    absolute_error: bool = False
    # Or else the mean of counts, unless it learns their logarithm or a residual.
    poisson: bool = False
    # For boosting: whether it learns what an additive model leaves.
    on_residuals: bool = False
    # For boosting: whether it may take a whole trial's time, and the rate that suits its time.
    slow: bool = False
    rate: float = field(default=0.15, compare=False)

    @property
    def all_settings(self) -> dict[str, Any]:
        settings = {key: value for key, value in self.settings.items() if value is not None}
        if self.absolute_error and self.kind in ("boosting", "mlp"):
            settings["loss"] = "absolute_error"
        elif self.poisson and self.kind in ("boosting", "mlp") and self._learns_own_scale:
            settings["loss"] = "poisson"
        if self.kind == "boosting":
            return settings | {"learning_rate": self.rate}
        return settings

    @property
    def _learns_own_scale(self) -> bool:
        return not (self.log_target or self.on_residuals)

    @property
    def title(self) -> str:
        features = "" if self.features == "plain" else f", with {self.features}"
        kind = f"linear + {self.kind}" if self.on_residuals else self.kind
        return kind + features + (", log target" if self.log_target else "")

    @property
    def is_only_trees(self) -> bool:
        return self.kind in _TREE_KINDS and not self.on_residuals

    @property
    def description(self) -> str:
        return " ".join(f"{key}={value}" for key, value in self.all_settings.items())

    @property
    def most_copies(self) -> int:
        """How many fits with different seeds are worth averaging."""
        return {"mlp": 6, "boosting": 3}.get(self.kind, 1)


@dataclass(frozen=True)
class LearnerFactory:
    """Turns candidates into learners for this table."""

    examples: Examples
    base: BaseFeatures
    degree: int
    select: int | None
    # The median has the least absolute error.
    wants_median: bool = False
    derived: DerivedFeatures = field(default_factory=DerivedFeatures)

    @cached_property
    def log_shift(self) -> float | None:
        """What to add to a skewed target before its logarithm is taken. None for any other."""
        y = self.examples.y
        if self.examples.task != "regression" or y.min() < 0:
            return None
        if y.mean() - np.median(y) <= _SKEWED * y.std():
            return None
        return float(y.mean()) / 4

    @cached_property
    def has_counts(self) -> bool:
        """Whether the target is whole, skewed and reaches down to about 0."""
        y = self.examples.y
        return self.log_shift is not None and y.min() <= 1 and not (y % 1).any()

    @property
    def has_many_outputs(self) -> bool:
        """Boosting grows a tree for each output in every round, where a network shares its work."""
        return self.examples.outputs > _MOST_BOOSTED_OUTPUTS

    @property
    def feature_choices(self) -> list[FeatureSet]:
        return list(self._feature_sets)

    @cached_property
    def _feature_sets(self) -> dict[FeatureSet, DerivedFeatures]:
        """Each adds to the one before, and is left out if it adds nothing."""
        pairs, crosses, replaced = self.derived
        singles = tuple(cross for cross in crosses if len(cross) == 1)
        feature_sets: dict[FeatureSet, DerivedFeatures] = {"plain": DerivedFeatures()}
        if pairs or singles:
            feature_sets["features"] = DerivedFeatures(pairs, singles, replaced)
        if crosses != singles:
            feature_sets["crosses"] = self.derived
        return feature_sets

    def allows(self, candidate: Candidate) -> bool:
        """Only amounts have residuals, and only trees can keep a constraint."""
        if candidate.on_residuals and self.examples.task != "regression":
            return False
        return not self.examples.monotone or candidate.is_only_trees

    def learner(self, candidate: Candidate) -> Learner:
        settings = candidate.all_settings
        if candidate.kind == "boosting":
            patience = max(15, round(1.5 / candidate.rate))
            settings |= {"n_estimators": _MOST_ROUNDS, "n_iter_no_change": patience}
        elif candidate.kind == "mlp":
            settings |= {"max_iter": _MOST_EPOCHS}
        learner = make_learner(candidate.kind, settings)
        if candidate.kind in _TREE_KINDS:
            learner = per_label_if_needed(learner, self.examples.task)
        if candidate.on_residuals:
            learner = OnResiduals(learner=learner)
        learner = Featured(
            learner=learner,
            base=self.base,
            derived=self._feature_sets[candidate.features],
            clip=not candidate.is_only_trees,
            degree=self.degree,
            select=self.select,
        )
        if candidate.log_target and self.log_shift is not None:
            # A logarithm's median needs no correction.
            correction = 1.0 if self.wants_median else None
            return LogTarget(learner=learner, shift=self.log_shift, correction=correction)
        return learner


def with_more_rounds(refit_learner: Learner, factor: float) -> Learner:
    """A refit on more rows can take more rounds of boosting without overfitting."""

    def add_rounds(learner: Learner) -> Learner:
        if isinstance(learner, Boosting) and learner.n_estimators:
            return structs.replace(learner, n_estimators=math.ceil(learner.n_estimators * factor))
        return learner

    return with_innermost(refit_learner, add_rounds)
