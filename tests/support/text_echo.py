"""A predictor that needs no training, and whose answer shows what it was given."""

import numpy as np

from milliner_models.spec.ngram_hashing import BUCKETS
from milliner_models.steps.text.ngrams import Ngrams
from milliner_models.steps.text.step import Text


def text_echo(table):
    """Gives the columns that are not text, and then a fingerprint of the texts' n-grams."""
    random, buckets = np.random.default_rng(0), np.arange(0, BUCKETS, 7, dtype=np.int32)
    idf = np.ones(len(buckets), np.uint8)
    ngrams = [
        Ngrams(slot, buckets, idf, random.integers(-99, 99, (len(idf), 1), np.int8), np.ones(1))
        for slot in range(len(table.text_places))
    ]
    others = np.setdiff1d(np.arange(len(table.columns)), table.text_places)
    return Text(table.text_places, others, np.zeros(1), tuple(ngrams))
