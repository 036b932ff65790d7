"""A predictor -> a function that gives its outputs at the points of paths.

Any step can be run on each point as a row. Trees have a quicker way to the same numbers.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from milliner_models.explanations.paths import Points, fill_rows
from milliner_models.explanations.sources import leading_sources
from milliner_models.explanations.tree_paths import compile_tree_paths
from milliner_models.spec.arrays import Array
from milliner_models.spec.step import Step, compile_in_order
from milliner_models.steps.combine import Average, Concat
from milliner_models.steps.trees import Trees

# From the row and some points to `[points, outputs]`.
PathFunction: TypeAlias = Callable[[Array, Points], Array]

# Rows are made and run about this many values at a time, which stay in the processor's cache.
_VALUES_AT_ONCE = 1 << 16


class Starts(NamedTuple):
    """Where the paths start, and when each takes each of the row's values: `[paths, values]`."""

    rows: Array
    taken_at: Array
    players: int


def compile_paths(step: Step, starts: Starts) -> PathFunction:
    steps = step.in_order()
    known, rest = leading_sources(steps)
    if not rest or not _has_trees(rest[0]):
        return _row_by_row(step, starts)
    if known is None:
        return _then(_compile_first(rest[0], starts), rest[1:])
    # Each feature changes when its one column does, so the paths can run among the features.
    prepare = compile_in_order(steps[: len(steps) - len(rest)], 1)
    inner = Starts(prepare(starts.rows), starts.taken_at.take(known, axis=1), starts.players)
    evaluate = _then(_compile_first(rest[0], inner), rest[1:])
    return lambda row, points: evaluate(prepare(row[None])[0], points)


def _has_trees(step: Step) -> bool:
    """Whether `_compile_first` can take it."""
    if isinstance(step, Trees):
        return bool(step.threshold.dtype == np.float32 and step.base.dtype == np.float64)
    return isinstance(step, Average | Concat) and any(isinstance(s, Trees) for s in step.walk())


def _compile_first(step: Step, starts: Starts) -> PathFunction:
    if isinstance(step, Trees):
        return compile_tree_paths(step, *starts)
    members = [compile_paths(member, starts) for member in step.parts()]
    if not isinstance(step, Average):
        return lambda row, points: np.hstack([run(row, points) for run in members], dtype=float)
    shares = np.divide(step.weights, sum(step.weights))
    return lambda row, points: np.einsum("m,m...", shares, [run(row, points) for run in members])


def _then(evaluate: PathFunction, later: Sequence[Step]) -> PathFunction:
    if not later:
        return evaluate
    finish = compile_in_order(later, 1)
    return lambda row, points: finish(evaluate(row, points))


def _row_by_row(step: Step, starts: Starts) -> PathFunction:
    run, rows = step.compile(1), np.ascontiguousarray(starts.rows)
    at_once = max(_VALUES_AT_ONCE // (rows.shape[1] * max(starts.players, 1)), 1)

    def evaluate(row: Array, points: Points) -> Array:
        parts = []
        for path in range(0, len(points.last_players), at_once):
            bounds = points.starts[path : path + at_once + 1]
            times, bounds = points.times[bounds[0] : bounds[-1]], bounds - bounds[0]
            filled = np.empty((len(times), len(row)), rows.dtype)
            fill_rows(row, rows, starts.taken_at, points.first + path, bounds, times, filled)
            parts.append(run(filled))
        return np.concatenate(parts)

    return evaluate
