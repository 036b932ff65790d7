"""A column of texts as a sparse matrix: which n-grams each row has, and how much each counts."""

from dataclasses import dataclass

import numpy as np

from milliner_models.engines.native.ngrams import (
    ROOM_A_CHARACTER,
    bucket_table,
    chunks_of,
    hash_text,
    longest_text,
    to_distinct_places,
)
from milliner_models.jit.compiling import int64
from milliner_models.jit.kernel import kernel
from milliner_models.spec.arrays import Array
from milliner_models.spec.ngram_hashing import BUCKETS, BUCKETS_A_KIND

# A bucket that fewer rows have is not kept, since it would confirm a guess at their words.
FEWEST_ROWS = 5

_MOST_BUCKETS, _MOST_WEIGHTS = 1 << 18, 1 << 23
# A matrix with more entries than this keeps only as many buckets as 16 bits can number.
_MOST_WIDE_ENTRIES = 80_000_000
_NARROW_BUCKETS = 1 << 16
# For characters, words, bigrams and pairs.
_KIND_FACTORS = np.array([1.0, 2.0, 1.5, 1.0])
_IDF_POWER = 0.75
_ROWS, _LAST_ROW = range(2)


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
    def of(texts: Array, outputs: int) -> "NgramMatrix":
        """Hashes the texts twice, which is cheaper than holding all their n-grams."""
        buckets, rows = _commonest_buckets(texts, min(_MOST_BUCKETS, _MOST_WEIGHTS // outputs))
        idf = (1 + np.log(len(texts) / rows)) ** _IDF_POWER
        idf *= _KIND_FACTORS[buckets // BUCKETS_A_KIND]
        idf = np.rint(idf * (255 / idf.max(initial=1))).astype(np.uint8)
        places = np.empty(rows.sum(), np.uint16 if len(rows) <= _NARROW_BUCKETS else np.uint32)
        starts, scales = np.zeros(len(texts) + 1, np.int64), np.empty(len(texts), np.float32)
        table = bucket_table(buckets)
        for part, points in chunks_of(texts):
            _fill_rows(points, table, idf, starts[part.start :], places, scales[part])
        return NgramMatrix(buckets, idf, starts, places, scales)


def _commonest_buckets(texts: Array, most: int) -> tuple[Array, Array]:
    """The buckets to keep, rising, and how many rows have each."""
    counts = np.zeros((BUCKETS, 2), np.int32)
    for part, points in chunks_of(texts):
        _count_rows(points, part.start, counts)
    buckets = np.flatnonzero(counts[:, _ROWS] >= FEWEST_ROWS)
    rows = counts[buckets, _ROWS].astype(np.int64)
    if rows.sum() > _MOST_WIDE_ENTRIES:
        most = min(most, _NARROW_BUCKETS)
    kept = np.sort(np.argsort(-rows, kind="stable")[:most])
    return buckets[kept].astype(np.int32), rows[kept]


@kernel()
def _count_rows(points: Array, row: int, counts: Array) -> None:
    """Each bucket remembers the last row that had it, from 1, so that a row counts only once."""
    found, at = np.empty(ROOM_A_CHARACTER * longest_text(points), np.int32), 0
    while at < len(points):
        at, count = hash_text(points, at, found)
        row += 1
        for entry in range(count):
            bucket = np.uint32(found[entry])
            counts[bucket, _ROWS] += counts[bucket, _LAST_ROW] != row
            counts[bucket, _LAST_ROW] = row


@kernel()
def _fill_rows(
    points: Array, table: Array, idf: Array, starts: Array, places: Array, scales: Array
) -> None:
    found, at = np.empty(ROOM_A_CHARACTER * longest_text(points), np.int32), 0
    seen = np.zeros(len(idf) // 8 + 1, np.uint8)
    for row in range(len(scales)):
        at, count = hash_text(points, at, found)
        count, start, squares = to_distinct_places(found, count, table, seen), starts[row], 0
        for entry in range(count):
            places[start + entry] = found[entry]
            squares += int64(idf[found[entry]]) ** 2
        starts[row + 1], scales[row] = start + count, 1 / np.sqrt(max(squares, 1))
