"""The fit that is stored: the scored recipe again, on the rows that were held out too."""

from dataclasses import replace

from milliner_training.core.learner import Context, Fitted
from milliner_training.core.progress import Say, stage
from milliner_training.learners.search.result import SearchResult
from milliner_training.pipeline.trained import Trained

# With more pictures or recordings than this, the test rows are not worth a network's second fit.
_MOST_MEDIA_TO_REFIT = 500
# A refit repeats no choice, so it may be quicker than the first fit, but hardly by more than this.
_LEAST_TIME_FRACTION = 0.6


def final_fit(trained: Trained, context: Context, say: Say | None) -> Fitted | None:
    """None if the deadline leaves no time for it. A refit that is cut short is not the recipe
    that was scored, so it is thrown away.
    """
    examples, refit_learner = trained.dataset.examples, trained.fitted.refit_learner
    if refit_learner is None or not _is_worth_refitting(trained):
        return trained.fitted
    is_planned = isinstance(trained.fitted, SearchResult)
    if not is_planned and context.seconds_left() < _LEAST_TIME_FRACTION * trained.fit_seconds:
        return None
    with stage(f"Fitting again on all {len(examples):,} rows", say) as progress:
        final = refit_learner.fit(examples, replace(context, progress=progress))
    return None if final.is_cut_short else final


def _is_worth_refitting(trained: Trained) -> bool:
    if trained.table is not None:
        return True
    if trained.dataset.test is not None:
        return trained.fold is not None or "early_stopping" in trained.options.settings
    return trained.learner.caches_features or len(trained.train_rows) <= _MOST_MEDIA_TO_REFIT
