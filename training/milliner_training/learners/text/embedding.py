"""Embedding as many of the texts as the limits and the budget allow."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from milliner_models.jit import clock
from milliner_training.core.learner import Context
from milliner_training.core.model_size import megabytes
from milliner_training.learners.text.terms import TermFitter

# The test rows, for each training row.
TEST_ROWS = 0.3

# Of the time that is left, for the training rows and the test rows together.
_TIME_FRACTION = 0.8
# Heads that learn from a smaller sample than this add little to the n-grams.
_LEAST_FRACTION, _FEWEST_ROWS = 0.2, 1000
_SAMPLE_SIZES = 12
_MOST_TEXTS = 100_000
# For the rest of the text model.
_HEAD_MILLISECONDS, _HEAD_MEGABYTES = 0.5, 5.0
_TOO_SLOW = "the budget is too short to embed the texts; a larger --budget would try it"


class Limits(NamedTuple):
    milliseconds: float = math.inf
    megabytes: float = math.inf


class Embedding(NamedTuple):
    # Of the rows.
    fraction: float = 1.0
    # The encoder's time for one row, and for the test rows.
    milliseconds: float = 0.0
    test_seconds: float = 0.0


def embed_within(
    fitter: TermFitter, columns: list[int], may_sample: bool, limits: Limits, context: Context
) -> Embedding | str:
    """Or why it cannot be done. A sample grows by steps, since the machine may be slow or busy."""
    encoder, texts = fitter.encoder, fitter.texts[:, columns]
    assert encoder is not None
    least = min(max(_LEAST_FRACTION, _FEWEST_ROWS / len(texts)), 1.0) if may_sample else 1.0
    if (most := min(_MOST_TEXTS / texts.size, 1.0)) < least:
        return "there are too many texts to embed, and enough for n-grams to learn from"
    if context.is_late():
        return _TOO_SLOW
    size = megabytes(encoder) + fitter.ngram_megabytes + _HEAD_MEGABYTES * len(columns)
    milliseconds = 1000 * encoder.seconds_a_row(texts)
    costs = Limits(milliseconds + _HEAD_MILLISECONDS, size)
    for name, cost, limit in zip(Limits._fields, costs, limits, strict=True):
        if cost > limit:
            return f"it needs {cost:.3g} {name}, and max_{name} is {limit:g}"

    context, done = context.with_fraction(_TIME_FRACTION), 0.0
    # The time that all the rows would take.
    seconds, started = encoder.seconds_for(texts, context.threads), clock.now()

    def show(texts: int, of: int) -> None:
        context.progress(round(100 * (done + (fraction - done) * texts / of)), round(100 * most))

    for fraction in np.unique(np.linspace(least, most, _SAMPLE_SIZES)).tolist():
        own = context.sooner_by(TEST_ROWS * seconds)
        if (fraction - done) * seconds > own.seconds_left():
            break
        if not fitter.embed(columns, fraction, replace(own, progress=show)):
            break
        done, seconds = fraction, (clock.now() - started) / fraction
    return Embedding(done, milliseconds, TEST_ROWS * seconds) if done else _TOO_SLOW
