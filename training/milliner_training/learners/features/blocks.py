"""Blocks of features, each with the step that makes it."""

import itertools
import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from milliner_models.errors import TooLarge
from milliner_models.spec.arrays import Array
from milliner_models.spec.step import Step
from milliner_models.steps.combine import Chain, Concat
from milliner_models.steps.features import (
    CALENDAR_PARTS,
    Calendar,
    Clip,
    Operation,
    Pairs,
    Polynomial,
    Select,
)
from milliner_training.core.examples import Examples
from milliner_training.core.metrics import predict_scores
from milliner_training.core.sampling import sample

MOST_TERMS = 5000
MOST_TERM_VALUES = 1 << 29

_RANGE_ROWS = 20_000


class Date(NamedTuple):
    column: int
    offset: float


class Pair(NamedTuple):
    operation: Operation
    left: int
    right: int


@dataclass(frozen=True)
class FeatureBlock:
    step: Step
    # For each feature, the columns that it is made of.
    sources: list[tuple[int, ...]]
    # For each feature, its number of categories. Empty if all are numbers.
    levels: tuple[int, ...] = ()
    # The values to train on, where the step's own would leak the training rows' targets.
    out_of_fold: Array | None = None


@dataclass(frozen=True)
class FeatureUnion:
    """Blocks side by side: the columns of the next table."""

    blocks: list[FeatureBlock]

    @property
    def step(self) -> Step:
        steps = [block.step for block in self.blocks]
        return Concat(steps) if len(steps) > 1 else steps[0]

    def transform_training(self, examples: Examples) -> Examples:
        values = (
            predict_scores(block.step, examples.X)
            if block.out_of_fold is None
            else block.out_of_fold
            for block in self.blocks
        )
        return self._as_examples(list(values), examples)

    def transform(self, examples: Examples) -> Examples:
        return self._as_examples([predict_scores(self.step, examples.X)], examples)

    def column_importances(self, importances: Array, columns: int) -> Array:
        """Divide each feature's importance among the columns that it is made of."""
        credited = np.zeros(columns)
        sources = (source for block in self.blocks for source in block.sources)
        for importance, source in zip(importances, sources, strict=True):
            np.add.at(credited, list(source), importance / len(source))
        return credited

    def _as_examples(self, values: list[Array], examples: Examples) -> Examples:
        levels = (block.levels or (0,) * len(block.sources) for block in self.blocks)
        X = np.concatenate(values, axis=1, dtype=np.float32)
        # A constrained column is only ever passed on: nothing is derived from it.
        signs = examples.column_signs
        sources = (source for block in self.blocks for source in block.sources)
        kept = (signs[source[0]] if len(source) == 1 else 0 for source in sources)
        return examples.with_columns(X, itertools.chain(*levels), kept)


def passthrough(examples: Examples, without: Iterable[int] = ()) -> list[FeatureBlock]:
    levels = examples.column_levels
    columns = sorted(set(range(len(levels))).difference(without))
    if not columns:
        return []
    sources: list[tuple[int, ...]] = [(column,) for column in columns]
    return [
        FeatureBlock(Select(_int32(columns)), sources, tuple(levels[column] for column in columns))
    ]


def calendar(dates: Sequence[Date], parts: Collection[str] = CALENDAR_PARTS) -> FeatureBlock:
    columns, offsets = zip(*dates, strict=True)
    step: Step = Calendar(_int32(columns), np.array(offsets, np.float64))
    features = list(itertools.product(CALENDAR_PARTS, columns))
    kept = [place for place, (part, _) in enumerate(features) if part in parts]
    return FeatureBlock(
        step if len(kept) == len(features) else Chain([step, Select(_int32(kept))]),
        [(features[place][1],) for place in kept],
        tuple(CALENDAR_PARTS[features[place][0]] for place in kept),
    )


def paired(pairs: Iterable[Pair]) -> list[FeatureBlock]:
    blocks = []
    for operation, alike in itertools.groupby(sorted(pairs), lambda pair: pair.operation):
        sources: list[tuple[int, ...]] = [(pair.left, pair.right) for pair in alike]
        left, right = zip(*sources, strict=True)
        blocks.append(FeatureBlock(Pairs(operation, _int32(left), _int32(right)), sources))
    return blocks


def clipped(examples: Examples) -> FeatureBlock:
    """Numbers may go a little beyond their usual range, and further where a trend may go on."""
    levels = examples.column_levels
    values = np.sort(sample(examples, _RANGE_ROWS).X, axis=0).astype(np.float64)
    known, columns = (~np.isnan(values)).sum(axis=0), np.arange(len(levels))
    low, high = values[known // 1000, columns], values[known - 1 - known // 1000, columns]
    # A column that is nearly always the same has no usual range.
    free = (np.array(levels) > 0) | ~(high > low)
    margin = (high - low) * (0.05 if examples.times is None else 0.5)
    widest = float(np.finfo(np.float32).max)
    step = Clip(np.where(free, -widest, low - margin), np.where(free, widest, high + margin))
    return FeatureBlock(step, [(column,) for column in range(len(levels))], levels)


def count_terms(numbers: int, degree: int) -> int:
    """How many products of two to `degree` factors these many columns have."""
    return math.comb(numbers + degree, degree) - numbers - 1


def polynomial(examples: Examples, degree: int) -> list[FeatureBlock]:
    columns = [column for column, levels in enumerate(examples.column_levels) if not levels]
    if not columns:
        return []
    count = count_terms(len(columns), degree)
    most = min(MOST_TERMS, MOST_TERM_VALUES // len(examples))
    if count > most:
        raise TooLarge(
            f"--degree {degree} makes {count:,} features of {len(columns)} number columns; "
            f"the limit for {len(examples):,} rows is {most:,}. Lower it, or --drop columns."
        )
    values = np.ma.masked_invalid(examples.X[:, columns].astype(np.float64))
    centres, spreads = values.mean(axis=0).filled(0), values.std(axis=0).filled(0)
    terms = [
        term
        for factors in range(2, degree + 1)
        for term in itertools.combinations_with_replacement(range(len(columns)), factors)
    ]
    step = Polynomial(
        _int32(columns),
        centres,
        1 / np.where(spreads > 0, spreads, 1),
        np.array([term + (len(columns),) * (degree - len(term)) for term in terms], np.int32),
    )
    return [FeatureBlock(step, [tuple(columns[place] for place in term) for term in terms])]


def _int32(columns: Sequence[int]) -> Array:
    return np.array(columns, np.int32)
