"""The cost that a model is judged against: the user's own, or else a stand-in."""

import numpy as np

from milliner_models.system.cores import map_in_threads
from milliner_training.core.learner import Context
from milliner_training.learners.ensembles.reference_model import boosting_for
from milliner_training.learners.features import with_features
from milliner_training.pipeline.cross_validation import CrossValidation, fit_fold
from milliner_training.pipeline.trained import Trained

# The log loss of someone who gives the right answer 95% of their confidence.
_HUMAN_LEVEL_COST = 0.05
_REFERENCE_SETTINGS = {
    "learning_rate": 0.25,
    "n_estimators": 100,
    "n_iter_no_change": 5,
    "max_depth": 4,
    "max_bins": 63,
}
# The reference model learns from a sample: at most this many cells, times its trees in a round.
_REFERENCE_VALUES = 250_000
_FEWEST_REFERENCE_ROWS = 1000


def reference_cost(trained: Trained, validation: CrossValidation, context: Context) -> float | None:
    """A quick boosted model's validation cost. None where it would tell nothing new."""
    options, table, examples = trained.options, trained.table, trained.test
    is_restricted = options.settings or options.select or options.budget
    is_plain_boosting = options.model == "boosting" and not is_restricted
    if options.baseline is not None or table is None or not validation.folds or is_plain_boosting:
        return None
    trees = examples.outputs if examples.outputs > 2 else 1
    rows = max(_REFERENCE_VALUES // (len(table.columns) * trees), _FEWEST_REFERENCE_ROWS)
    learner = with_features(boosting_for(examples.task, **_REFERENCE_SETTINGS), table)
    fits = map_in_threads(
        lambda split: fit_fold(trained, learner, split, Context(context.seed), rows),
        validation.splits,
        context.threads,
    )
    return float(np.mean([fit.validation_cost for fit in fits]))


def choose_baseline(trained: Trained, own: float, reference: float | None) -> tuple[float, str]:
    """The cost, and where it comes from. `own` is the model's validation cost."""
    if trained.options.baseline is not None:
        return trained.options.baseline, "the cost given by --baseline"
    if trained.table is None:
        value, source = _HUMAN_LEVEL_COST, "a person who is nearly always right"
    elif reference is not None and reference < own:
        value, source = reference, "a quick boosted model's validation cost"
    else:
        value, source = own, "this model's own held-out cost"
    return value, f"a stand-in: {source}. Give a real one with --baseline"
