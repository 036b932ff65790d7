"""Whether a column has been emptied, recoded or put in another unit.

Apps go on sending what they sent to live, so the model would misread them, though it scores well
on its own data. The loss on live's sample shows that only for a column that matters much.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from milliner_models.columns.matching import Vocabulary
from milliner_models.columns.table import shown
from milliner_models.errors import listed
from milliner_models.spec.schema import Column, TableInput
from milliner_training.pipeline.records.distributions import (
    QUANTILES,
    Distribution,
    column_distributions,
)
from milliner_training.pipeline.retrain_check.comparison import Comparison
from milliner_training.pipeline.retrain_check.statistics import critical_z, falls_measurably

# Each pair has the limit for rows like live's, and that for rows which may well differ from them.
_UNIT_FACTORS = (1.4, 4.0)
_FILLED_FRACTIONS = (0.5, 0.1)
_VARIED_FRACTIONS = (0.1, 0.5)
# A column whose other values fall to this fraction of what they were has one value.
_ONE_VALUE = 0.02
_COMMON_CATEGORY_ROWS = 10
_FEWEST_VALUES = 3
_FEW_ZEROS = 0.1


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
    if not (isinstance(dataset.input, TableInput) and isinstance(live, TableInput) and data):
        return
    before, now = comparison.live_distributions, comparison.candidate.distributions
    has_moved, added = comparison.is_another_period, comparison.added_columns
    in_period = _in_live_period(comparison) if has_moved else None
    kept = column_distributions(data.examples.X[data.is_seen], dataset.input)
    # Each column has two tests, on which a subject bears once however many rows it has.
    z = critical_z(2 * len(live.columns)) * math.sqrt(now.target.rows / now.subjects)
    clocks = dataset.time.names if dataset.time else ()
    for place, (old_column, column) in enumerate(
        zip(live.columns, dataset.input.columns, strict=True)
    ):
        if place in dataset.hidden:
            continue
        new = now.columns[place]
        old = before.columns[place] if before else _as_the_schema_tells(old_column, new, comparison)
        # Values that are here as live learned them are in live's unit, whatever was added to them.
        is_verbatim = (
            comparison.keeps_live_rows
            and _nonzero_fraction(kept[place]) > _nonzero_fraction(old) / 2
        )
        views = [_View(new, has_moved or is_verbatim)]
        views += [_View(in_period[place], is_verbatim)] if in_period else []
        found = [_emptied(old, view, z) for view in views]
        if added:
            found.append(_emptied(old, _View(added[place], True, " among the added rows"), z))
        if column.type != "date" and column.name not in clocks:
            # The names of months, or of a season's products, go with their period.
            found.append(None if has_moved else _recoded(old_column, column, old))
            found += (_one_value(old, view, z) for view in views)
            views += [_View(added[place], True, " among the added rows")] if added else []
            # A median alone may be far from another sample's.
            views = [view._replace(may_differ=view.may_differ or not before) for view in views]
            found += (_rescaled(old, view, z) for view in views)
        if change := next(filter(None, found), None):
            yield f"the column {shown(column.name)} {change}"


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


def _as_the_schema_tells(column: Column, new: Distribution, comparison: Comparison) -> Distribution:
    """A version with no distributions still knows a column's median, and whether it had gaps."""
    rows = comparison.live.rows
    if column.example is None or not rows:
        return Distribution(1, 1)
    gaps = rows // 2 if column.had_gaps and new.gaps == new.rows else 0
    if column.had_gaps and not gaps:
        gaps = round(rows * new.gaps / new.rows)
    middle = column.example if isinstance(column.example, float) else 0
    if not middle or new.zeros > new.nonzeros / 4:
        # It varied, or it would not have been kept, but how much is not known.
        zeros = (rows - gaps) // 2 if middle else rows - gaps
        return Distribution(rows, gaps, zeros=zeros)
    factor = middle / new.quantiles[len(QUANTILES) // 2] if new.quantiles else 0
    return Distribution(rows, gaps, quantiles=[factor * value for value in new.quantiles])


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
