"""Whether the new labels contradict live's: swapped, inverted, or partly lost."""

import math

import numpy as np

from milliner_models.columns.table import shown
from milliner_models.spec.arrays import Array
from milliner_models.spec.schema import Regression
from milliner_training.core.metrics import mean_with_interval, row_losses
from milliner_training.core.splits import periods_of
from milliner_training.pipeline.records.distributions import Distribution, target_distribution
from milliner_training.pipeline.retrain_check.comparison import FEWEST_ROWS, Comparison
from milliner_training.pipeline.retrain_check.statistics import (
    PERIODS,
    correlations,
    critical_z,
    falls_measurably,
)

# Of a class's examples, the fraction whose loss is an objection, and that in another period.
_LOST_FRACTIONS = (0.15, 0.4)
_LARGE_FALL = 0.25
_FALSE_ALARMS_WITH_BLANKS = 0.04
# Live's answers are contradicted if this fraction is left of their correlation with the labels.
_CORRELATION_LEFT = 0.3
_FEWEST_CHANGES = 3
_MORE_ZEROS = 0.05


def contradicted_labels(comparison: Comparison) -> str | None:
    checks = (_against_answers, _against_recorded_cost, _relabelled, _partly_lost)
    found = next(filter(None, (check(comparison) for check in checks)), None)
    return found and f"its labels contradict live's, since {found}"


def _against_answers(comparison: Comparison) -> str | None:
    """Live's answers followed its own labels. They should follow the new ones too."""
    data, sample = comparison.data, comparison.live_sample
    if data is None:
        return None
    now = correlations(comparison.live_answers, data.examples)
    z = critical_z(_outputs_that_differ(comparison))
    is_opposed = now.value < -z * now.error
    if sample is not None:
        then = correlations(sample.scores, sample.examples(data.examples))
        is_opposed &= then.value > 0
        if comparison.is_another_period:  # in which the seasons may run the other way
            is_opposed &= now.value < -_CORRELATION_LEFT * then.value
        elif not comparison.is_live_flattered:
            has_fallen = then.value - now.value > z * np.hypot(then.error, now.error)
            is_left = now.value >= _CORRELATION_LEFT * then.value
            is_opposed |= has_fallen & ~is_left & (then.rows >= _FEWEST_CHANGES) & (then.value > 0)
    if not (is_opposed := is_opposed & (now.rows >= FEWEST_ROWS)).any():
        return None
    worst = int(np.where(is_opposed, now.value, np.inf).argmin())
    how = "run against" if now.value[worst] < -z * now.error[worst] else "have little to do with"
    return f"live's answers for {_name(comparison, worst)} {how} them"


def _against_recorded_cost(comparison: Comparison) -> str | None:
    """A version with no sample should still do as well as in its test on rows that it knows."""
    data, before = comparison.data, comparison.live_test
    if comparison.live_sample or data is None or before is None:
        return None
    losses, groups = row_losses(comparison.live_answers, data.examples), data.examples.groups
    if (seen := data.is_seen).sum() >= FEWEST_ROWS:
        now = mean_with_interval(losses[seen], None if groups is None else groups[seen])
        if now.low > before.cost.high:
            return (
                f"live's cost is {now.value:.4g} on {seen.sum():,} examples that it learned from, "
                f"and was {before.cost.value:.4g} in its test"
            )
    if comparison.is_another_period or comparison.is_live_flattered:
        return None
    # New examples may simply be harder, but not so that a class is never recognised.
    found = correlations(comparison.live_answers, data.examples)
    is_opposed = (found.value < 0) & (found.rows >= FEWEST_ROWS)
    if is_opposed.any() and mean_with_interval(losses, groups).low > before.cost.high:
        return f"live's answers for {_name(comparison, int(is_opposed.argmax()))} run against them"
    return None


def _relabelled(comparison: Comparison) -> str | None:
    """Examples of live's sample that have another label, or are gone while the rest are not."""
    examples, live_rows = comparison.trained.dataset.examples, comparison.live.rows
    if comparison.sample is None or not live_rows or examples.task != "classification":
        return None
    sample, _, firsts, old, new = comparison.sample
    distinct, (is_here, is_same) = np.unique(firsts), np.zeros((2, len(sample)), bool)
    is_here[old], is_same[old[sample.y[old] == examples.y[new]]] = True, True
    totals, here, same = (
        np.bincount(sample.y[rows], minlength=sample.outputs)
        for rows in (distinct, is_here, is_same)
    )
    # Where rows have few different values, two subjects may share them by chance.
    by_chance = min(2 * (1 - comparison.distinct_fraction) * len(examples) / live_rows, 1) * totals
    changed = here - same - by_chance - critical_z() * np.sqrt(by_chance)
    is_changed = changed >= np.maximum(_LOST_FRACTIONS[0] * here, _FEWEST_CHANGES)
    if is_changed.any():
        worst = int(np.where(is_changed, changed, 0).argmax())
        return (
            f"{here[worst] - same[worst]:,} of {here[worst]:,} examples that live knew as "
            f"{_name(comparison, worst)} have another label"
        )
    if here.sum() < 2 * by_chance.sum():
        return None
    # A window that slides on leaves some days behind, which may be rich in one class.
    least_kept = 0.9 if comparison.is_another_period else 0.5
    for place in np.flatnonzero((totals > 0) & (totals < totals.sum())).tolist():
        kept, others = here[place] / totals[place], totals.sum() - totals[place]
        usual = (here.sum() - here[place]) / others
        is_large = kept < (1 - _LOST_FRACTIONS[0]) * usual and usual > least_kept
        is_large &= (usual - kept) * totals[place] >= _FEWEST_CHANGES
        z = critical_z(sample.outputs)
        if is_large and falls_measurably(usual, others, kept, totals[place], z):
            return (
                f"only {kept:.0%} of the examples that live knew as {_name(comparison, place)} "
                f"are still there, against {usual:.0%} of the others"
            )
    return None


def _partly_lost(comparison: Comparison) -> str | None:
    """A class has become rarer, or an amount is 0 more often."""
    data, before = comparison.data, comparison.live_distributions
    new = comparison.candidate.distributions.target
    if data is None or not comparison.live.rows:
        return None
    if isinstance(comparison.live_output, Regression):
        return _zeroed(before.target, new) if before else None
    expected = comparison.live_answers.mean(axis=0, dtype=np.float64)
    if before is None and not _is_calibrated(comparison):
        return None
    old = np.array(before.target.counts) / before.target.rows if before else expected
    now = np.array(new.counts) / new.rows
    tests, error = _outputs_that_differ(comparison), _error_of_change(comparison, (old + now) / 2)
    # Rates drift a little in any real population, so a modest fall needs stronger evidence.
    needed = np.where(now < (1 - _LARGE_FALL) * old, 1, 1.5) * critical_z(tests)
    is_lost = old - now > needed * error
    if comparison.keeps_live_rows or not comparison.trained.table:
        # People add examples of the classes that they lack. Live then expects fewer of the others.
        found = np.array(target_distribution(data.examples).counts) / len(data.examples)
        is_lost &= expected - found > (old - now) / 3
        is_lost &= _shortfall_in_errors(comparison) > critical_z() / 2
    # Less is needed if about as many rows have no label as the class lacks.
    lacking, blanks = (old - now) * new.rows, comparison.trained.dataset.unlabelled * (1 - old)
    is_blanked = (blanks / 2 < lacking) & (lacking < 2 * blanks)
    is_lost |= is_blanked & (old - now > critical_z(tests, _FALSE_ALARMS_WITH_BLANKS) * error)
    is_lost &= now < (1 - _LOST_FRACTIONS[comparison.is_another_period]) * old
    if not is_lost.any():
        return None
    worst = int(np.where(is_lost, now / np.maximum(old, 1e-12), np.inf).argmin())
    return (
        f"{_name(comparison, worst)} has fallen from {old[worst]:.1%} of them to {now[worst]:.1%}"
    )


def _shortfall_in_errors(comparison: Comparison) -> Array:
    assert comparison.data
    misses = comparison.live_answers - comparison.data.examples.y_as_outputs
    return np.asarray(misses.sum(axis=0) / np.sqrt(np.square(misses).sum(axis=0) + 1e-12))


def _error_of_change(comparison: Comparison, fractions: Array) -> Array:
    """Of each class's fraction of the rows. Rows that both versions have add no noise."""
    before, now = comparison.live_distributions, comparison.candidate.distributions
    old_rows, new_rows = comparison.live.rows or 1, now.target.rows
    repeats = max(new_rows / now.subjects, old_rows / before.subjects if before else 1)
    # Rows may be equal by chance, and live's calibration is not exact.
    shared = comparison.shared_rows * comparison.distinct_fraction**4 * (1 if before else 0.8)
    apart = (old_rows + new_rows - 2 * shared + 1) / (old_rows * new_rows)
    variance = fractions * (1 - fractions) * apart * repeats
    time, data = comparison.trained.dataset.time, comparison.data
    if comparison.is_another_period and time is not None and data is not None:
        # As much as the new data's own periods differ, live's period may differ from them.
        periods = periods_of(time.values[data.places], PERIODS)[1]
        actual = data.examples.y_as_outputs
        rates = np.array([actual[periods == each].mean(axis=0) for each in np.unique(periods)])
        by_chance = fractions * (1 - fractions) * len(rates) / len(actual)
        variance += np.maximum(rates.var(axis=0) - by_chance, 0)
    return np.asarray(np.sqrt(variance))


def _is_calibrated(comparison: Comparison) -> bool:
    """Whether live's mean answer can stand in for the fractions of its classes."""
    options = comparison.live.origin.get("options")
    if not options or not comparison.trained.table:
        return False
    settings = str(options.get("settings"))
    return options.get("model") != "adaboost" and "class_weight" not in settings


def _zeroed(old: Distribution, new: Distribution) -> str | None:
    before, now = old.zeros / old.rows, new.zeros / new.rows
    is_large = now > max(1.5 * before, before + _MORE_ZEROS) if before else now > _MORE_ZEROS
    if is_large and falls_measurably(now, new.rows, before, old.rows, critical_z() * math.sqrt(2)):
        return f"{now:.0%} of them are 0, against {before:.0%} of live's"
    return None


def _outputs_that_differ(comparison: Comparison) -> int:
    """Of two classes, each says what the other does."""
    test = comparison.trained.test
    return test.outputs - (test.task == "classification")


def _name(comparison: Comparison, place: int) -> str:
    output = comparison.live_output
    return shown(output.target if isinstance(output, Regression) else output.classes[place])
