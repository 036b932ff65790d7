"""A table's model as a game in Shapley's sense, whose players are the columns that it reads."""

import numpy as np

from milliner_models.explanations.sources import inputs_read
from milliner_models.spec.arrays import Array
from milliner_models.spec.row_blocks import texts_of, values_of, with_texts
from milliner_models.spec.step import Step
from milliner_models.steps.combine import Average, Chain, Concat
from milliner_models.steps.features import Select
from milliner_models.steps.text import Text


class Game:
    """`predictor` maps a row's `values` to the model's scores.

    They are the row itself, but for texts. No background may hold a text, so each is replaced by
    its part of the `Text` step's scores.
    """

    def __init__(self, predictor: Step, width: int) -> None:
        first, *rest = predictor.in_order()
        self._text = first if isinstance(first, Text) else None
        # The text columns that are read, by their places in the block of texts.
        self.text_slots: list[int] = []
        self.predictor, columns = predictor, np.arange(width)
        if text := self._text:
            encoded = text.encoded.columns if text.encoded else ()
            self.text_slots = sorted({*encoded, *(ngrams.column for ngrams in text.ngrams)})
            self._read_texts, self._scores = text.compile(1), len(text.bias)
            # Scores that no text changes still need a place.
            places = np.array(text.places)[self.text_slots or [0]]
            columns = np.concatenate([text.columns, places.repeat(self._scores)])
            self.predictor = Chain([*_joining(len(text.columns), len(places), self._scores), *rest])
        # For each value, its column.
        self.value_columns = columns
        # For each player, its column.
        self.columns = np.unique(columns[inputs_read(self.predictor, len(columns))])
        # For each value, its player, or else the number after the last.
        players = np.full(width, len(self.columns), np.int16)
        players[self.columns] = np.arange(len(self.columns))
        self.players = players[columns]

    def values(self, rows: Array) -> Array:
        """float32 `[rows, values]`."""
        if self._text is None:
            return np.ascontiguousarray(rows, np.float32)
        whole, count = self._read_texts(rows), len(self.text_slots)
        if count < 2:
            return np.ascontiguousarray(whole, np.float32)
        # Each later text has what it adds by itself, and the first has all the rest.
        empty = self.text_scores(rows[:1], [])
        parts = [self.text_scores(rows, [slot]) - empty for slot in self.text_slots[1:]]
        others, scores = np.hsplit(whole, [len(self._text.columns)])
        scaled = [count * part for part in (scores - sum(parts), *parts)]
        return np.concatenate([others, *scaled], axis=1, dtype=np.float32)

    def text_scores(self, rows: Array, slots: list[int]) -> Array:
        """With every text empty but these."""
        texts = texts_of(rows)
        assert texts is not None and self._text
        kept = np.full(texts.shape, "", object)
        kept[:, slots] = texts[:, slots]
        return self._read_texts(with_texts(values_of(rows), kept))[:, len(self._text.columns) :]


def _joining(others: int, texts: int, scores: int) -> list[Step]:
    """From the values back to what the `Text` step gives: the mean of the texts' parts."""
    if texts < 2:
        return []
    places = np.arange(others + texts * scores, dtype=np.int32)
    mean = Average([Select(part) for part in np.split(places[others:], texts)], [1.0] * texts)
    return [Concat([Select(places[:others]), mean]) if others else mean]
