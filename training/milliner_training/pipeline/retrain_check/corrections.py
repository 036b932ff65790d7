"""What the check adds for a candidate that has learned from corrections."""

import numpy as np

from milliner_models.spec.row_blocks import values_of
from milliner_training.core.examples import Origin
from milliner_training.pipeline.records.profile import calendar_of
from milliner_training.pipeline.retrain_check.comparison import Comparison
from milliner_training.pipeline.retrain_check.conversion import converted
from milliner_training.pipeline.retrain_check.losses import losses_of, measurably_worse


def worse_for_its_corrections(comparison: Comparison) -> str | None:
    """In a changed world a better model is worse on old examples. Only the owner can show that."""
    if _is_better_on_later_examples(comparison):
        return None
    reason = measurably_worse(comparison) or _worse_at_their_dates(comparison)
    return reason and (
        f"{reason}. Its corrections may be wrong. If the world has changed, give examples that "
        "you trust, with `milliner feedback` or --test"
    )


def _is_better_on_later_examples(comparison: Comparison) -> bool:
    test, trained = comparison.test, comparison.trained
    origins = trained.dataset.origins
    if test is None or origins is None:
        return False
    is_fresh = ~test.is_seen
    if trained.dataset.test is None:
        is_fresh &= origins[trained.test_rows[test.places]] == Origin.TESTED_OUTCOME
    if not is_fresh.any():
        return False
    scores = trained.test_predictions[test.places[is_fresh]]
    answers = comparison.live_predict(test.live_X[is_fresh])
    losses = losses_of(comparison, scores, answers, test.examples.take(is_fresh), "")
    return losses._replace(new=losses.old, old=losses.new).is_worse()


def _worse_at_their_dates(comparison: Comparison) -> str | None:
    """Corrections are later than the data, so a model may obey them at their dates alone."""
    dataset, table, data = comparison.trained.dataset, comparison.trained.table, comparison.data
    if table is None or data is None or dataset.origins is None:
        return None
    places = [at for at, column in enumerate(table.columns) if calendar_of(column, dataset)]
    if not places or not len(rows := np.flatnonzero(dataset.origins == Origin.APP)):
        return None
    X = data.examples.X.copy()
    dates = dataset.examples.values[np.random.default_rng(0).choice(rows, len(X))][:, places]
    if (dates <= np.fmax.reduce(values_of(X)[:, places])).all():
        return None
    values_of(X)[:, places] = dates
    if (live_X := converted(X, table, comparison.live_input)) is None:
        return None
    scores, answers = comparison.candidate.predict(X), comparison.live_predict(live_X)
    where = "examples that were moved to the corrections' dates"
    losses = losses_of(comparison, scores, answers, data.examples, where)
    # Much of either loss then comes from the move, which the two models may take differently.
    if not losses.is_worse(credit=float(losses.old.mean()) / 4):
        return None
    return f"it is measurably worse than live version {comparison.live.version}, {losses}"
