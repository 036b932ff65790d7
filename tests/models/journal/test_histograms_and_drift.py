import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from milliner_models.journal.counts import HOUR, Series
from milliner_models.journal.drift import find_drift
from milliner_models.journal.histograms import Histogram, edges_for
from milliner_models.journal.profile import Profile, Signal

VALUES = st.lists(st.floats(width=32) | st.sampled_from([0.0, 1.0]), max_size=60)
SHAPES = {
    "normal": lambda random, rows: random.normal(size=rows),
    "skewed": lambda random, rows: random.lognormal(0, 1.5, rows),
    "mostly zero": lambda random, rows: random.exponential(size=rows) * (random.random(rows) < 0.1),
    "whole": lambda random, rows: random.poisson(2, rows).astype(float),
    "gappy": lambda random, rows: np.where(random.random(rows) < 0.3, np.nan, random.random(rows)),
}


def count(signal, values):
    return Histogram(signal).count(np.sort(values))


def profile_of(columns, **more):
    signals = []
    for name, values in columns.items():
        edges = edges_for(np.sort(values))
        references = [count(Signal("column", name, edges), values).tolist()]
        signals.append(Signal("column", name, edges, references=references, **more))
    return Profile(signals=signals)


def drifted(profile, *hours):
    counts = [np.array([count(s, hour[s.name]) for hour in hours]) for s in profile.signals]
    series = Series(np.arange(len(hours)) * HOUR, counts[0].sum(axis=1), counts)
    return [profile.signals[drift.signal].name for drift in find_drift(profile, series)]


def drawn(random, rows):
    return {name: shape(random, rows) for name, shape in SHAPES.items()}


@given(VALUES, VALUES)
def test_each_value_is_counted_once_and_only_strangers_lie_outside(trained, sent):
    trained, sent = np.sort(np.float32(trained)), np.sort(np.float32(sent))
    signal = Signal("column", "x", edges_for(trained))
    counts, finite = Histogram(signal, np.float32).count(sent), trained[np.isfinite(trained)]
    assert (len(counts), counts.sum(), counts[-1]) == (
        signal.cells,
        len(sent),
        np.isnan(sent).sum(),
    )
    if len(finite):
        assert (counts[0], counts[-2]) == ((sent < finite[0]).sum(), (sent > finite[-1]).sum())


def test_levels_that_are_not_listed_share_a_cell():
    signal = Signal("column", "x", codes=[0, 2])
    assert count(signal, [0, 0, 1, 2, 3, 7, np.nan]).tolist() == [2, 1, 3, 1]


@pytest.mark.parametrize("trained_rows", [150, 5000])
def test_chance_raises_no_alert_at_any_size(trained_rows):
    random, alerts = np.random.default_rng(0), 0
    for rows in [1, 10, 100, 1000, 30_000] * 20:
        alerts += bool(drifted(profile_of(drawn(random, trained_rows)), drawn(random, rows)))
    assert alerts <= 1


@pytest.mark.parametrize("name", SHAPES)
@pytest.mark.parametrize(
    "fault",
    [lambda x: x * 30, lambda x: x * np.nan, lambda x: x + np.nanstd(x) / 2],
    ids=["unit", "empty", "shift"],
)
def test_a_fault_is_named_within_500_rows_and_no_other_column(name, fault):
    random = np.random.default_rng(1)
    profile, rows = profile_of(drawn(random, 3000)), drawn(random, 500)
    assert drifted(profile, rows | {name: fault(rows[name])}) == [name]


def test_a_busy_day_does_not_hide_a_bad_hour_and_a_mended_fault_is_forgotten():
    random = np.random.default_rng(2)
    profile, day = profile_of(drawn(random, 3000)), [drawn(random, 5000) for _ in range(24)]
    bad = drawn(random, 500)
    bad["normal"] *= 30
    assert drifted(profile, *day, bad) == ["normal"]
    assert drifted(profile, *[bad] * 100, *day) == []


def test_one_month_of_the_year_is_no_drift_but_a_thirteenth_is():
    profile = profile_of({"month": np.arange(1200) % 12 + 1.0}, calendar="cycle")
    assert drifted(profile, {"month": np.full(500, 3.0)}) == []
    assert drifted(profile, {"month": np.full(500, 13.0)}) == ["month"]
