"""Whether a signal's counts differ from training's, both beyond chance and by enough to matter.

Chance alone passes any fixed size in a small window, and a large one makes any difference
significant. So a change needs both. Training's counts are a sample too, and are tested as one.
"""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from milliner_models.journal.counts import HOUR, Series
from milliner_models.journal.profile import Profile, Signal
from milliner_models.spec.arrays import Array

# Cohen's h of 0.2 is from 0% to 1%, from 5% to 10%, or from 45% to 55%.
LEAST_SIZE = 0.2
# The chance that a new value exceeds an old one moves this far in a shift of a quarter of a
# standard deviation, which has that size at its middle.
_LEAST_SHIFT = 0.07
# Shared among the signals. The first is spent on a bound that is over ten times too cautious.
_FALSE_ALARMS_OF_SHARES, _FALSE_ALARMS_OF_SHIFTS = 0.01, 0.001
# A model may flag this much of its own kind, which is taken as known from so many examples.
_USUALLY_UNFAMILIAR, _KNOWN_FROM = 0.05, 400

# The latest day is judged, or longer if it has fewer rows than this. So are the latest hours that
# have the fewer rows, but only for twice the size, since a night's traffic is not a day's.
_DAY_ROWS, _LATEST_ROWS, _LATEST_FACTOR = 2000, 300, 2
_UNDERSTATED = 1.3


class Change(NamedTuple):
    """The share of the rows that are in some of a signal's cells, and what it was in training."""

    cells: Array
    share: float
    expected: float
    size: float


class Drift(NamedTuple):
    # The signal's place in the profile, and that in the series of the first hour judged.
    signal: int
    start: int
    change: Change


def day_start(series: Series) -> int:
    if not len(series.hours):
        return 0
    day = int(series.hours.searchsorted(series.hours[-1] - 23 * HOUR))
    return min(day, _start_with(series, _DAY_ROWS))


def find_drift(profile: Profile, series: Series) -> list[Drift]:
    """In the signals' order. A refit moves confidence by itself, so that is not judged."""
    day, latest = day_start(series), _start_with(series, _LATEST_ROWS)
    windows = [(day, 1)] + [(latest, _LATEST_FACTOR)] * (latest > day)
    found: dict[int, Drift] = {}
    for start, factor in windows:
        for place, counts in enumerate(series.since(start)):
            signal = profile.signals[place]
            if signal.kind != "confidence" and signal.references:
                changes = [_change(signal, counts, r, profile, factor) for r in signal.references]
                # The day's figures stand, unless the change is so new that they understate it.
                least = _UNDERSTATED * found[place].change.size if place in found else 0
                if changes[0] and all(changes) and changes[0].size > least:
                    found[place] = Drift(place, start, changes[0])
    return sorted(found.values(), key=lambda drift: drift.signal)


def _start_with(series: Series, rows: int) -> int:
    return max(len(series.rows) - 1 - int(series.rows[::-1].cumsum().searchsorted(rows)), 0)


def _change(
    signal: Signal, new: Array, reference: list[int], profile: Profile, factor: float
) -> Change | None:
    old, least = np.array(reference, float), factor * LEAST_SIZE
    if not (new.any() and old.any()):
        return None
    if signal.kind == "unfamiliar":
        usual = max(old[0] / old.sum(), _USUALLY_UNFAMILIAR)
        if new[0] / new.sum() <= usual:
            return None
        old, least = np.array([usual, 1 - usual, 0]) * _KNOWN_FROM, 2 * LEAST_SIZE
    new, old = new / profile.rows_a_subject, old / profile.rows_a_subject
    sets, choices = _sets_of_cells(signal, new, old)
    now, before = sets @ new / new.sum(), sets @ old / old.sum()
    sizes = 2 * np.abs(np.arcsin(np.sqrt(now.clip(0, 1))) - np.arcsin(np.sqrt(before.clip(0, 1))))
    evidence = _log_likelihood_ratio(now, new.sum(), before, old.sum())
    needed = choices + math.log(len(profile.signals) / _FALSE_ALARMS_OF_SHARES)
    is_found = (evidence > needed) & (sizes >= least)
    if signal.kind == "answer" and signal.codes is None:
        # The stored fit does not give the very numbers that the tested one did.
        is_found[:] = False
    if not is_found.any() and _has_shifted(signal, new, old, len(profile.signals), factor):
        is_found = sets[:, 0] | sets[:, -2]
    if not is_found.any():
        return None
    # Of those that tell about as much, the first is the simplest to say.
    best = int((is_found & (evidence >= 0.7 * evidence[is_found].max())).argmax())
    return Change(np.flatnonzero(sets[best]), *(float(x[best]) for x in (now, before, sizes)))


def _sets_of_cells(signal: Signal, new: Array, old: Array) -> tuple[Array, Array]:
    """`[sets, cells]`, and for each the logarithm of how many like it there were to choose from."""
    cells, count = np.arange(signal.cells), signal.cells
    gap, values = cells == count - 1, cells < count - 1
    if signal.calendar:
        # Any week is unlike a whole year, so only what lies outside the training data counts.
        outside = [cells == 0, cells == count - 2][: 2 if signal.calendar == "cycle" else 1]
        is_numbers = signal.codes is None and signal.edges
        sets = np.array([gap, *(outside if is_numbers else [])])
    elif signal.codes is None:
        lows, highs = np.triu_indices(count - 1)
        runs = (lows[:, None] <= cells) & (cells <= highs[:, None])
        is_inner = (lows > 0) & (highs < count - 2)
        above = runs[(highs == count - 2) & (lows > 0)]
        rose = above @ new / new.sum() > above @ old / old.sum()
        sets = np.vstack([gap, above[rose][::-1], values & ~above[~rose], runs[is_inner]])
    else:
        risen = new / new.sum() > old / old.sum()
        singles = np.eye(count, dtype=bool)[np.argsort(risen, kind="stable")]
        choices = np.append(np.full(count, math.log(count)), count * math.log(2))
        return np.vstack([singles, risen]), choices
    return sets, np.full(len(sets), math.log(len(sets)))


def _log_likelihood_ratio(new: Array, new_rows: float, old: Array, old_rows: float) -> Array:
    """Of two shares against one. Chance gives as much with a probability under e to minus that."""
    pooled = (new * new_rows + old * old_rows) / (new_rows + old_rows)

    def entropy(share: Array) -> Array:
        parts = np.array([share, 1 - share]).clip(1e-300)
        return np.asarray(-(parts * np.log(parts)).sum(axis=0))

    apart = new_rows * entropy(new) + old_rows * entropy(old)
    return np.asarray((new_rows + old_rows) * entropy(pooled) - apart)


def _has_shifted(signal: Signal, new: Array, old: Array, tests: int, factor: float) -> bool:
    """Mann and Whitney's test, which sees a shift of all the values sooner than any share does."""
    new, old = new[:-1], old[:-1]
    if signal.codes is not None or signal.calendar or not (new.any() and old.any()):
        return False
    shift = abs(new @ (old.cumsum() - old / 2) / (new.sum() * old.sum()) - 0.5)
    untied = 1 - (((new + old) / (new + old).sum()) ** 3).sum()
    error = math.sqrt(max(untied, 0) * (1 / new.sum() + 1 / old.sum()) / 12)
    z = NormalDist().inv_cdf(1 - _FALSE_ALARMS_OF_SHIFTS / 2 / tests)
    return bool(shift > max(z * error, factor * _LEAST_SHIFT))
