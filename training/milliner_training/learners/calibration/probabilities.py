"""Platt scaling of a classifier's probabilities, where it helps on rows that did not fit it."""

from typing import NamedTuple

import numpy as np

from milliner_models.spec.arrays import Array
from milliner_models.steps.calibrate import Calibrate, log_odds
from milliner_training.core.held_out import HeldOut, cross_fitting_folds, is_gain
from milliner_training.core.metrics import cost, likelihoods, row_losses
from milliner_training.core.sampling import sample_rows
from milliner_training.learners.calibration.calibrator import Calibrator
from milliner_training.nn.objective import Objective

_FOLDS = 4
_FEWEST_ROWS = 20
_MOST_VALUES, _LEAST_SAMPLED_ROWS = 60_000, 2000
# A smaller fraction of the loss is not worth another step.
_LEAST_GAIN = 0.002
# Trees give probabilities of 0, which a larger floor lifts. These are shared among the classes.
_FLOORS = (1e-7, 3e-3, 0.1)
# Near 1, a float32 has too few digits left for the engines to agree on a smaller one.
_LEAST_MULTILABEL_FLOOR = 1e-3
# The map must rise, or it would turn a ranking or a constraint round.
_LEAST_SLOPE = 0.02
# Without mistakes, any sharpening would seem a gain.
_FEWEST_MISTAKES = 3


class Calibrated(NamedTuple):
    step: Calibrate
    # The log loss before, and after with each row mapped as the other folds would have it.
    before: float
    after: float


def calibrate(held: HeldOut, seed: int) -> Calibrated | None:
    most = max(_MOST_VALUES // held.scores.shape[1], _LEAST_SAMPLED_ROWS)
    held = held.take(sample_rows(np.arange(len(held.scores)), most))
    examples, folds = held.examples, cross_fitting_folds(held.examples, _FOLDS, seed)
    if len(examples) < _FEWEST_ROWS or not folds:
        return None
    floors = np.divide(_FLOORS, examples.outputs)
    if examples.task == "multilabel":
        floors = np.maximum(np.divide(_FLOORS, 2), _LEAST_MULTILABEL_FLOOR)
    steps = [fit_calibration(held, floor) for floor in floors.tolist()]
    costs = [cost(step.compile(1)(held.scores), examples) for step in steps]
    step, before = steps[int(np.argmin(costs))], cost(held.scores, examples)
    if min(costs) > (1 - _LEAST_GAIN) * before or (step.slope > 1 and _is_flawless(held)):
        return None

    mapped = np.empty(held.scores.shape)
    for learn, others in folds:
        mapped[others] = fit_calibration(held.take(learn), step.floor).compile(1)(
            held.scores[others]
        )
    losses = row_losses(held.scores, examples), row_losses(mapped, examples)
    if not is_gain(*losses, examples, _LEAST_GAIN):
        return None
    return Calibrated(step, before, cost(mapped, examples))


def fit_calibration(held: HeldOut, floor: float) -> Calibrate:
    examples, is_multilabel = held.examples, held.examples.task == "multilabel"
    logits, objective = log_odds(held.scores, floor, is_multilabel), Objective.of(examples)
    has_one_logit = objective.width < examples.outputs
    if has_one_logit:
        logits = logits[:, 1:] - logits[:, :1]
    elif not is_multilabel:
        logits -= logits.mean(axis=1, keepdims=True)
    found = Calibrator(objective, examples, examples).fit([logits])
    bias: Array = np.append(0.0, found.bias) if has_one_logit else found.bias
    return Calibrate(floor, max(float(found.weights[0]), _LEAST_SLOPE), bias, is_multilabel)


def _is_flawless(held: HeldOut) -> bool:
    right = likelihoods(held.scores, held.examples)
    best = 0.5 if held.examples.task == "multilabel" else held.scores.max(axis=1, keepdims=True)
    return bool(np.count_nonzero(right < best) < _FEWEST_MISTAKES)
