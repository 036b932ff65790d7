"""One text's code points -> the buckets of its n-grams, in stock ONNX operators."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from milliner_models.spec import ngram_hashing as hashing

if TYPE_CHECKING:
    from milliner_models.spec.onnx_graph import Graph, Value

# On both sides of a text, so that even an empty one has characters to classify.
_SPACE = np.zeros(1, np.int64)


def buckets_in_onnx(graph: Graph, points: Value) -> Value:
    """With repeats, and in no particular order."""
    characters = _between_blanks(graph, graph.cast(points, np.int64))
    is_letter = graph.op("Greater", characters, hashing.BLANK, dtype=bool)
    found = []
    for size in (2, 3, 4):
        hashed = _weighted_runs(graph, characters, hashing.CHARACTER_FACTORS[:size])
        if size > 2:  # Only its ends may be blanks.
            inner = [_shifted(graph, is_letter, at, size) for at in range(1, size - 1)]
            within_a_word = functools.reduce(functools.partial(graph.op, "And"), inner)
            if size == 3:
                words = _words(graph, hashed, within_a_word)
            hashed = graph.op("Compress", hashed, within_a_word, axis=0)
        found.append(_bucket(graph, hashing.CHARACTERS, hashed))

    pairs = (
        graph.op(
            "Add", _shifted(graph, words, 0, apart + 1), _shifted(graph, words, apart, apart + 1)
        )
        for apart in range(1, hashing.PAIR_WINDOW + 1)
    )
    of_words = {
        hashing.WORD: graph.op("Mul", words, hashing.WORD_FACTOR),
        hashing.BIGRAM: _weighted_runs(graph, words, hashing.BIGRAM_FACTORS),
        hashing.PAIR: graph.op("Mul", graph.op("Concat", *pairs, axis=0), hashing.PAIR_FACTOR),
    }
    found += [_bucket(graph, kind, hashed) for kind, hashed in of_words.items()]
    return graph.op("Concat", *found, axis=0)


def _between_blanks(graph: Graph, points: Value) -> Value:
    """The words, with one blank before each and one after the last."""
    points = graph.op("Concat", _SPACE, points, _SPACE, axis=0)
    column = graph.op("Unsqueeze", points, np.array([1]))
    reached = graph.op("GreaterOrEqual", column, hashing.RANGE_STARTS[1:], dtype=bool)
    ranges = graph.op("ReduceSum", graph.cast(reached, np.int32), np.array([1]), keepdims=0)
    classes = graph.op("Gather", hashing.RANGE_CLASSES, ranges)
    before, own = (_shifted(graph, classes, at, 2) for at in (0, 1))
    is_kept = graph.op("Greater", own, hashing.SPACE, dtype=bool)
    is_inside = graph.op("Equal", graph.op("Min", before, own), hashing.LETTER, dtype=bool)
    starts_a_word = graph.op("Xor", is_kept, is_inside)
    # Each character gets a blank before it, and those that are not wanted are then dropped.
    pairs = graph.op("Pad", _shifted(graph, column, 1, 2), np.array([0, 1, 0, 0]), hashing.BLANK)
    wanted = [graph.op("Unsqueeze", each, np.array([1])) for each in (starts_a_word, is_kept)]
    mask = graph.op("Reshape", graph.op("Concat", *wanted, axis=1), np.array([-1]))
    return graph.op("Concat", graph.op("Compress", pairs, mask), np.array([hashing.BLANK]), axis=0)


def _words(graph: Graph, trigrams: Value, within_a_word: Value) -> Value:
    """Each word's hash, which is a sum over its trigrams: a difference of running sums."""
    root = _digits(graph, trigrams, hashing.BEFORE_SQUARING, hashing.WORD_HASHES)
    terms = _digits(graph, graph.op("Mul", root, root), hashing.AFTER_SQUARING, hashing.WORD_HASHES)
    terms = graph.op("Mul", terms, graph.cast(within_a_word, np.int64))
    # A term of nothing stands for the first blank and for the last, as for those between.
    zero, no = np.zeros(1, np.int64), np.zeros(1, np.bool_)
    sums = graph.op("CumSum", graph.op("Concat", zero, terms, zero, axis=0), np.array(0))
    is_blank = graph.op("Not", graph.op("Concat", no, within_a_word, no, axis=0))
    at_blanks = graph.op("Compress", sums, is_blank, axis=0)
    words = graph.op("Sub", _shifted(graph, at_blanks, 1, 2), _shifted(graph, at_blanks, 0, 2))
    # A text without words has two blanks and nothing between.
    words = graph.op("Compress", words, graph.cast(words, np.bool_), axis=0)
    return graph.op("Mod", words, hashing.WORD_HASHES)


def _weighted_runs(graph: Graph, x: Value, factors: Sequence[int]) -> Value:
    """For each run of as many values as there are factors, the sum of their products."""
    terms = (
        graph.op("Mul", _shifted(graph, x, at, len(factors)), factor)
        for at, factor in enumerate(factors)
    )
    return functools.reduce(functools.partial(graph.op, "Add"), terms)


def _shifted(graph: Graph, x: Value, at: int, size: int) -> Value:
    """Value number `at` of each run of `size` values."""
    end = at + 1 - size or np.iinfo(np.int64).max
    return graph.op("Slice", x, np.array([at]), np.array([end]))


def _digits(graph: Graph, x: Value, dropped: int, kept: int) -> Value:
    return graph.op("Mod", graph.op("Div", x, dropped), kept)


def _bucket(graph: Graph, kind: int, hashed: Value) -> Value:
    size = hashing.BUCKETS_A_KIND
    return graph.op("Add", _digits(graph, hashed, size, size), kind * size)
