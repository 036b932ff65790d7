"""The text step in both engines, against a plain twin that follows docs/steps.md."""

import unicodedata

import numpy as np
import pytest
from msgspec import structs

from milliner_models.columns.text.column import TextColumn
from milliner_models.engines.engine import native_engine, onnx_engine
from milliner_models.engines.onnx.export import to_onnx
from milliner_models.errors import DamagedModel
from milliner_models.spec import ngram_hashing as hashing
from milliner_models.spec.description import Description
from milliner_models.spec.row_blocks import with_texts
from milliner_models.spec.schema import Column, Features, TableInput
from milliner_models.steps.features import Select
from milliner_models.steps.registry import read_description
from milliner_models.steps.text import Ngrams, Text

TEXTS = [
    "",
    "a",
    "'",
    "ab",
    "I can't find my card, my card!",
    "  Tabs\tand\nlines  ",
    "这家店的菜很好吃，服务也好。",
    "ΟΔΟΣ İstanbul Straße",
    "नमस्ते दुनिया। مرحبا، بالعالم",
    "👍🏽👍 ❤️ 👨‍👩‍👧 ok",
    "ｆｕｌｌ ﬁ ﷺ ㈱",
    "สวัสดีครับ 안녕하세요 ひらがな",
    "?" * 5000,
    "ﷺ" * 1000,
    "\U0010ffff\x01x",
]
TABLE = TableInput((Column("title", "text"), Column("stars", "number"), Column("body", "text")))
WIDTH = 3


def plain_words(text):
    words, before = [], hashing.SPACE
    for point in map(ord, unicodedata.normalize("NFKC", text).lower()):
        kind = hashing.RANGE_CLASSES[np.count_nonzero(point >= hashing.RANGE_STARTS) - 1]
        if kind == before == hashing.LETTER:
            words[-1].append(point)
        elif kind != hashing.SPACE:
            words.append([point])
        before = kind
    return words


def plain_buckets(text):
    def runs(values, factors):
        windows = zip(*(values[at:] for at in range(len(factors))), strict=False)
        return [sum(map(int.__mul__, window, factors)) for window in windows]

    characters, words = [], []
    for word in plain_words(text):
        by_size = {n: runs([32, *word, 32], hashing.CHARACTER_FACTORS[:n]) for n in (2, 3, 4)}
        characters += [each for hashes in by_size.values() for each in hashes]
        words.append(sum(((each >> 9) % 2**31) ** 2 >> 16 for each in by_size[3]) % 2**31)
    near = [a + b for apart in (1, 2, 3, 4) for a, b in zip(words, words[apart:], strict=False)]
    kinds = (
        characters,
        [word * hashing.WORD_FACTOR for word in words],
        runs(words, hashing.BIGRAM_FACTORS),
        [both * hashing.PAIR_FACTOR for both in near],
    )
    return {kind << 20 | (each >> 20) % 2**20 for kind, found in enumerate(kinds) for each in found}


def plain_scores(ngrams, text):
    held = np.isin(ngrams.buckets, list(plain_buckets(text)))
    idf = ngrams.idf[held].astype(float)
    return idf @ ngrams.weights[held] / np.sqrt(max(idf @ idf, 1)) * ngrams.units


def random_texts(random, count):
    edges = [*hashing.RANGE_STARTS[1:], *(hashing.RANGE_STARTS[1:] - 1)]
    alphabet = [*"aabbc   .", *map(chr, edges)]
    return ["".join(random.choice(alphabet, random.integers(30))) for _ in range(count)]


def ngrams_of(column, texts, random):
    every = sorted({0, hashing.BUCKETS - 1}.union(*map(plain_buckets, texts)))
    buckets = np.array(every, np.int32)[random.random(len(every)) < 0.8]
    idf = random.integers(1, 256, len(buckets), np.uint8)
    weights = random.integers(-128, 128, (len(buckets), WIDTH), np.int8)
    return Ngrams(column, buckets, idf, weights, random.random(WIDTH) / 100)


def rows_of(texts):
    texts = np.array(texts, object)
    lengths, stars = TextColumn.lengths(texts), np.arange(len(texts))
    return with_texts(np.column_stack([lengths[:, 0], stars, lengths[:, 1]]).astype("f"), texts)


def described(*ngrams):
    step = Text((0, 2), np.array([1]), np.arange(WIDTH, dtype=float), ngrams)
    return Description(input=TABLE, output=Features(1 + WIDTH), predictor=step)


def engines_of(description):
    onnx = onnx_engine(to_onnx(description), description.input, description.output)
    return native_engine(read_description(description.to_json())), onnx


def test_both_engines_give_the_bits_of_the_plain_twin_in_any_batch():
    random = np.random.default_rng(0)
    titles = [*TEXTS, *random_texts(random, 600)]
    texts = list(zip(titles, titles[::-1], strict=True))
    first, second = (ngrams_of(column, titles, random) for column in (0, 1))
    expected = [
        [row, *(np.arange(WIDTH) + plain_scores(first, title) + plain_scores(second, body))]
        for row, (title, body) in enumerate(texts)
    ]
    rows, expected = rows_of(texts), np.float32(expected)
    for engine in engines_of(described(first, second)):
        np.testing.assert_array_equal(engine(rows).prediction, expected)
        for row in range(len(TEXTS)):
            np.testing.assert_array_equal(engine(rows[[row]]).prediction, expected[[row]])


def test_a_step_that_reads_no_text_gives_its_bias():
    for engine in engines_of(described()):
        assert engine(rows_of([("", ""), ("a", "b")])).prediction.tolist() == [
            [0, 0, 1, 2],
            [1, 0, 1, 2],
        ]


@pytest.mark.parametrize(
    ("one", "other"),
    [("I can't", "i  CAN’T"), ("café", "cafe\u0301"), ("❤️", "❤"), ("ＡＢＣ，", "abc ,")],
)
def test_spellings_of_one_text_have_the_same_ngrams(one, other):
    assert plain_buckets(one) == plain_buckets(other)


@pytest.mark.parametrize(
    ("one", "other"),
    [("👍", "👎"), ("好", "坏"), ("कम", "काम"), ("not good", "good not"), ("form", "from")],
)
def test_other_texts_have_other_ngrams(one, other):
    assert plain_buckets(one) != plain_buckets(other)


@pytest.mark.parametrize(
    "damage",
    [
        lambda ngrams: {"column": 2},
        lambda ngrams: {"buckets": ngrams.buckets[::-1]},
        lambda ngrams: {"buckets": ngrams.buckets + hashing.BUCKETS},
        lambda ngrams: {"buckets": ngrams.buckets - hashing.BUCKETS},
        lambda ngrams: {"idf": ngrams.idf[1:]},
        lambda ngrams: {"weights": ngrams.weights[:, 1:]},
        lambda ngrams: {"weights": ngrams.weights.astype(np.float32)},
        lambda ngrams: {"units": ngrams.units * np.nan},
    ],
)
def test_damaged_ngrams_are_refused(damage):
    ngrams = ngrams_of(0, ["some words"], np.random.default_rng(0))
    with pytest.raises(DamagedModel):
        described(structs.replace(ngrams, **damage(ngrams)))


def test_a_table_with_text_must_start_with_the_text_step():
    with pytest.raises(DamagedModel, match="must read the text columns"):
        Description(input=TABLE, output=Features(1), predictor=Select(np.array([1])))
