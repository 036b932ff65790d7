"""A version's explanations, in the caller's own columns."""

import json
from collections.abc import Sequence

import numpy as np

from milliner_models.errors import InvalidInput, listed
from milliner_models.explanations.background import read_background
from milliner_models.explanations.game import Game
from milliner_models.explanations.shapley import ShapleyEstimator
from milliner_models.explanations.words import (
    FOR_ENCODER,
    FOR_NGRAMS,
    MOST_WORDS,
    word_contributions,
)
from milliner_models.spec.arrays import Array
from milliner_models.spec.batch import Outputs
from milliner_models.spec.description import Description
from milliner_models.spec.predictions import Explanation
from milliner_models.spec.schema import Classification, Label, Output, TableInput
from milliner_models.system.cores import map_in_threads
from milliner_models.system.memory import reserve, reserved
from milliner_models.system.slices import checkpoint

# For an entry of a dict with its float, and for the dicts themselves.
_ENTRY_BYTES, _ROW_BYTES = 80, 600
_ROWS_A_TASK = 8


class Explainer:
    """It always runs the native engine, so that every door gives the same numbers."""

    def __init__(self, description: Description, background: bytes) -> None:
        table, self._output = description.input, description.output
        assert isinstance(table, TableInput)
        self._names, self._text_places = [c.name for c in table.columns], table.text_places
        self._game = game = Game(description.predictor, len(table.columns))
        shape = self._output.width, len(game.players), len(game.columns)
        self._estimator = ShapleyEstimator(game, read_background(background, *shape))
        has_encoder = any(step.embeds_text for step in description.predictor.walk())
        self._effort = FOR_ENCODER if has_encoder else FOR_NGRAMS

    def explain(
        self, rows: Array, answered: Outputs, of: Label | None = None, threads: int = 1
    ) -> Array:
        """An `Explanation` for each row. `answered` says which class, unless `of` does."""
        outputs = _explained_outputs(self._output, answered, of).tolist()
        entries = len(self._names) + MOST_WORDS * len(self._text_places)
        size = len(rows) * (_ROW_BYTES + entries * _ENTRY_BYTES)
        reserve(size, f"the explanations of {len(rows):,} rows")
        explanations = np.empty(len(rows), object)

        def fill(start: int) -> None:
            checkpoint(len(rows))
            some = rows[start : start + _ROWS_A_TASK]
            values = self._game.values(some)
            for at, answers in enumerate(self._estimator.answers(values).tolist()):
                output = outputs[start + at]
                explanation = self._of_columns(values[at], output, answers[output])
                if self._text_places:
                    explanation["words"] = self._of_words(some[at : at + 1], output)
                explanations[start + at] = explanation

        with reserved(threads * self._estimator.work_bytes, "the work of explaining"):
            map_in_threads(fill, range(0, len(rows), _ROWS_A_TASK), threads)
        return explanations

    def _of_columns(self, values: Array, output: int, answer: float) -> Explanation:
        contributions = np.zeros(len(self._names))
        base, contributions[self._game.columns] = self._estimator.estimate(values, output, answer)
        classes = getattr(self._output, "classes", None)
        return {
            "of": classes[output] if classes else None,
            "base": base,
            "contributions": dict(zip(self._names, contributions.tolist(), strict=True)),
        }

    def _of_words(self, row: Array, output: int) -> dict[str, dict[str, float]]:
        return {
            self._names[place]: self._of_text(row, slot, output)
            for slot, place in enumerate(self._text_places)
        }

    def _of_text(self, row: Array, slot: int, output: int) -> dict[str, float]:
        if slot not in self._game.text_slots:
            return {}

        def with_each(texts: Sequence[str]) -> Array:
            rows = row.repeat(len(texts))
            rows["texts"][:, slot] = texts
            return rows

        def answers(texts: Sequence[str]) -> Array:
            return self._estimator.answers(self._game.values(with_each(texts)))[:, output]

        def scores(texts: Sequence[str]) -> Array:
            return self._game.text_scores(with_each(texts), [slot])

        return word_contributions(row["texts"][0, slot], answers, scores, self._effort)


def _explained_outputs(output: Output, answered: Outputs, of: Label | None) -> Array:
    """By default the predicted class, or the likeliest label."""
    count = len(answered.prediction)
    if of is not None:
        return np.full(count, _class_number(output, of))
    if answered.probabilities is None:
        return np.zeros(count, int)
    if isinstance(output, Classification):
        return answered.prediction
    likeliest: Array = answered.probabilities.argmax(axis=1)
    return likeliest


def _class_number(output: Output, of: Label) -> int:
    """A URL and a command line have only text, so a class is also known by its JSON."""
    classes: Sequence[Label] = getattr(output, "classes", ())
    texts = [label if isinstance(label, str) else json.dumps(label) for label in classes]
    for known in (classes, texts):
        if of in known:
            return known.index(of)
    choices = f"The classes are {listed(texts, 10)}." if classes else "A regression has none."
    raise InvalidInput(f"There is no class {str(of)[:100]!r} to explain. {choices}", field="of")
