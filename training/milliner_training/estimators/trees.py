"""Tree estimators. docs/trees.md says what each parameter means."""

from dataclasses import KW_ONLY
from typing import Any

from sklearn.utils.validation import check_is_fitted

from milliner_models.errors import InvalidInput
from milliner_training.estimators.base import (
    Classifier,
    ClassWeight,
    Estimator,
    Regressor,
    parameters,
)
from milliner_training.learners.trees.binning import LAST_BIN


@parameters
class _TreeParameters(Estimator):
    _: KW_ONLY
    criterion: str | None = None
    max_depth: int | None = None
    max_leaf_nodes: int | None = None
    min_samples_split: int | float = 2
    min_weight_fraction_leaf: float = 0.0
    max_bins: int = LAST_BIN


@parameters
class _DecisionTree(_TreeParameters):
    _kind = "tree"

    _: KW_ONLY
    min_samples_leaf: int | float = 1
    max_features: str | int | float | None = None

    def _settings(self, rows: int) -> dict[str, Any]:
        # As in scikit-learn, a leaf's probabilities are its classes' shares.
        return super()._settings(rows) | {"smoothing": 0}

    def draw(self, max_depth: int | None = None) -> str:
        """The fitted tree as text, with the names of its columns and categories."""
        from milliner_models.steps.trees.text import draw_tree

        check_is_fitted(self)
        return draw_tree(self.description_, max_depth)


@parameters
class DecisionTreeClassifier(_DecisionTree, Classifier):
    """One tree, split by `criterion`: "gini", the default, or "entropy"."""

    _: KW_ONLY
    class_weight: ClassWeight = None


class DecisionTreeRegressor(_DecisionTree, Regressor):
    """One tree, split by variance."""


@parameters
class _RandomForest(_TreeParameters):
    _kind = "forest"

    n_estimators: int = 100
    _: KW_ONLY
    min_samples_leaf: int | float | None = None
    max_features: str | int | float | None = "auto"
    bootstrap: bool = True
    max_samples: int | float | None = None
    oob_score: bool = False


@parameters
class RandomForestClassifier(_RandomForest, Classifier):
    """A random forest. Unless it is given, the leaf size is chosen by the error out of bag."""

    _: KW_ONLY
    class_weight: ClassWeight = None


class RandomForestRegressor(_RandomForest, Regressor):
    """A random forest. Unless it is given, the leaf size is chosen by the error out of bag."""


@parameters
class _AdaBoost(Estimator):
    _kind = "adaboost"

    estimator: _DecisionTree | None = None
    _: KW_ONLY
    n_estimators: int = 50
    learning_rate: float = 1.0
    resample: bool = False

    def _settings(self, rows: int) -> dict[str, Any]:
        settings = super()._settings(rows)
        if (tree := settings.pop("estimator")) is None:
            return settings
        if isinstance(tree, _DecisionTree) and tree.max_depth is not None:
            own = tree._settings(rows)
            if own == type(tree)(max_depth=tree.max_depth)._settings(rows):
                return settings | {"max_depth": own["max_depth"]}
        raise InvalidInput(
            "AdaBoost's estimator must be one of Milliner's decision trees, with max_depth "
            f"and nothing else set, not {tree!r}."
        )


class AdaBoostClassifier(_AdaBoost, Classifier):
    """AdaBoost, by SAMME, on stumps or on trees as deep as `estimator`."""


@parameters
class AdaBoostRegressor(_AdaBoost, Regressor):
    """AdaBoost.R2, on trees of depth 3 or as deep as `estimator`."""

    _: KW_ONLY
    loss: str = "linear"


@parameters
class _GradientBoosting(Estimator):
    _kind = "boosting"

    _: KW_ONLY
    method: str = "newton"
    n_estimators: int | None = 100
    n_iter_no_change: int | None = None
    learning_rate: float = 0.1
    max_depth: int | None = 6
    max_leaf_nodes: int | None = None
    min_samples_leaf: int | float = 1
    min_child_weight: float = 0.1
    reg_lambda: float = 1.0
    gamma: float = 0.0
    subsample: float = 1.0
    colsample_bytree: float = 1.0
    colsample_bynode: float = 1.0
    max_bins: int = LAST_BIN

    @property
    def n_estimators_(self) -> int:
        """The rounds that were kept: fewer than `n_estimators` after stopping early."""
        check_is_fitted(self)
        return int(self.details_["rounds"])


@parameters
class GradientBoostingClassifier(_GradientBoosting, Classifier):
    """XGBoost-style boosting, or with `method="classic"` Friedman's, on the log loss."""

    _: KW_ONLY
    class_weight: ClassWeight = None


class GradientBoostingRegressor(_GradientBoosting, Regressor):
    """XGBoost-style boosting, or with `method="classic"` Friedman's, on the squared error."""
