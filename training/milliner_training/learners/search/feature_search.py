"""Finding features worth making: those that explain what a quick boosted model gets wrong."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from milliner_models.jit import clock
from milliner_models.spec.arrays import Array
from milliner_models.steps.features import OPERATIONS
from milliner_training.core.examples import Examples
from milliner_training.core.learner import Context
from milliner_training.core.metrics import predict_scores
from milliner_training.core.sampling import sample
from milliner_training.core.splits import Split
from milliner_training.learners.ensembles.reference_model import boosting_for
from milliner_training.learners.features.base import BaseFeatures
from milliner_training.learners.features.blocks import (
    FeatureUnion,
    Pair,
    passthrough,
)
from milliner_training.learners.features.crosses import (
    MOST_CELLS,
    Axis,
    Cross,
    as_axes,
    count_cells,
    encoded,
)
from milliner_training.learners.features.featured import DerivedFeatures
from milliner_training.learners.preprocessing.target_encoding import PRIOR_ROWS
from milliner_training.learners.search.trials import warm_up

T = TypeVar("T")

_FEWEST_ROWS = 300
_MOST_ROWS = 200_000
_PAIR_ROWS = 20_000
_REFERENCE_SETTINGS = {"n_estimators": 60, "learning_rate": 0.2, "max_depth": 3, "reg_lambda": 10}
_OUTPUTS_SCREENED = 3

# A category with more levels than this is encoded, whatever the screening says.
_MANY_LEVELS = 32
_MOST_WHOLE_VALUES = 100_000
_GRIDS = (8, 40)
_COLUMNS_CROSSED = 16
_COLUMNS_PAIRED = 12
_LONGEST_CROSS = 4
_BEAM = 6
_SHORTLIST = 40
_MOST_CROSSES = 12
_MOST_PAIRS = 12
_PAIR_BINS = 16
# The z-scores that a feature needs: more than the best of some hundreds of useless ones reaches.
_LEAST_CROSS_Z = 5.0
_LEAST_PAIR_Z = 4.0


def search_features(
    examples: Examples, split: Split, base: BaseFeatures, seed: int, seconds: float
) -> DerivedFeatures:
    """Looks only at the rows that this fold learns from."""
    examples = sample(examples.take(split[0]), _MOST_ROWS)
    if len(examples) < _FEWEST_ROWS:
        return DerivedFeatures()
    warm_up(boosting_for(examples.task, **_REFERENCE_SETTINGS), "boosting", examples)
    started = clock.now()
    if not base.is_plain:
        examples = FeatureUnion(base.blocks(examples)).transform_training(examples)
    levels = examples.column_levels
    wide = tuple(column for column, count in enumerate(levels) if count > _MANY_LEVELS)
    singles = tuple((Axis(column, 0.0, 1.0, levels[column]),) for column in wide)

    union = FeatureUnion(
        passthrough(examples, wide) + ([encoded(examples, singles, seed)] if wide else [])
    )
    table = union.transform_training(examples)
    context = Context(seed, deadline=clock.now() + seconds / 3)
    reference = boosting_for(examples.task, **_REFERENCE_SETTINGS).fit(table, context)
    assert reference.importances is not None
    importances = union.column_importances(reference.importances, len(levels))
    ranked = np.argsort(-importances, kind="stable").tolist()
    errors = examples.y_as_outputs - predict_scores(reference.predictor, table.X)
    is_binary = examples.task == "classification" and examples.outputs == 2
    largest = np.argsort(-errors.var(axis=0))[: 1 if is_binary else _OUTPUTS_SCREENED]
    # A few huge errors would decide everything.
    errors = errors[:, largest].T.copy()
    errors = errors.clip(-4 * errors.std(), 4 * errors.std())

    some = slice(None, None, 1 + len(examples) // _PAIR_ROWS)
    numbers = [column for column in ranked if not levels[column]][:_COLUMNS_PAIRED]
    pairs = _pairs(examples.X[some], numbers, _Residuals(errors[:, some].copy()))
    axes = [axis for column in ranked[:_COLUMNS_CROSSED] for axis in _axes(examples, column)]
    crosses = _crosses(examples, axes, _Residuals(errors), started + seconds)
    return DerivedFeatures(
        pairs, singles + tuple(cross for cross in crosses if cross not in singles), wide
    )


@dataclass
class _Residuals:
    """`[outputs, rows]`: what is still unexplained."""

    errors: Array

    def __post_init__(self) -> None:
        self.errors -= self.errors.mean(axis=1, keepdims=True)
        self.squares = (self.errors**2).sum(axis=0)

    def z_score(self, cells: Array) -> float:
        """How well the other rows of a cell predict a row's error, in standard errors.

        Without any effect the products of two rows' errors sum to zero, give or take this much.
        """
        counts = np.bincount(cells)
        shared = np.flatnonzero(counts > 1)
        counts, squares = counts[shared], np.bincount(cells, self.squares)[shared]
        products = sum(np.bincount(cells, row)[shared] ** 2 for row in self.errors) - squares
        weights = 1 / (counts + PRIOR_ROWS)
        variance = 2 * ((squares * weights) ** 2 * (1 - 1 / counts)).sum() / len(self.errors)
        # With few cells such a sum has a long tail, which the second term allows for.
        floor = self.squares.mean() ** 2 * _PAIR_BINS / len(self.errors)
        return float(products @ weights / np.sqrt(variance + floor + 1e-300))

    def pick(self, shortlist: dict[T, Array], most: int, least_z: float) -> Iterator[T]:
        """The best, then the best at explaining what that leaves, and so on."""
        upper_bounds = {name: self.z_score(cells) for name, cells in shortlist.items()}
        while upper_bounds and most:
            name = max(upper_bounds, key=upper_bounds.__getitem__)
            if upper_bounds.pop(name) < least_z:
                return
            cells = shortlist[name]
            z_score = self.z_score(cells)
            if z_score < max([least_z, *upper_bounds.values()]):
                upper_bounds[name] = z_score
                continue
            yield name
            most -= 1
            shrunk = np.bincount(cells) + 4 * PRIOR_ROWS
            self.errors -= [(np.bincount(cells, row) / shrunk)[cells] / 2 for row in self.errors]
            self.__post_init__()


def _pairs(X: Array, numbers: list[int], residuals: _Residuals) -> tuple[Pair, ...]:
    columns = {column: X[:, column].astype(np.float64) for column in numbers}
    found = {}
    for left, right in itertools.combinations(numbers, 2):
        for operation, (operate, _) in OPERATIONS.items():
            with np.errstate(all="ignore"):
                values = operate(columns[left], columns[right])
            some = np.sort(values[:: 1 + len(values) // 1000])
            edges = some[np.arange(1, _PAIR_BINS) * len(some) // _PAIR_BINS]
            found[Pair(operation, left, right)] = np.searchsorted(edges, values).astype(np.uint8)
    return tuple(residuals.pick(found, _MOST_PAIRS, _LEAST_PAIR_Z))


def _axes(examples: Examples, column: int) -> list[Axis]:
    """A cell for each category or whole number, and a coarse and a fine grid for a measure."""
    if count := examples.column_levels[column]:
        return [Axis(column, 0.0, 1.0, count)]
    values = examples.X[:, column].astype(np.float64)
    values = values[~np.isnan(values)]
    if not len(values) or (span := np.ptp(values)) == 0:
        return []
    axes = []
    if span < _MOST_WHOLE_VALUES and (values == values.round()).all():
        axes.append(Axis(column, float(values.min()), 1.0, int(span) + 1))
    low, high = np.quantile(values, [0.01, 0.99]).tolist()
    if high > low and not (axes and span < _GRIDS[-1]):
        axes += [Axis(column, low, size / (high - low), size) for size in _GRIDS]
    return axes


def _crosses(
    examples: Examples, axes: list[Axis], residuals: _Residuals, deadline: float
) -> list[Cross]:
    """A beam search, from single columns to crosses of four."""
    if not axes:
        return []
    cells_on = dict(zip(axes, as_axes(axes).cells(examples.X).T.astype(np.intp, "C"), strict=True))
    most_cells = min(MOST_CELLS, 20 * len(examples))
    z_scores: dict[Cross, float] = {}

    def cells_of(cross: Cross) -> Array:
        cells: Array = cells_on[cross[0]]
        for axis in cross[1:]:
            cells = cells * (axis.size + 1) + cells_on[axis]
        return cells

    def best_of(crosses: Iterable[Cross], count: int) -> list[Cross]:
        return sorted(crosses, key=lambda cross: -z_scores[cross])[:count]

    beam: list[Cross] = [()]
    for length in range(1, _LONGEST_CROSS + 1):
        for shorter, axis in itertools.product(beam, axes):
            cross = tuple(sorted((*shorter, axis)))
            is_new = cross not in z_scores and len({axis.column for axis in cross}) == length
            if is_new and count_cells(cross) <= most_cells and clock.now() < deadline:
                z_scores[cross] = residuals.z_score(cells_of(cross))
        latest = [cross for cross in z_scores if len(cross) == length]
        significant = [cross for cross in latest if z_scores[cross] > _LEAST_CROSS_Z]
        beam = latest if length == 1 else best_of(significant, _BEAM)

    # Trees find the effects of a few cells by themselves.
    fine = (cross for cross in z_scores if count_cells(cross) > 2 * _MANY_LEVELS)
    shortlist = {cross: cells_of(cross) for cross in best_of(fine, _SHORTLIST)}
    most = _MOST_CROSSES // len(residuals.errors)
    return list(residuals.pick(shortlist, most, _LEAST_CROSS_Z))
