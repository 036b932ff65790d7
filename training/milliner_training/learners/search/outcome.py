"""What a search hands on to the report."""

from dataclasses import dataclass

from milliner_models.spec.arrays import Array
from milliner_training.core.learner import Fitted, Learner


@dataclass(frozen=True)
class Validation:
    """Predictions for `rows` by models that had not learned from them."""

    rows: Array
    scores: Array
    # Those models' cost on the rows that they had learned from.
    train_cost: float


@dataclass(frozen=True)
class Probe:
    """The learner on which curves are measured, with one thread's time for a fit of a fold."""

    name: str
    learner: Learner
    seconds: float


@dataclass(frozen=True, kw_only=True)
class Searched(Fitted):
    validation: Validation
    probe: Probe
    # The time that the search left for the report's own fits.
    study_seconds: float
