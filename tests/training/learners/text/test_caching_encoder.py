"""The cache of vectors that one training's fits share."""

import pickle

import numpy as np
import pytest

from milliner_models.importers.sentence.importing import read_encoder
from milliner_models.importers.source import ModelSource
from milliner_models.jit import clock
from milliner_training.core.learner import Context
from milliner_training.learners.text import caching_encoder
from milliner_training.learners.text.caching_encoder import CachingEncoder
from tests.support.encoders import write_bert

TEXTS = np.array([f"good {number % 150}" for number in range(400)], object).reshape(-1, 2)


@pytest.fixture
def plain(tmp_path):
    return read_encoder(ModelSource(write_bert(tmp_path)))


def embedded(encoder, texts):
    """How many of them had to be embedded."""
    totals = [0]
    encoder.embed(texts, Context(progress=lambda done, total: totals.append(total)))
    return totals[-1]


def test_each_text_is_embedded_once(plain):
    encoder = CachingEncoder.of(plain)
    assert [embedded(encoder, texts) for texts in (TEXTS[:50], TEXTS, TEXTS)] == [100, 50, 0]
    assert encoder.seconds_for(TEXTS, 1) == 0
    assert np.array_equal(encoder.compile(2)(TEXTS), plain.compile(1)(TEXTS))
    assert embedded(pickle.loads(pickle.dumps(encoder)), TEXTS) == 150


def test_a_full_cache_still_gives_every_vector(plain, monkeypatch):
    monkeypatch.setattr(caching_encoder, "_MOST_CACHED_BYTES", 64 * 4 * plain.width)
    encoder = CachingEncoder.of(plain)
    assert np.array_equal(encoder.compile(1)(TEXTS), plain.compile(1)(TEXTS))
    assert embedded(encoder, TEXTS) == 150 - 64


def test_it_stops_once_the_deadline_will_be_missed_and_keeps_what_it_did(plain, monkeypatch):
    encoder, now = CachingEncoder.of(plain), [0]
    monkeypatch.setattr(clock, "now", lambda: now[-1])
    a_second_each = Context(deadline=100, progress=lambda done, total: now.append(done))
    assert encoder.embed(TEXTS, a_second_each) is None
    assert 0 < now[-1] < 100
    assert embedded(encoder, TEXTS) == 150 - now[-1]
    assert encoder.embed(TEXTS, Context(deadline=1)) is not None
