"""Whether a column has been emptied, recoded or put in another unit.

Apps go on sending what they sent to live, so the model would misread them, though it scores well
on its own data. The loss on live's sample shows that only for a column that matters much.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from msgspec import structs

from milliner_models.columns.matching import Vocabulary
from milliner_models.columns.table import shown
from milliner_models.errors import listed
from milliner_models.spec.schema import Column, Regression, TableInput
from milliner_training.pipeline.records.distributions import (
    QUANTILES,
    Distribution,
    column_distributions,
)
from milliner_training.pipeline.retrain_check.comparison import Comparison
from milliner_training.pipeline.retrain_check.older_versions import likely_columns
from milliner_training.pipeline.retrain_check.statistics import critical_z, falls_measurably
from milliner_training.pipeline.retrain_check.unscreened import unscreened_input

# Each pair has the limit for rows like live's, and that for rows which may well differ from them.
_UNIT_FACTORS = (1.4, 4.0)
_FILLED_FRACTIONS = (0.5, 0.1)
_VARIED_FRACTIONS = (0.1, 0.5)
# A column whose other values fall to this fraction of what they were has one value.
_ONE_VALUE = 0.02
_COMMON_CATEGORY_ROWS = 10
_FEWEST_VALUES = 3
_FEW_ZEROS = 0.1
# With a few large groups, such as shops, no change at all could be told from chance.
_MOST_REPEATS = 10


class _View(NamedTuple):
    """A column in some of the new rows."""

    column: Distribution
    # Whether those rows may well differ from live's, as another season's do.
    may_differ: bool
    where: str = ""


def changed_columns(comparison: Comparison) -> str | None:
    changes = list(_changes(comparison))
    return listed(changes, 3, "; ") if changes else None


def _changes(comparison: Comparison) -> Iterator[str]:
    dataset, live, data = comparison.trained.dataset, comparison.live_input, comparison.data
    table = dataset.input
    if not (isinstance(table, TableInput) and isinstance(live, TableInput) and data):
        return
    if isinstance(dataset.output, Regression):
        yield from _target_in_another_unit(comparison, dataset.output)

    before, now = comparison.live_distributions, comparison.candidate.distributions
    kept = None
    if comparison.keeps_live_rows:
        kept = column_distributions(data.examples.X[data.is_seen], table)
    # A value that has been taken out for being rare is still in the data.
    whole = unscreened_input(dataset)
    olds = before.columns if before else likely_columns(comparison.live, whole, kept or now.columns)
    # Each column has two tests, on which a subject's rows bear hardly more than one row would.
    repeats = min(now.target.rows / now.subjects, _MOST_REPEATS)
    z = critical_z(2 * len(olds)) * math.sqrt(repeats)
    clocks = dataset.time.names if dataset.time else ()

    for place, views in enumerate(_views(comparison, olds, kept)):
        old, column = olds[place], table.columns[place]
        found = [_emptied(old, view, z) for view in views]
        if column.type != "date" and column.name not in clocks:
            if not comparison.is_another_period:  # which has its own months, and its own products
                found.append(_recoded(live.columns[place], whole.columns[place], old))
            # Added rows may rightly share a value, such as the name of a new branch.
            found += (_one_value(old, view, z) for view in views if not view.where)
            if column.type == "number":
                found += (_rescaled(old, view, z) for view in views)
        if place not in dataset.hidden and (change := next(filter(None, found), None)):
            yield f"the column {shown(column.name)} {change}"


def _views(
    comparison: Comparison, olds: list[Distribution], kept: list[Distribution] | None
) -> Iterator[list[_View]]:
    """Of each column: in all the rows, in those of live's period, and in those that were added."""
    has_moved, added = comparison.is_another_period, comparison.added_columns
    in_period = _in_live_period(comparison) if has_moved else None
    for place, new in enumerate(comparison.candidate.distributions.columns):
        # Values that are here as live learned them are in live's unit, whatever was added to them.
        is_kept = kept and _nonzero_fraction(kept[place]) > _nonzero_fraction(olds[place]) / 2
        views = [_View(new, has_moved or bool(is_kept))]
        if in_period:
            views.append(_View(in_period[place], bool(is_kept)))
        if added:
            views.append(_View(added[place], True, " among the added rows"))
        yield views


def _target_in_another_unit(comparison: Comparison, output: Regression) -> Iterator[str]:
    """The losses show that too, but not where live's sample is from another period."""
    before, new = comparison.live_distributions, comparison.candidate.distributions.target
    if before:
        old = before.target
    else:
        assert isinstance(comparison.live_output, Regression)
        factor = comparison.live_output.spread / output.spread if comparison.live.rows else 1
        old = structs.replace(new, quantiles=[factor * value for value in new.quantiles])
    if change := _rescaled(old, _View(new, may_differ=True), critical_z()):
        yield f"the target {shown(output.target)} {change}"


def _in_live_period(comparison: Comparison) -> list[Distribution] | None:
    """The columns of the rows from live's own period, if the new data covers it."""
    dataset, before, data = (
        comparison.trained.dataset,
        comparison.live_distributions,
        comparison.data,
    )
    if dataset.time is None or data is None or before is None or before.times is None:
        return None
    times, period = dataset.time.values[data.places], before.times.quantiles
    if not period or times.min() > period[1] or times.max() < period[-2]:
        return None
    rows = (period[0] <= times) & (times <= period[-1])
    return column_distributions(data.examples.X[rows], dataset.input) if rows.any() else None


def _nonzero_fraction(column: Distribution) -> float:
    """The fraction of the rows whose value a change of unit would alter."""
    return column.nonzeros / max(column.rows, 1)


def _emptied(old: Distribution, view: _View, z: float) -> str | None:
    new, may_differ, where = view
    before, now = 1 - old.gaps / old.rows, 1 - new.gaps / new.rows
    is_large = now < _FILLED_FRACTIONS[may_differ] * before
    if is_large and falls_measurably(before, old.rows, now, new.rows, z):
        return f"has gone from {1 - before:.0%} empty to {1 - now:.0%}{where}"
    return None


def _one_value(old: Distribution, view: _View, z: float) -> str | None:
    """An export may fill what it has lost with 0, -1 or `unknown`."""
    new, may_differ, _ = view
    before, now = _varied_fraction(old), _varied_fraction(new)
    is_large = before >= _VARIED_FRACTIONS[may_differ] and now <= _ONE_VALUE * before
    if is_large and falls_measurably(before, old.rows, now, new.rows, z):
        return "has one value in nearly every row, and varied in live's data"
    return None


def _varied_fraction(column: Distribution) -> float:
    """Of the rows, those that have a value other than the commonest."""
    usual = float(max(column.counts, default=column.zeros))
    if column.quantiles:
        most = np.unique(column.quantiles, return_counts=True)[1].max()
        usual = max(usual, column.nonzeros * (most - 1) / (len(QUANTILES) - 1))
    return (column.rows - column.gaps - usual) / column.rows


def _recoded(before: Column, now: Column, old: Distribution) -> str | None:
    known = Vocabulary(now.categories)
    lost = {
        name: count
        for name, count in zip(before.categories, old.counts, strict=False)
        if count >= _COMMON_CATEGORY_ROWS and known.find(name) is None
    }
    if sum(lost.values()) <= old.rows / 2:
        return None
    names = listed([shown(name) for name in sorted(lost, key=lambda name: -lost[name])], 3)
    return f"has lost the values that most of live's rows had ({names})"


def _rescaled(old: Distribution, view: _View, z: float) -> str | None:
    """Another unit changes the values' size and their spread alike. Time only shifts them."""
    new, may_differ, where = view
    if not old.quantiles or not new.quantiles or min(old.nonzeros, new.nonzeros) < _FEWEST_VALUES:
        return None
    if old.zeros / old.rows > 2 * new.zeros / new.rows + _FEW_ZEROS:  # no factor moves a zero
        return None
    before, now = np.array(old.quantiles[1:-1]), np.array(new.quantiles[1:-1])
    old_logs, new_logs = np.log(np.abs(before)), np.log(np.abs(now))
    growth = float(new_logs.mean() - old_logs.mean())
    error = max(old_logs.std(), new_logs.std()) * math.sqrt(1 / old.nonzeros + 1 / new.nonzeros)
    least = math.log(_UNIT_FACTORS[may_differ])
    if abs(growth) < max(least, z * error):
        return None
    has_spread = np.ptp(before) > 0 and np.ptp(now) > 0
    if has_spread and math.log(now.std() / before.std()) * np.sign(growth) < least:
        return None
    size = f"{math.exp(abs(growth)):.3g} times {'larger' if growth > 0 else 'smaller'}"
    return f"is about {size} than in live's data{where}, as if in another unit"
