"""A single tree as text."""

import numpy as np
import pandas as pd

import milliner
from tests.support.commands import fail, succeed
from tests.support.needs import PENGUINS


def test_names_categories_gaps_and_answers():
    rows = [("oak", 1.0, "no")] * 4 + [("oak", 3.0, "yes")] * 2 + [("oak", None, "yes")]
    rows += [("elm", 1.0, "never")] * 5 + [("ash", 3.0, "never")] * 5
    table = pd.DataFrame(rows, columns=["wood", "age", "sold"])
    model = milliner.DecisionTreeClassifier().fit(table[["wood", "age"]], table["sold"])
    assert sorted(line.lstrip("│├└─ ") for line in model.draw().splitlines()) == [
        "age <= 2 (4 rows): no 100%",
        "age > 2 or missing (3 rows): yes 100%",
        "all rows (17 rows)",
        "wood in {ash, elm} (10 rows): never 100%",
        "wood is oak (7 rows)",
    ]
    assert "wood is oak (7 rows): ..." in model.draw(max_depth=1)


def test_a_category_is_listed_only_where_it_can_still_be():
    table = pd.DataFrame({"size": ["s", "m", "l"] * 3})
    drawing = milliner.DecisionTreeRegressor().fit(table, [1, 2, 30] * 3).draw()
    for line in ("size is s (3 rows): 1", "size is m (3 rows): 2", "size is l (3 rows): 30"):
        assert line in drawing


def test_values_are_in_the_units_of_the_table():
    days = pd.DataFrame({"day": pd.date_range("2024-03-01", periods=20, freq="2D")})
    assert (
        "day <= 2024-03-10 "
        in milliner.DecisionTreeClassifier().fit(days, np.arange(20) > 4).draw()
    )
    seconds = 1.7e9 + np.arange(20.0)[:, None]
    assert (
        "<= 1700000004.5 "
        in milliner.DecisionTreeClassifier().fit(seconds, np.arange(20) > 4).draw()
    )


def test_a_name_cannot_start_a_line_or_steer_the_terminal():
    table = pd.DataFrame({"a\n\x1b[2J": [1, 2]})
    drawing = milliner.DecisionTreeClassifier().fit(table, ["x\ny", "z"]).draw()
    assert len(drawing.splitlines()) == 3
    assert "\x1b" not in drawing


def test_a_no_break_space_is_drawn_as_it_is():
    places = pd.DataFrame({"place": ["Le\xa0Mans", "Oslo"] * 2})
    assert "is Le\xa0Mans" in milliner.DecisionTreeClassifier().fit(places, [0, 1] * 2).draw()


def test_the_export_command_names_calendar_features(tmp_path):
    days = pd.date_range("2024-01-01", periods=140)
    pd.DataFrame({"day": days, "open": days.day_of_week < 5}).to_csv(
        tmp_path / "d.csv", index=False
    )
    store = ("--store", tmp_path / "store")
    succeed(
        "train", tmp_path / "d.csv", "--target", "open", "--name", "t", "--model", "tree", *store
    )
    succeed("export", "t", "-o", tmp_path / "t.txt", *store)
    assert "day (weekday, from 0) in {5, 6}" in (tmp_path / "t.txt").read_text()

    table = pd.read_csv(PENGUINS)
    forest = milliner.RandomForestClassifier(2).fit(table[["island"]], table["species"])
    forest.publish("f", tmp_path / "store")
    assert "single decision tree" in fail("export", "f", "-o", tmp_path / "f.txt", *store)
