"""The tests for recordings: whether one is faint, far from the examples, or a voice unlike them.

Speech lies amid the features of everyday sounds, so no distance finds it. A logistic regression
between the examples and made-up speech does.
"""

import functools

import numpy as np

from milliner_models.spec.arrays import Array
from milliner_models.spec.schema import AudioInput
from milliner_models.spec.step import Step
from milliner_models.steps.combine import Chain
from milliner_models.steps.dense import Dense, Scale
from milliner_models.steps.familiarity import Faintness, Familiarity, Modulation
from milliner_models.steps.log_mel import LogMel
from milliner_training.learners.familiarity.babble import babble
from milliner_training.learners.familiarity.distance import distance_test
from milliner_training.learners.familiarity.limits import (
    RATE,
    Bounds,
    blankness_bounds,
    upper_quantile,
)
from milliner_training.learners.familiarity.sample import Sample

# Decibels under full scale: a sound this loud is never faint, and one beyond that is silence.
_LOUD_ENOUGH, _SILENT = 30.0, 70.0
_DISTANCE_RATE, _VOICE_RATE, _HIGHEST_VOICE_RATE = 0.25 * RATE, 0.9 * RATE, 1.5 * RATE
_COEFFICIENTS, _LAGS = 20, (1, 2, 4, 8, 16)
_VOICES, _LONGEST_VOICE_SECONDS = 100, 5
_RIDGE, _NEWTON_STEPS = 10.0, 8
# The log odds of a voice under which no limit lies.
_LOWEST_ODDS = -1.25
# What is left of a recording that was sent at 8 kHz, and which of the voices are sent so too.
_TELEPHONE_HERTZ, _TELEPHONE_EVERY = 3800, 4


def sound_tests(sample: Sample, source: AudioInput, predictor: Step) -> list[Familiarity]:
    log_mel, rate = predictor.in_order()[0], source.sample_rate
    assert isinstance(log_mel, LogMel)
    faintness = Faintness(log_mel.frame)
    bounds = blankness_bounds(sample.through([faintness]).ravel(), _LOUD_ENOUGH, _SILENT)
    tests = [Familiarity(0, faintness, *bounds)]

    samples = min(source.samples, _LONGEST_VOICE_SECONDS * rate)
    modulation = _modulation(*log_mel.check((samples,)))
    spectrogram, summarise = log_mel.kernel(np.float32), modulation.compile(1)
    is_high = log_mel.filters.argmax(axis=0) * rate / log_mel.frame > _TELEPHONE_HERTZ

    def describe(clips: Array) -> Array:
        """`[clips, versions, features]`: as each is, and if that differs, as by telephone."""
        whole = spectrogram(clips)
        versions = [whole, np.where(is_high, -1, whole)] if rate > 8000 else [whole]
        return np.stack([summarise(version) for version in versions], axis=1)

    # The voices set the features' scale, since the examples may be too few to.
    voices = np.concatenate([describe(clip[None]) for clip in _voices(samples, rate)])
    factors = 1 / (voices[:, 0].std(axis=0) + 1e-6)
    voices = np.concatenate([voices[:, 0], voices[::_TELEPHONE_EVERY, -1]])
    voices, features = voices * factors, sample.mapped(describe) * factors
    sample = sample.take(np.arange(len(sample)).repeat(features.shape[1]))
    sample, features = sample.without_copies(np.concatenate(features))
    if found := distance_test(sample, features, _DISTANCE_RATE, features.shape[1]):
        scale = Scale(factors, np.zeros(1))
        tests.append(Familiarity(1, Chain([modulation, scale, found.step]), *found.bounds))
        weights, bounds = _voice_test(sample, features, voices)
        dense = Dense(
            (weights[:-1] * factors)[:, None].astype(np.float32), weights[-1:].astype(np.float32)
        )
        tests.append(Familiarity(1, Chain([modulation, dense]), *bounds))
    return tests


def _modulation(frames: int, bands: int) -> Modulation:
    """Of the cepstrum, whose first coefficients follow a voice's formants."""
    angles = np.outer(np.arange(bands) + 0.5, np.arange(_COEFFICIENTS)) * np.pi / bands
    lags = tuple(lag for lag in _LAGS if 2 * lag <= frames)
    return Modulation((np.cos(angles) / bands).astype(np.float32), lags)


@functools.lru_cache(1)
def _voices(samples: int, rate: int) -> list[Array]:
    random = np.random.default_rng(0)
    return [babble(random, samples, rate) for _ in range(_VOICES)]


def _voice_test(sample: Sample, features: Array, voices: Array) -> tuple[Array, Bounds]:
    def measure(learn: Array, held: Array) -> Array:
        weights = _log_odds_of_voice(features[learn], voices)
        return np.asarray(features[held] @ weights[:-1] + weights[-1])

    odds = sample.held_out(measure)
    # A stray example with talk in it must not lift the limit past even odds.
    highest = max(upper_quantile(odds, _HIGHEST_VOICE_RATE), 0)
    usual, limit = float(np.median(odds)), min(upper_quantile(odds, _VOICE_RATE), highest)
    bounds = Bounds(usual, limit).at_least(max(usual + 1, _LOWEST_ODDS))
    return _log_odds_of_voice(features, voices), bounds


def _log_odds_of_voice(own: Array, voices: Array) -> Array:
    """Weights and then a bias, by Newton's method. Both sides weigh the same."""
    centre = (own.mean(axis=0) + voices.mean(axis=0)) / 2
    X = np.pad(np.concatenate([own, voices]) - centre, [(0, 0), (0, 1)], constant_values=1)
    is_voice = np.arange(len(X)) >= len(own)
    costs, weights = _VOICES / np.where(is_voice, len(voices), len(own)), np.zeros(X.shape[1])
    for _ in range(_NEWTON_STEPS):
        chances = (1 + np.tanh(X @ weights / 2)) / 2
        gradient = (costs * (chances - is_voice)) @ X + _RIDGE * weights
        hessian = (X.T * (costs * chances * (1 - chances))) @ X + _RIDGE * np.eye(len(weights))
        weights -= np.linalg.solve(hessian, gradient)
    weights[-1] -= centre @ weights[:-1]
    return weights
