"""What a scored fit gains from its held-out rows: calibration, a threshold and intervals."""

from milliner_training.core.learner import Context
from milliner_training.learners.search.result import OutOfFold
from milliner_training.pipeline.calibration import with_calibration
from milliner_training.pipeline.metric_choices import wants_threshold, with_best_threshold
from milliner_training.pipeline.trained import Trained


def finish(
    trained: Trained, out_of_fold: OutOfFold | None, context: Context
) -> tuple[Trained, list[str]]:
    """Also gives notes of what was chosen."""
    examples = trained.dataset.examples
    if examples.task == "regression":
        from milliner_training.pipeline.intervals import with_intervals

        return with_intervals(trained, out_of_fold, context), []
    trained, notes = with_calibration(trained, out_of_fold)
    if wants_threshold(examples, trained.options):
        trained, note = with_best_threshold(trained, out_of_fold)
        notes.append(note)
    return trained, notes
