"""The text model: a weighted sum of terms, each of which is a model of one column of texts."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from milliner_models.spec.arrays import Array
from milliner_models.spec.step import Step
from milliner_models.steps.combine import Average, Chain
from milliner_models.steps.dense import Scale
from milliner_models.steps.features import Select
from milliner_models.steps.text import Encoded, Text
from milliner_models.system.cores import map_in_threads
from milliner_training.core.examples import Examples
from milliner_training.core.fingerprints import text_fingerprints
from milliner_training.core.learner import Context
from milliner_training.core.model_size import STORED_BYTES_A_BYTE
from milliner_training.core.splits import Split
from milliner_training.learners.networks.mlp import MLP
from milliner_training.learners.text.caching_encoder import CachingEncoder
from milliner_training.learners.text.ngram_model import NgramModel
from milliner_training.learners.text.vector_model import Head, VectorModel

_SAMPLING_STEPS = 1 << 16
# N-grams take no more than this many bytes a column, or in all this part of the model's size.
_MOST_NGRAM_BYTES, _NGRAM_FRACTION = 8e6, 0.5


class Term(NamedTuple):
    """A head on the encoder's vectors, or else a linear model of n-grams with this λ."""

    # In the block of texts.
    column: int
    model: Head | float

    @property
    def is_encoded(self) -> bool:
        return not isinstance(self.model, float)

    @property
    def title(self) -> str:
        return f"{type(self.model).__name__.lower()} of vectors" if self.is_encoded else "n-grams"

    @property
    def description(self) -> str:
        if isinstance(self.model, MLP):
            return f"hidden_layer_sizes={self.model.hidden_layer_sizes}"
        return f"alpha={self.model if isinstance(self.model, float) else self.model.alpha:g}"


class TextRecipe(NamedTuple):
    """What validation chose. The logits are `bias`, plus each term's scores times its weight."""

    terms: tuple[Term, ...]
    weights: tuple[float, ...]
    bias: Array
    # What each term gains by itself, in nats.
    gains: tuple[float, ...]
    # The λ that the user set for n-grams.
    alpha: float | None
    # The fraction of the rows from which heads learn.
    embedded: float
    # The most text to learn from. It is kept, since a refit must not make do with less.
    characters: float = math.inf

    @property
    def encoded_columns(self) -> list[int]:
        return sorted({term.column for term in self.terms if term.is_encoded})

    def without_encoder(self) -> "TextRecipe":
        """Heads come after n-grams."""
        kept = slice(sum(not term.is_encoded for term in self.terms))
        terms, weights, gains = self.terms[kept], self.weights[kept], self.gains[kept]
        return self._replace(terms=terms, weights=weights, gains=gains)


class TermFitter:
    """Fits terms to these examples. It reads each column once, and fits each fold once."""

    def __init__(
        self,
        examples: Examples,
        encoder: CachingEncoder | None,
        class_names: Sequence[str],
        most_megabytes: float,
    ) -> None:
        assert examples.texts is not None
        self.examples, self.texts, self.encoder = examples, examples.texts, encoder
        self._class_names = np.array(class_names, object)[:, None]
        allowed = _NGRAM_FRACTION * most_megabytes * 1e6 / STORED_BYTES_A_BYTE
        self._most_bytes = int(min(allowed / self.texts.shape[1], _MOST_NGRAM_BYTES))
        self._ngrams: dict[int, NgramModel] = {}
        self._vectors: dict[int, VectorModel] = {}
        self._scores: dict[tuple[Term, int], tuple[Split, Array]] = {}

    def ngrams(self, column: int) -> NgramModel:
        if column not in self._ngrams:
            self._ngrams[column] = NgramModel(self.examples, column, self._most_bytes)
        return self._ngrams[column]

    @property
    def ngram_megabytes(self) -> float:
        return sum(each.stored_bytes for each in self._ngrams.values()) * STORED_BYTES_A_BYTE / 1e6

    def rows_to_embed(self, fraction: float) -> Array:
        """A sample goes by the texts' hashes, so that a later fit finds their vectors cached."""
        if fraction >= 1:
            return np.arange(len(self.texts))
        return np.flatnonzero(self._hashes < fraction * _SAMPLING_STEPS)

    def embed(self, columns: list[int], fraction: float, context: Context) -> bool:
        """Whether there was time. If not, the vectors stay as they were."""
        if not columns:
            return True
        assert self.encoder is not None
        rows = self.rows_to_embed(fraction)
        vectors = self.encoder.embed(self.texts[np.ix_(rows, np.array(columns))], context)
        if vectors is None or not len(rows):
            return False
        names = self.encoder.compile(context.threads)(self._class_names)
        for column, own in zip(columns, np.hsplit(vectors, len(columns)), strict=True):
            self._vectors[column] = VectorModel(self.examples, rows, own, names)
        return True

    @cached_property
    def _hashes(self) -> Array:
        """Rows without text all have one hash, and are in every sample: a head must know them."""
        hashes = text_fingerprints(self.texts).sum(axis=1) % _SAMPLING_STEPS
        return np.where((self.texts == "").all(axis=1), 0, hashes)

    def held_scores(self, term: Term, splits: Sequence[Split], context: Context) -> Array:
        """For the rows that the splits hold out, in their order."""
        new = [split for split in splits if (term, id(split)) not in self._scores]
        for split, scores in zip(new, self._fit_folds(term, new, context), strict=True):
            self._scores[term, id(split)] = split, scores  # which keeps its id from being reused
        return np.concatenate([self._scores[term, id(split)][1] for split in splits])

    def out_of_fold(self, recipe: TextRecipe, splits: Sequence[Split], context: Context) -> Array:
        """Every row's logits, given splits that hold each row out once."""
        logits = np.tile(recipe.bias.astype(np.float32), (len(self.texts), 1))
        rows = np.concatenate([held for _, held in splits])
        for done, (term, weight) in enumerate(zip(recipe.terms, recipe.weights, strict=True)):
            own = context.with_fraction(1 / (len(recipe.terms) - done))
            logits[rows] += weight * self.held_scores(term, splits, own)
        return logits

    def fit(
        self, recipe: TextRecipe, places: tuple[int, ...], context: Context
    ) -> tuple[Text, bool]:
        """The step that all the rows give, and whether the deadline cut a term short."""
        rows, bias, is_cut_short = np.arange(len(self.texts)), recipe.bias, False
        ngrams, heads, encoded = [], [], recipe.encoded_columns
        for done, (term, weight) in enumerate(zip(recipe.terms, recipe.weights, strict=True)):
            own = context.with_fraction(1 / (len(recipe.terms) - done))
            if isinstance(term.model, float):
                model = self.ngrams(term.column)
                (fit,) = model.fit(term.model, [(rows, rows[:0])], own)
                ngrams += [model.stored(weight * fit.weights)] if model.stored_bytes else []
                bias, is_cut_short = bias + weight * fit.bias, is_cut_short or fit.is_cut_short
            else:
                fitted = self._vectors[term.column].fit(term.model, rows, own)
                head = self._vectors[term.column].stored(fitted)
                heads.append((Chain([self._vector_at(encoded.index(term.column)), head]), weight))
                is_cut_short = is_cut_short or fitted.is_cut_short
        others = np.delete(np.arange(self.examples.values.shape[1]), places)
        vectors = None
        if heads and self.encoder:
            vectors = Encoded(tuple(encoded), self.encoder, _weighted_sum(heads))
        return Text(places, others, bias, tuple(ngrams), vectors), is_cut_short

    def _fit_folds(self, term: Term, splits: list[Split], context: Context) -> list[Array]:
        head = term.model
        if isinstance(head, float):
            return [fit.scores for fit in self.ngrams(term.column).fit(head, splits, context)]
        model, threads = self._vectors[term.column], max(context.threads // (len(splits) or 1), 1)

        def fit(number: int) -> Array:
            turns = -(-(len(splits) - number) // context.threads)
            own = replace(context.with_fraction(1 / turns), threads=threads)
            return model.scores(model.fit(head, splits[number][0], own), splits[number][1])

        return map_in_threads(fit, range(len(splits)), context.threads)

    def _vector_at(self, place: int) -> Step:
        assert self.encoder is not None
        return Select(np.arange(self.encoder.width, dtype=np.int32) + place * self.encoder.width)


def _weighted_sum(weighted: Sequence[tuple[Step, float]]) -> Step:
    steps, weights = zip(*weighted, strict=True)
    total = Scale(np.array([sum(weights)]), np.zeros(1))
    return Chain([Average(list(steps), list(weights)), total])
