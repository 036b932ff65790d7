"""What all the estimators share. Each subclass is a dataclass whose fields are its parameters."""

import math
import os
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, fields, replace
from functools import cache, cached_property
from numbers import Integral
from pathlib import Path
from typing import Any, ClassVar, Self, TypeAlias, dataclass_transform

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_array, check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from milliner_models.engines.engine import Engine, native_engine
from milliner_models.errors import InvalidInput
from milliner_models.spec.arrays import Array
from milliner_models.spec.batch import Outputs
from milliner_models.spec.description import Description
from milliner_models.spec.schema import Classification, Regression, TableInput, Target
from milliner_models.store import Store
from milliner_models.store.rollout import Published
from milliner_models.system.atomic_write import atomic_write
from milliner_models.system.cores import usable_cores
from milliner_training.core.examples import Dataset, Examples
from milliner_training.core.learner import Context, Fitted, Learner
from milliner_training.core.registry import make_learner
from milliner_training.estimators.rows import RowReader, has_names, learn_rows
from milliner_training.learners.trees.bootstrap import content_order

ClassWeight: TypeAlias = str | dict[Any, float] | None

# Parameters that say how to run or what to report, and that no learner takes.
_NOT_SETTINGS = ("random_state", "n_jobs", "oob_score")
_PROBE_ROWS = 200
_ORDERED_ROWS = 1000


@dataclass_transform(eq_default=False)
def parameters(cls: Any) -> Any:
    """Writes the `__init__` from which scikit-learn reads an estimator's parameters."""
    return dataclass(eq=False, repr=False)(cls)


@parameters
class Estimator(BaseEstimator):  # type: ignore[misc]
    """`n_jobs=None` uses every core: the model is the same whatever their number."""

    _kind: ClassVar[str]

    _: KW_ONLY
    random_state: Any = None
    n_jobs: int | None = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """`X` is an array or a pandas or Polars frame, which may have text, dates and gaps."""
        if y is None:
            raise InvalidInput("This estimator requires y to be passed, but the target y is None.")
        table, rows = learn_rows(self, X)
        name = getattr(y, "name", None)
        if not (type(y) is np.ndarray and y.shape == (len(rows),) and y.dtype.kind != "c"):
            y = column_or_1d(y, warn=True)
            check_consistent_length(rows, y)
        output, examples = self._target(str(name or "y"), y, rows)
        examples = replace(examples, levels=table.levels, weights=self._weights(sample_weight, y))

        learner: Learner = _OwnFit(fit_values=self._fit)
        if table.text_places:
            from milliner_training.pipeline.text_planning import text_scores_for

            learner = text_scores_for(learner, Dataset(table, output, examples))
        fitted = learner.fit(examples, Context(self._seed(), self._threads()))
        self.description_ = Description(input=table, output=output, predictor=fitted.predictor)
        self.details_ = fitted.details
        self._importances = fitted.importances
        self._runner = _Runner(
            self.description_, hasattr(self, "feature_names_in_") or has_names(table)
        )
        self._rows, self._probes = len(rows), rows[:: len(rows) // _PROBE_ROWS + 1].copy()
        if getattr(self, "oob_score", False):
            self.oob_score_ = _oob_score(fitted, examples)
        return self

    @property
    def feature_importances_(self) -> Array:
        """Each column's share of the gain from all the splits."""
        check_is_fitted(self)
        if self._importances is None:
            raise AttributeError("Only a model with trees has feature_importances_.")
        return self._importances

    def export(self, path: str | os.PathLike[str]) -> None:
        """Write an `.onnx` or a `.json` file, once both engines have been seen to agree."""
        from milliner_models.store.publishing import checked_files

        check_is_fitted(self)
        path = Path(path)
        if path.suffix.lower() not in (".onnx", ".json"):
            raise InvalidInput(f"Give a file that ends in .onnx or .json, not {path.name!r}.")
        content = checked_files(self.description_, self._probes)[f"model{path.suffix.lower()}"]
        with atomic_write(path) as draft:
            draft.write_bytes(content)

    def publish(
        self, name: str, store: str | os.PathLike[str] | None = None, *, promote: bool = True
    ) -> Published:
        """Add the model to a store as a new version of `name`, for `milliner serve` to serve."""
        from milliner_models.store.publishing import publish

        check_is_fitted(self)
        origin = {"model": self._kind, "estimator": repr(self), "details": self.details_}
        model = (Store(store), name, self.description_, self._probes)
        return publish(*model, rows=self._rows, origin=origin, promote=promote)

    def learner(self, rows: int) -> Learner:
        """The learner that these parameters ask for, on this many rows."""
        return make_learner(self._kind, self._settings(rows))

    def _settings(self, rows: int) -> dict[str, Any]:
        keys = (field.name for field in fields(self) if field.name not in _NOT_SETTINGS)
        return {key: _setting(key, getattr(self, key), rows) for key in keys}

    def _fit(self, examples: Examples, context: Context) -> Fitted:
        return self.learner(len(examples)).fit(in_canonical_order(examples)[0], context)

    def _target(self, name: str, y: Array, rows: Array) -> tuple[Target, Examples]:
        raise NotImplementedError

    def _weights(self, sample_weight: Any, y: Array) -> Array | None:
        weights = None
        if sample_weight is not None:
            weights = np.array(sample_weight, np.float64)
            if weights.shape not in ((), y.shape):
                raise InvalidInput(f"sample_weight has the shape {weights.shape}, not {y.shape}.")
            weights = np.full(len(y), weights)
        if isinstance(by_class := getattr(self, "class_weight", None), dict):
            weights = compute_sample_weight(by_class, y) * (1 if weights is None else weights)
        if weights is not None and not (weights.min() >= 0 and 0 < weights.sum() < np.inf):
            raise InvalidInput("The weights must be finite, not negative, and not all zero.")
        return weights

    def _seed(self) -> int:
        if isinstance(seed := self.random_state, Integral) and 0 <= int(seed) < 2**32:
            return int(seed)
        return int(check_random_state(seed).randint(2**31))

    def _threads(self) -> int:
        jobs = -1 if self.n_jobs is None else self.n_jobs
        if not isinstance(jobs, Integral) or jobs == 0:
            raise InvalidInput(f"n_jobs must be None or a whole number other than 0, not {jobs!r}.")
        cores = _cores(os.getpid())
        return min(int(jobs), cores) if jobs > 0 else max(cores + 1 + int(jobs), 1)

    def _predict_outputs(self, X: Any) -> Outputs:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        runner = self._runner
        return runner.engine(self)(runner.reader.read(self, X))

    def __sklearn_is_fitted__(self) -> bool:
        return "_runner" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class Classifier(ClassifierMixin, Estimator):  # type: ignore[misc]
    def predict(self, X: Any) -> Array:
        numbers = self._predict_outputs(X).prediction
        return np.asarray(self.classes_[numbers])

    def predict_proba(self, X: Any) -> Array:
        """float32 `[rows, classes]`, in the order of `classes_`: what a server would answer."""
        probabilities = self._predict_outputs(X).probabilities
        assert probabilities is not None
        return probabilities

    def _target(self, name: str, y: Array, rows: Array) -> tuple[Target, Examples]:
        if y.dtype == object and not all(isinstance(label, str) for label in y):
            _refuse_gaps(y)
        if y.dtype.kind not in "biuU":
            check_classification_targets(y)
        self.classes_, numbers = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise InvalidInput("A classifier needs two classes or more, and y has only one class.")
        labels = self.classes_ if y.dtype.kind in "biufO" else self.classes_.astype(str)
        output = Classification(name, tuple(labels.tolist()))
        return output, Examples(rows, numbers.astype(np.int32), "classification", output.width)


class Regressor(RegressorMixin, Estimator):  # type: ignore[misc]
    def predict(self, X: Any) -> Array:
        return self._predict_outputs(X).prediction

    def _target(self, name: str, y: Array, rows: Array) -> tuple[Target, Examples]:
        y = check_array(y, ensure_2d=False, dtype=np.float64, copy=True, input_name="y")
        if len(y) < 2:
            raise InvalidInput("A regressor needs two rows or more, and y has only one sample.")
        return Regression(name, float(y.std())), Examples(rows, y, "regression", 1)


class _OwnFit(Learner, frozen=True, kw_only=True):
    """An estimator's fit as a learner, which the learner for text can then wrap."""

    fit_values: Callable[[Examples, Context], Fitted]

    def fit(self, examples: Examples, context: Context) -> Fitted:
        return self.fit_values(examples, context)


class _Runner:
    """What prediction needs, made on first use and left out of a pickle."""

    def __init__(self, description: Description, named: bool) -> None:
        self._description, self._named = description, named
        self._engines: dict[int | None, Engine] = {}

    @cached_property
    def reader(self) -> RowReader:
        assert isinstance(self._description.input, TableInput)
        return RowReader(self._description.input, self._named)

    def engine(self, estimator: Estimator) -> Engine:
        if estimator.n_jobs not in self._engines:
            self._engines = {
                estimator.n_jobs: native_engine(self._description, estimator._threads())
            }
        return self._engines[estimator.n_jobs]

    def __reduce__(self) -> tuple[Any, ...]:
        return _Runner, (self._description, self._named)


@cache
def _cores(process: int) -> int:
    """Reading the machine's limits would take a tenth of a small fit."""
    return usable_cores()


def in_canonical_order(examples: Examples) -> tuple[Examples, Array]:
    """A small table sorted, with whole weights as repeated rows, and where each row came from.

    scikit-learn asks that neither order nor weights in place of repeats change a model. With few
    rows, even rounding moves one visibly; with many, the copy would cost more than it is worth.
    """
    weights = np.ones(len(examples)) if examples.weights is None else examples.weights
    if weights.sum() > _ORDERED_ROWS or (weights % 1).any():
        return examples, np.arange(len(examples))
    order = content_order(examples)
    rows = order.repeat(weights[order].astype(int))
    return replace(examples, weights=None).take(rows), rows


def _setting(key: str, value: Any, rows: int) -> Any:
    """A parameter as learners take it. In scikit-learn some are a count or a fraction of rows."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if key in ("min_samples_leaf", "min_samples_split") and isinstance(value, float) and value < 1:
        return max(math.ceil(value * rows), 2 if key == "min_samples_split" else 1)
    if key == "max_samples" and isinstance(value, int):
        return value / rows
    return None if key == "class_weight" and isinstance(value, dict) else value


def _refuse_gaps(y: Array) -> None:
    for row, label in enumerate(y):
        if label is None or type(label).__name__ == "NAType" or label != label:
            raise InvalidInput(f"y has no class for row {row}. Leave such rows out.")


def _oob_score(fitted: Fitted, examples: Examples) -> float:
    """Accuracy, or R²."""
    error: float | None = fitted.details["oob_error"]
    if error is None:
        raise InvalidInput("oob_score needs rows that a bootstrap sample left out; there are none.")
    if examples.task == "classification":
        return 1 - error
    return 1 - error / (float(np.cov(examples.y, aweights=examples.weights, ddof=0)) or 1)
