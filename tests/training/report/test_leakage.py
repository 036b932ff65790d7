import json

import numpy as np
import pytest

from milliner_training.data.tables import load_table
from milliner_training.report.leakage import find_leaks
from tests.support.made_up import examples_of
from tests.support.needs import shared_data
from tests.support.trees import table_of

ROWS = 3000


def leaks_in(columns, y, levels=None, **more):
    levels = levels or (0,) * len(columns)
    found = find_leaks(examples_of(np.stack(columns, axis=1), y, levels, **more), table_of(levels))
    return {each.column: each for each in found}


def target_and_event(task, rate, random):
    """A target, and the rows of it about which something is written down afterwards."""
    event = random.random(ROWS) < rate
    others = random.integers(4, size=ROWS)
    amounts = random.lognormal(3, 1, ROWS)
    y = {
        "two classes": event,
        "many classes": np.where(event, 4, others),
        "two of many classes": np.where(event, 4 + others % 2, others),
        "labels": np.stack([others == 0, event, others > 1], axis=1),
        "mostly zero": event * amounts,
        "low numbers": np.where(event, random.random(ROWS), 1 + amounts),
    }[task]
    return y, event


@pytest.mark.parametrize("rate", [0.015, 0.15, 0.35])
@pytest.mark.parametrize(
    "task",
    ["two classes", "many classes", "two of many classes", "labels", "mostly zero", "low numbers"],
)
def test_what_is_written_down_afterwards_is_found(task, rate):
    random = np.random.default_rng(0)
    y, event = target_and_event(task, rate, random)
    filled = event & (random.random(ROWS) < 0.85)
    reasons, amounts = random.integers(1, 5, ROWS), random.lognormal(size=ROWS)
    columns = [
        np.where(filled, reasons, np.nan),
        np.where(filled, reasons, 0),
        np.where(filled, amounts, 0),
        np.where(filled, np.nan, amounts),
        np.where(filled | (random.random(ROWS) < rate / 20), amounts, np.nan),
        # Honest ones: a strong sign, gaps that lean one way, and gaps that say nothing.
        event + 0.5 * random.normal(size=ROWS),
        np.where(random.random(ROWS) < 0.15 + 0.35 * event, amounts, np.nan),
        np.where(random.random(ROWS) < rate, amounts, np.nan),
    ]
    found = leaks_in(columns, y, (5, 5, 0, 0, 0, 0, 0, 0))
    assert sorted(found) == ["x0", "x1", "x2", "x3", "x4"]
    assert found["x0"].by_presence and not found["x2"].by_presence


def test_a_copy_a_renaming_and_one_telling_category_are_found():
    random = np.random.default_rng(0)
    delay = random.normal(size=ROWS)
    late = delay > 0.7
    status = np.where(late & (random.random(ROWS) < 0.8), 3, random.integers(3, size=ROWS))
    columns = [delay, 1 - late, status, delay + 0.3 * random.normal(size=ROWS), np.ones(ROWS)]
    assert sorted(leaks_in(columns, late, (0, 2, 4, 0, 0))) == ["x0", "x1", "x2"]


def test_a_class_that_is_copied_into_some_rows_is_found():
    random = np.random.default_rng(0)
    y = random.integers(20, size=ROWS)
    assert leaks_in([np.where(random.random(ROWS) < 0.5, y, np.nan)], y, (20,))


def test_a_part_of_a_long_tailed_number_is_found_even_in_a_few_rows():
    random = np.random.default_rng(0)
    price = random.lognormal(5, 2, ROWS)
    is_refunded = random.random(ROWS) < 0.2
    columns = [
        0.2 * price,
        np.where(is_refunded, price, np.nan),
        np.where(is_refunded, price, 0),
        price * random.lognormal(0, 0.7, ROWS),
    ]
    assert sorted(leaks_in(columns, price)) == ["x0", "x1", "x2"]


def test_a_class_too_rare_for_a_plain_sample_is_still_looked_at():
    random = np.random.default_rng(0)
    fraud = np.arange(200_000) % 10_000 == 0
    noise = random.random((30, len(fraud)), np.float32)
    assert list(leaks_in([np.where(fraud, noise[0], np.nan), *noise], fraud)) == ["x0"]


def test_sorted_rows_and_repeated_subjects_give_nothing_away():
    assert not leaks_in([np.zeros(500)], np.arange(500) > 250)
    random, subjects = np.random.default_rng(0), np.arange(100).repeat(30)
    income, left = random.normal(size=100), random.random(100) < 0.4
    columns = [income[subjects], np.where(subjects == 7, 1, np.nan)]
    for y in (left, random.normal(size=100)):
        assert not leaks_in(columns, y[subjects], groups=subjects)


@pytest.mark.parametrize("rows", [30, 60, 200, 1000])
def test_chance_makes_no_leak_of_noise(rows):
    random = np.random.default_rng(rows)
    for rate in (0.02, 0.1, 0.5):
        columns = random.normal(size=(100, rows))
        columns[50:][random.random((50, rows)) > rate] = np.nan
        event = np.arange(rows) <= rate * rows
        for y in (event, random.integers(8, size=rows), event * random.lognormal(size=rows)):
            assert not leaks_in(list(columns), y)


@pytest.mark.parametrize(
    ("file", "leaks"),
    [
        ("penguins.csv", []),
        ("more/college.csv.gz", []),
        ("more/stackoverflow.csv.gz", []),
        ("more/nasscds.csv.gz", ["dead"]),
    ],
)
def test_strong_signs_in_real_tables_are_told_from_leaks(file, leaks):
    path = shared_data(file)
    tasks = json.loads(path.with_name("tasks.json").read_text())
    (target,) = (task["target"] for task in tasks if task["file"] == path.name)
    dataset = load_table(path, targets=[target])
    assert [each.column for each in find_leaks(dataset.examples, dataset.input)] == leaks
