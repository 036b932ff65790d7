"""The tests for texts: how many of one's n-grams are unknown, and how far its meaning is."""

import numpy as np
from msgspec import structs

from milliner_models.columns.rarity import Census
from milliner_models.columns.text.column import TextColumn
from milliner_models.spec.arrays import Array
from milliner_models.spec.step import Step
from milliner_models.steps.familiarity import Familiarity
from milliner_models.steps.familiarity.distance import to_unit_length
from milliner_models.steps.text import Ngrams, Text
from milliner_training.learners.familiarity.distance import (
    LEAST_UNIT_LIMIT,
    DistanceTest,
    distance_test,
)
from milliner_training.learners.familiarity.limits import RATE, Bounds, bounds_for
from milliner_training.learners.familiarity.sample import Sample
from milliner_training.learners.text.caching_encoder import CachingEncoder
from milliner_training.learners.text.ngram_matrix import count_holders

# From more than this, the vocabulary of a sample sets the limit, which is then the more lenient.
_MOST_CHARACTERS = 1_000_000
_MOST_VECTORS = 3000
# However formulaic the examples are, this much more of a text may be new.
_LEAST_UNKNOWN_SHARE = 0.08
# A text with no known n-gram is always over the limit.
_HIGHEST_LIMIT = 0.98


def text_tests(sample: Sample, step: Text) -> dict[int, list[Familiarity]]:
    """For each column that the model reads, by its place in the block of texts."""
    encoded = step.encoded.columns if step.encoded else ()
    rate = RATE / max(len(step.ngrams) + len(encoded), 1)
    tests: dict[int, list[Familiarity]] = {}

    def add(column: int, span: tuple[int, int], measure: Step | None, bounds: Bounds) -> None:
        test = Familiarity(1, measure, *bounds, inner=True, span=span)
        tests.setdefault(column, []).append(test)

    first = step.inner_shape(())[0] - len(step.ngrams)
    for at, ngrams in enumerate(step.ngrams, first):
        if bounds := _unknown_bounds(sample, ngrams, rate):
            add(ngrams.column, (at, at + 1), None, bounds)
    for at, column in enumerate(encoded):
        encoder = step.encoded and step.encoded.encoder
        assert isinstance(encoder, CachingEncoder)
        if found := _meaning_test(sample, column, encoder, rate):
            add(column, (at * encoder.width, (at + 1) * encoder.width), *found)
    return dict(sorted(tests.items()))


def _unknown_bounds(sample: Sample, ngrams: Ngrams, rate: float) -> Bounds | None:
    """Each fold knows those of the model's n-grams that it would have kept by itself."""
    sample = sample.take(np.flatnonzero(_texts(sample, ngrams.column) != ""))
    characters = TextColumn.lengths(_texts(sample, ngrams.column)).cumsum(dtype=float)
    sample = sample.take(np.arange(characters.searchsorted(_MOST_CHARACTERS)))
    if len(sample) < 2:
        return None
    texts, holders = _texts(sample, ngrams.column), sample.holders
    fewest = Census(len(sample), holders).fewest

    def measure(learn: Array, held: Array) -> Array:
        learn = learn[holders[learn].argsort(kind="stable")]
        kept = count_holders(texts[learn], holders[learn])[ngrams.buckets] >= fewest
        idf, no_scores = ngrams.idf[kept], np.empty((len(held), 0))
        known = Ngrams(0, ngrams.buckets[kept], idf, ngrams.weights[kept, :0], np.empty(0))
        return known.compile()(texts[held], no_scores)

    # A share is skewed towards its nearer end, and this angle is not.
    angles = bounds_for(np.arcsin(np.sqrt(sample.held_out(measure))), rate)
    usual, limit = (float(np.sin(min(angle, np.pi / 2)) ** 2) for angle in angles)
    if usual + _LEAST_UNKNOWN_SHARE > _HIGHEST_LIMIT:
        return None
    return Bounds(usual, min(limit, _HIGHEST_LIMIT)).at_least(usual + _LEAST_UNKNOWN_SHARE)


def _meaning_test(
    sample: Sample, column: int, encoder: CachingEncoder, rate: float
) -> DistanceTest | None:
    usable = [bool(text) and encoder.has_embedded(text) for text in _texts(sample, column)]
    sample = sample.take(np.flatnonzero(usable)[:_MOST_VECTORS])
    embed, parts = encoder.compile(sample.threads), (encoder.width,)
    vectors = embed(_texts(sample, column)[:, None])
    if not (
        len(sample) and (found := distance_test(sample, vectors, rate, LEAST_UNIT_LIMIT, parts))
    ):
        return None
    # A gap has a warning of its own, so the empty text is one more centre.
    gap = to_unit_length(embed(np.array([[""]], object)), parts).astype(np.float32)
    centres = np.concatenate([found.step.centres, gap])
    return found._replace(step=structs.replace(found.step, centres=centres))


def _texts(sample: Sample, column: int) -> Array:
    assert sample.examples.texts is not None
    return np.asarray(sample.examples.texts[sample.rows, column])
