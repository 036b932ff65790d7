"""A linear model of one column's n-grams."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from milliner_models.spec.arrays import Array
from milliner_models.steps.text import Ngrams
from milliner_models.system.cores import map_in_threads
from milliner_training.core.examples import Examples
from milliner_training.core.learner import Context
from milliner_training.core.splits import Split
from milliner_training.learners.text.dual_solver import PROBLEMS, solve
from milliner_training.learners.text.ngram_matrix import NgramMatrix
from milliner_training.nn.objective import Objective

# A support vector machine's score times this is about a logit.
_LOGITS_A_MARGIN = 4.0
_LEAST_ALPHA = 1e-3
_LARGEST_WEIGHT = 127
# Beside its weights.
_BYTES_A_BUCKET = 5


class NgramFit(NamedTuple):
    # For the rows that the split holds out.
    scores: Array
    # `[buckets, outputs]`, and only from a split that holds none out.
    weights: Array
    bias: Array
    is_cut_short: bool


class NgramModel:
    """Ridge regression, or a support vector machine for each class or label against the rest."""

    def __init__(self, examples: Examples, column: int, most_bytes: int) -> None:
        assert examples.texts is not None
        self._examples, self._column, self._objective = examples, column, Objective.of(examples)
        most = most_bytes // (self._objective.width + _BYTES_A_BUCKET)
        self._matrix = NgramMatrix.of(examples.texts[:, column], examples.subjects, most)

    def fit(self, alpha: float, splits: Sequence[Split], context: Context) -> list[NgramFit]:
        """A problem is one output on one split. They are solved `PROBLEMS` at a time."""
        examples, matrix, width = self._examples, self._matrix, self._objective.width
        is_hinge = examples.task != "regression"
        factor = _LOGITS_A_MARGIN if is_hinge else 1.0
        costs = np.full(len(examples), 0.5 / max(alpha, _LEAST_ALPHA))
        costs *= 1 if examples.weights is None else examples.weights
        problems = [(split, output) for split in range(len(splits)) for output in range(width)]
        batches = [problems[at : at + PROBLEMS] for at in range(0, len(problems), PROBLEMS)]
        scores = [np.empty((len(held), width), np.float32) for _, held in splits]
        weights = [np.empty((0 if len(held) else len(matrix.idf), width)) for _, held in splits]
        biases = np.empty((len(splits), width))

        def fit_batch(number: int) -> bool:
            batch, turns = batches[number], math.ceil((len(batches) - number) / context.threads)
            targets = np.full((len(examples), PROBLEMS), np.nan, np.float32)
            for lane, (split, output) in enumerate(batch):
                learn = splits[split][0]
                targets[learn, lane] = self._targets(output)[learn]
            solution = solve(matrix, targets, costs, is_hinge, context.with_fraction(1 / turns))
            held_scores = {
                split: solution.scores(matrix, splits[split][1]) for split in dict(batch)
            }
            for lane, (split, output) in enumerate(batch):
                scores[split][:, output] = factor * held_scores[split][:, lane]
                biases[split, output] = factor * solution.weights[-1, lane]
                if len(weights[split]):
                    weights[split][:, output] = factor * solution.weights[:-1, lane] / matrix.idf
            return solution.is_cut_short

        is_cut_short = any(map_in_threads(fit_batch, range(len(batches)), context.threads))
        return [NgramFit(*fit, is_cut_short) for fit in zip(scores, weights, biases, strict=True)]

    @property
    def stored_bytes(self) -> int:
        return len(self._matrix.idf) * (self._objective.width + _BYTES_A_BUCKET)

    def stored(self, weights: Array) -> Ngrams:
        """Rounding moves a score by about a thousandth of the largest weight."""
        units = np.abs(weights).max(axis=0) / _LARGEST_WEIGHT
        rounded = np.rint(weights / np.where(units > 0, units, 1)).astype(np.int8)
        return Ngrams(self._column, self._matrix.buckets, self._matrix.idf, rounded, units)

    def _targets(self, output: int) -> Array:
        y, objective = self._examples.y, self._objective
        if self._examples.task == "regression":
            return np.asarray((y - objective.centre) / objective.spread)
        if self._examples.task == "multilabel":
            return np.where(y[:, output], 1, -1)
        return np.where(y == output + self._examples.outputs - objective.width, 1, -1)
