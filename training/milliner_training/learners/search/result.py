"""What a search gives beside its model, for validation and for the report."""

from dataclasses import dataclass

from milliner_models.spec.arrays import Array
from milliner_training.core.learner import Fitted, Learner


@dataclass(frozen=True)
class OutOfFold:
    """Predictions for `rows` by models that had not learned from them."""

    rows: Array
    scores: Array
    # Those models' cost on the rows that they had learned from.
    train_cost: float


@dataclass(frozen=True)
class CurveModel:
    """The learner on which curves are measured, with one thread's time for a fit of a fold."""

    name: str
    learner: Learner
    seconds: float


@dataclass(frozen=True, kw_only=True)
class SearchResult(Fitted):
    out_of_fold: OutOfFold
    curve_model: CurveModel
    # The time that the search left for the report's own fits.
    study_seconds: float
    # The rows that its models learned from, if there was time only for a sample.
    sample_size: int | None = None
