"""Calibrates a trained classifier's probabilities, on rows that were held out."""

from dataclasses import replace

import numpy as np

from milliner_models.spec.arrays import Array
from milliner_training.core.held_out import HeldOut, cross_fitting_folds, without_features
from milliner_training.core.metrics import score
from milliner_training.learners.calibration.probabilities import calibrate
from milliner_training.learners.search.result import OutOfFold
from milliner_training.pipeline.trained import Trained

_FOLDS = 4


def with_calibration(trained: Trained, out_of_fold: OutOfFold | None) -> tuple[Trained, list[str]]:
    """The same fit, scored with its calibration if one helps, and a note of that.

    Without validation rows the test rows stand in, unless they are the user's own. Each is then
    scored with what the other folds would have chosen.
    """
    options, dataset = trained.options, trained.dataset
    # It asks for probabilities that lean towards the rare classes.
    if options.settings.get("class_weight") or (out_of_fold is None and dataset.test):
        return trained, []
    if out_of_fold is None:
        held = HeldOut(without_features(trained.test), trained.test_predictions)
    else:
        examples = without_features(dataset.examples).take(trained.train_rows[out_of_fold.rows])
        held = HeldOut(examples, out_of_fold.scores)
    if (found := calibrate(held, options.seed)) is None:
        return trained, []

    trained = replace(trained, calibration=found.step)
    if out_of_fold is None:
        predictions = _cross_fitted(held, options.seed)
    else:
        predictions = trained.calibrated(trained.test_predictions)
    scores = score(predictions, trained.test, dataset.output, options.metric)
    note = (
        f"Its probabilities are calibrated, which lowers the log loss on held-out rows from "
        f"{found.before:.4g} to {found.after:.4g}."
    )
    return replace(trained, test_predictions=predictions, test_scores=scores), [note]


def _cross_fitted(held: HeldOut, seed: int) -> Array:
    scores = held.scores.astype(np.float64)
    for learn, others in cross_fitting_folds(held.examples, _FOLDS, seed):
        if found := calibrate(held.take(learn), seed):
            scores[others] = found.step.compile(1)(held.scores[others])
    return scores
