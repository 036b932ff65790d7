"""Which classes a model finds, and which it takes for which."""

from typing import NamedTuple

import numpy as np

from milliner_models.engines.engine import decide
from milliner_models.spec.arrays import Array
from milliner_models.spec.schema import Classification, Multilabel
from milliner_training.core.examples import Examples
from milliner_training.core.held_out import weights_of
from milliner_training.pipeline.trained import Trained
from milliner_training.report.wording import label

_MOST_PAIRS = 10
# Names head the matrix's columns if each is as short as a number, or all fit side by side.
_SHORT_NAME, _SHORT_HEADING = 3, 24


class ClassScore(NamedTuple):
    name: str
    examples: int
    precision: float | None
    recall: float | None


class Pair(NamedTuple):
    actual: str
    predicted: str
    examples: int


class Confusion:
    """Counts of test examples, by actual class and then by predicted class."""

    def __init__(self, trained: Trained, names: list[str]) -> None:
        width, self.names = len(names), names
        predicted = decide(trained.test_predictions, trained.dataset.output).prediction
        cells = trained.test.y.astype(np.int64) * width + predicted
        self.counts = np.bincount(cells, minlength=width * width).reshape(width, width)
        self.is_numbered = max(map(len, names)) > max(_SHORT_NAME, _SHORT_HEADING // width)
        self.headings = [f"#{n}" for n in range(1, width + 1)] if self.is_numbered else names

    @property
    def widest_cell(self) -> int:
        """In characters."""
        return max(map(len, [*self.headings, f"{self.counts.max():,}"]))

    def commonest_pairs(self) -> list[Pair]:
        actual, predicted = np.nonzero(self.counts * ~np.eye(len(self.names), dtype=bool))
        counts = self.counts[actual, predicted]
        return [
            Pair(self.names[actual[at]], self.names[predicted[at]], int(counts[at]))
            for at in np.argsort(-counts, kind="stable")[:_MOST_PAIRS]
        ]


def class_scores(
    examples: Examples, scores: Array, output: Classification | Multilabel
) -> list[ClassScore]:
    """Precision and recall are weighted, as the scores are. `examples` is a plain count."""
    actual, names = examples.y, [label(name) for name in output.classes]
    flagged, weights = decide(scores, output).prediction, weights_of(examples)
    if examples.task == "multilabel":
        counts = actual.sum(axis=0)
        totals = [weights @ marks for marks in (actual, flagged, flagged & (actual > 0))]
    else:
        counts = np.bincount(actual, minlength=len(names))
        parts = (actual, weights), (flagged, weights), (actual, weights * (actual == flagged))
        totals = [np.bincount(classes, each, len(names)) for classes, each in parts]
    return [
        ClassScore(name, int(count), hits / said if said else None, hits / real if real else None)
        for name, count, real, said, hits in zip(names, counts, *totals, strict=True)
    ]
