"""Logits -> probabilities. One compiled call costs a single row far less than NumPy's several."""

import numpy as np

from milliner_models.arrays import Array
from milliner_models.jit import kernel


def logistic(logits: Array) -> Array:
    probabilities = np.empty((len(logits), 2), logits.dtype)
    _logistic(logits, probabilities)
    return probabilities


def softmax(logits: Array) -> Array:
    probabilities = logits.copy()
    _softmax(probabilities)
    return probabilities


@kernel()
def _logistic(logits: Array, probabilities: Array) -> None:
    for row in range(len(logits)):
        logit = logits[row, 0]
        odds, likelier = np.exp(-abs(logit)), int(logit > 0)
        probabilities[row, likelier] = 1 / (1 + odds)
        probabilities[row, 1 - likelier] = odds / (1 + odds)


@kernel()
def _softmax(scores: Array) -> None:
    rows, width = scores.shape
    for row in range(rows):
        greatest, total = scores[row, 0], 0.0
        for place in range(width):
            greatest = max(greatest, scores[row, place])
        for place in range(width):
            scores[row, place] = np.exp(scores[row, place] - greatest)
            total += scores[row, place]
        for place in range(width):
            scores[row, place] /= total
