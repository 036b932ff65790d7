"""The cost that a model is judged against: the user's own, or else a stand-in."""

import numpy as np
from msgspec import structs

from milliner_models.system.cores import map_in_threads
from milliner_training.core.learner import Context
from milliner_training.pipeline.cross_validation import CrossValidation, fit_fold
from milliner_training.pipeline.table_planning import table_learner
from milliner_training.pipeline.trained import Trained
from milliner_training.report.diagnosis import WIDE_GAP

# The log loss of someone who gives the right answer 95% of their confidence.
_HUMAN_LEVEL_COST = 0.05
_REFERENCE_SETTINGS: dict[str, float] = {
    "learning_rate": 0.25,
    "n_estimators": 100,
    "n_iter_no_change": 5,
    "max_depth": 4,
    "max_bins": 63,
}
# The reference model learns from a sample: at most this many cells, times its trees in a round.
_REFERENCE_VALUES = 250_000
_FEWEST_REFERENCE_ROWS = 1000
# Where that sample leaves the diagnosis in doubt, it learns again from so many times the rows.
_LARGER_SAMPLES = (4, 16)
_ROUNDS_ON_LARGER_SAMPLES = 30
_MOST_REFERENCE_VALUES = 8_000_000


def reference_cost(trained: Trained, validation: CrossValidation, context: Context) -> float | None:
    """A quick boosted model's validation cost. None where it would tell nothing new."""
    options, table, examples = trained.options, trained.table, trained.test
    is_restricted = options.settings or options.select
    is_plain_boosting = options.model == "boosting" and not is_restricted
    if options.baseline is not None or table is None or not validation.folds or is_plain_boosting:
        return None
    if trained.dataset.is_all_text:  # Trees would only read the scores that the model has already.
        return None
    outputs = examples.outputs if examples.outputs > 2 else 1
    values_a_row = (len(table.columns) + outputs * bool(table.text_places)) * outputs
    rows = max(_REFERENCE_VALUES // values_a_row, _FEWEST_REFERENCE_ROWS)
    recipe = structs.replace(options, model="boosting", degree=1, select=None)
    each = Context(context.seed, deadline=context.deadline)

    def measure(most_rows: int, **changes: int) -> tuple[float, float] | None:
        settings = _REFERENCE_SETTINGS | changes
        learner = table_learner(structs.replace(recipe, settings=settings), trained.dataset)
        fits = map_in_threads(
            lambda split: fit_fold(trained, learner, split, each, most_rows),
            validation.splits,
            context.threads,
        )
        seen, unseen = np.mean([(fit.train_cost, fit.validation_cost) for fit in fits], axis=0)
        return None if any(fit.is_cut_short for fit in fits) else (float(seen), float(unseen))

    found, learned = None if context.is_late() else measure(rows), rows
    for factor in _LARGER_SAMPLES:
        is_affordable = factor * rows * values_a_row <= _MOST_REFERENCE_VALUES
        has_more = learned < len(validation.splits[0][0]) and is_affordable
        if not (found and has_more and _may_yet_show_bias(*found, validation.train_cost)):
            break
        learned = factor * rows
        larger = measure(learned, n_estimators=_ROUNDS_ON_LARGER_SAMPLES, max_depth=6)
        found = min(found, larger or found, key=lambda costs: costs[1])
    return found and found[1]


def _may_yet_show_bias(seen: float, unseen: float, own_training_cost: float) -> bool:
    """With more rows, a model's training and validation costs meet about half way."""
    clearly_lower = own_training_cost / (1 + 2 * WIDE_GAP)
    return (seen + unseen) / 2 < clearly_lower < unseen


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
