"""Dense networks as estimators. docs/networks.md says what each parameter means."""

from collections.abc import Sequence
from dataclasses import KW_ONLY

from sklearn.utils.validation import check_is_fitted

from milliner_training.estimators.base import Classifier, Estimator, Regressor, parameters


@parameters
class _MLP(Estimator):
    _kind = "mlp"

    hidden_layer_sizes: Sequence[int] | int | None = None
    activation: str = "relu"
    _: KW_ONLY
    solver: str = "adam"
    alpha: float | None = None
    weight_decay: float | None = None
    dropout: float | None = None
    batch_size: int | None = None
    learning_rate: str | None = None
    learning_rate_init: float | None = None
    max_iter: int | None = None
    early_stopping: bool | None = None
    validation_fraction: float = 0.1
    n_iter_no_change: int | None = None
    bins: int | None = None

    @property
    def n_iter_(self) -> int:
        check_is_fitted(self)
        return int(self.details_["epochs"])


class MLPClassifier(_MLP, Classifier):
    """A dense network that scales and encodes its own inputs. None means chosen for the data."""


class MLPRegressor(_MLP, Regressor):
    """A dense network that scales and encodes its own inputs. None means chosen for the data."""
