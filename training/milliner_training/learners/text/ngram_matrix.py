"""A column of texts as a sparse matrix: which n-grams each row has, and how much each counts."""

from dataclasses import dataclass

import numpy as np

from milliner_models.columns.rarity import Census
from milliner_models.engines.native.ngrams import (
    ROOM_A_CHARACTER,
    bucket_table,
    chunks_of,
    hash_text,
    longest_text,
    to_distinct,
    to_places,
)
from milliner_models.jit.compiling import int64
from milliner_models.jit.kernel import kernel
from milliner_models.spec.arrays import Array
from milliner_models.spec.ngram_hashing import BUCKETS, BUCKETS_A_KIND

_MOST_BUCKETS = 1 << 18
# A matrix with more entries than this keeps only as many buckets as 16 bits can number.
_MOST_WIDE_ENTRIES = 80_000_000
_NARROW_BUCKETS = 1 << 16
# For characters, words, bigrams and pairs.
_KIND_FACTORS = np.array([1.0, 2.0, 1.5, 1.0])
_IDF_POWER = 0.75
_COUNT, _LAST_HOLDER = range(2)


@dataclass(frozen=True)
class NgramMatrix:
    """Row `i` has `idf[p] * scales[i]` at each `p` of `places[starts[i] : starts[i + 1]]`."""

    buckets: Array
    idf: Array
    starts: Array
    places: Array
    # These give each row a length of 1.
    scales: Array

    @staticmethod
    def of(texts: Array, subjects: Array | None, most_buckets: int) -> "NgramMatrix":
        """Hashes the texts twice, which is cheaper than holding all their n-grams."""
        buckets, rows = _commonest_buckets(texts, subjects, min(most_buckets, _MOST_BUCKETS))
        idf = (1 + np.log(len(texts) / rows)) ** _IDF_POWER
        idf *= _KIND_FACTORS[buckets // BUCKETS_A_KIND]
        idf = np.rint(idf * (255 / idf.max(initial=1))).astype(np.uint8)
        places = np.empty(rows.sum(), np.uint16 if len(rows) <= _NARROW_BUCKETS else np.uint32)
        starts, scales = np.zeros(len(texts) + 1, np.int64), np.empty(len(texts), np.float32)
        table = bucket_table(buckets)
        for part, points in chunks_of(texts):
            _fill_rows(points, table, idf, starts[part.start :], places, scales[part])
        return NgramMatrix(buckets, idf, starts, places, scales)


def _commonest_buckets(texts: Array, subjects: Array | None, most: int) -> tuple[Array, Array]:
    """The buckets to keep, rising, and how many rows have each.

    One that few rows or subjects have is never kept, since it would confirm a guess at their words.
    """
    fewest = Census(len(texts), subjects).fewest
    counts = count_holders(texts, np.arange(len(texts)))
    buckets = np.flatnonzero(counts >= fewest)
    if subjects is not None:
        order = np.argsort(subjects, kind="stable")
        buckets = buckets[count_holders(texts[order], subjects[order])[buckets] >= fewest]
    rows = counts[buckets].astype(np.int64)
    if rows.sum() > _MOST_WIDE_ENTRIES:
        most = min(most, _NARROW_BUCKETS)
    kept = np.sort(np.argsort(-rows, kind="stable")[:most])
    return buckets[kept].astype(np.int32), rows[kept]


def count_holders(texts: Array, holders: Array) -> Array:
    """For each bucket. The rows of one holder must be together."""
    counts = np.zeros((BUCKETS, 2), np.int32)
    for part, points in chunks_of(texts):
        _count_new_holders(points, holders[part].astype(np.int32) + 1, counts)
    return counts[:, _COUNT]


@kernel()
def _count_new_holders(points: Array, holders: Array, counts: Array) -> None:
    """Each bucket remembers its last holder, or 0 for none, so that a holder counts only once."""
    found, at = np.empty(ROOM_A_CHARACTER * longest_text(points), np.int32), 0
    for holder in holders:
        at, count = hash_text(points, at, found)
        for entry in range(count):
            bucket = np.uint32(found[entry])
            counts[bucket, _COUNT] += counts[bucket, _LAST_HOLDER] != holder
            counts[bucket, _LAST_HOLDER] = holder


@kernel()
def _fill_rows(
    points: Array, table: Array, idf: Array, starts: Array, places: Array, scales: Array
) -> None:
    found, at = np.empty(ROOM_A_CHARACTER * longest_text(points), np.int32), 0
    seen = np.zeros(len(idf) // 8 + 1, np.uint8)
    for row in range(len(scales)):
        at, count = hash_text(points, at, found)
        count, start, squares = (
            to_distinct(found, to_places(found, count, table), seen),
            starts[row],
            0,
        )
        for entry in range(count):
            places[start + entry] = found[entry]
            value = int64(idf[found[entry]])
            squares += value * value
        starts[row + 1], scales[row] = start + count, 1 / np.sqrt(max(squares, 1))
