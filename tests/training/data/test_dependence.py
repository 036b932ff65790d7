"""What a table's reader finds of its subjects, its copies and its dates."""

import numpy as np
import polars as pl
import pytest

from milliner_training.data.tables import load_table


def customers(count=150, seed=0):
    random = np.random.default_rng(seed)
    return pl.DataFrame(
        {
            "plan": random.choice(["basic", "plus", "family"], count),
            "fee": random.uniform(10, 90, count).round(2),
            "age": random.integers(18, 80, count),
            "tenure": random.integers(60, size=count),
            "left": random.choice(["yes", "no"], count),
        }
    )


def snapshots(name=None, spell=str, months=5):
    """Each customer's rows are 150 apart."""
    once = customers()
    if name:
        once = once.with_columns(pl.Series(name, [spell(number) for number in range(150)]))
    return pl.concat([once.with_columns(pl.col("tenure") + month) for month in range(months)])


def load(frame, target="left", **options):
    return load_table(frame, targets=[target], **options)


def names(dataset):
    return [column.name for column in dataset.input.columns]


def assert_grouped_by_customer(dataset):
    groups = dataset.examples.groups.reshape(-1, 150)
    assert (groups == groups[0]).all()
    assert len(set(groups[0])) == 150


@pytest.mark.parametrize(
    ("name", "spell"),
    [
        ("customerID", "C{}".format),
        ("user_id", lambda number: 1000 + number),
        ("patientid", float),
        ("Subject", int),
        ("Kundennummer", lambda number: 7 * number),
        ("contact", "{}@example.com".format),
        ("who", lambda number: "".join(chr(97 + int(digit)) for digit in str(number))),
    ],
)
def test_an_identifier_that_recurs_names_the_groups_and_is_no_column(name, spell):
    dataset = load(snapshots(name, spell))
    assert_grouped_by_customer(dataset)
    assert names(dataset) == ["plan", "fee", "age", "tenure"]
    assert f"Grouped by {name!r}" in " ".join(dataset.notes)


def test_an_identifier_that_was_dropped_still_names_the_groups():
    frame = snapshots("customer_id", int).with_columns(
        fee=np.arange(750) / 7, age=np.arange(750) % 9
    )
    assert_grouped_by_customer(load(frame, drop=["customer_id"]))


def test_snapshots_are_found_without_an_identifier():
    dataset = load(snapshots())
    assert_grouped_by_customer(dataset)
    assert "in all but 'tenure'" in dataset.notes[-1]
    assert not dataset.has_copies


def test_identifiers_within_the_subject_are_left_out_with_it():
    frame = snapshots("user_id", int).with_columns(order_id=np.arange(750) % 300)
    dataset = load(frame)
    assert_grouped_by_customer(dataset)
    assert names(dataset) == ["plan", "fee", "age", "tenure"]


def test_guests_are_not_one_subject():
    ids = [f"u{row % 150}" if row % 150 < 100 else "guest" for row in range(750)]
    groups = load(snapshots().with_columns(user_id=pl.Series(ids))).examples.groups
    assert np.bincount(groups).max() == 5


def test_the_user_can_keep_an_identifier():
    frame = snapshots("customer_id", "C{}".format)
    plain = load(frame, group="none")
    assert plain.examples.groups is None
    assert "customer_id" in names(plain)
    assert "customer_id" in names(load(frame, types={"customer_id": "category"}))


def test_an_identifier_that_live_takes_stays_in_the_schema_and_is_hidden():
    frame = snapshots("customer_id", "C{}".format)
    live = load(frame, group="none")
    dataset = load(frame, inherit=(live.input, live.output))
    assert_grouped_by_customer(dataset)
    assert [names(dataset)[place] for place in dataset.hidden] == ["customer_id"]


@pytest.mark.parametrize("name", ["shop", "store_id", "StoreID", "postcode", "zip", "product_code"])
def test_a_shop_or_a_postcode_is_a_feature(name):
    dataset = load(snapshots(name, "A{}".format))
    assert dataset.examples.groups is None
    assert name in names(dataset)


@pytest.mark.parametrize("name", ["visits_per_user", "num_child", "family", "customer_type"])
def test_an_amount_or_a_kind_is_no_identifier(name):
    values = np.random.default_rng(1).geometric(0.3, 600)
    dataset = load(customers(600).with_columns(pl.Series(name, values)))
    assert dataset.examples.groups is None


@pytest.mark.parametrize("times", [1, 4])
def test_copies_of_a_class_are_found(times):
    once = customers(400)
    rare = once.filter(pl.col("left") == "yes").head(30)
    frame = pl.concat([once.filter(pl.col("left") == "no"), *[rare] * (1 + times)])
    dataset = load(frame.with_row_index("id"))
    assert np.bincount(dataset.examples.groups).max() == 1 + times
    assert f"{30 * times} rows are copies" in dataset.notes[-1]


@pytest.mark.parametrize("noise", [0, 0.3])
@pytest.mark.parametrize("seed", range(5))
def test_a_table_of_small_columns_repeats_itself_by_chance(seed, noise):
    random = np.random.default_rng(seed)
    a, b, c = random.integers([[4], [6], [8]], size=(3, 1500))
    y = (a + b > c) ^ (random.random(1500) < noise)
    assert load(pl.DataFrame({"a": a, "b": b, "c": c, "y": y}), "y").examples.groups is None


def days(first, count, rows=300):
    return np.datetime64(first) + np.random.default_rng(0).integers(count, size=rows)


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"ordered": days("2024-01-01", 300)}, ("ordered",)),
        ({"dob": days("2015-01-01", 900)}, None),
        ({"hire_date": days("2015-01-01", 900)}, None),
        ({"d": days("1940-01-01", 20_000)}, None),
        ({"d": np.sort(days("1940-01-01", 20_000))}, ("d",)),
        ({"joined": days("2020-01-01", 900), "seen": days("2024-01-01", 90)}, ("seen",)),
        ({"cancelled": [None, "2024-03-01", "2024-03-09"] * 100}, None),
        ({"year": [2021, 2022, 2023] * 100}, None),
        ({"Yr Sold": [2021, 2022] * 150, "Mo Sold": [1, 5, 9] * 100}, ("Yr Sold", "Mo Sold")),
        ({"year_built": [1990, 2001] * 150, "month": [1, 5, 9] * 100}, None),
    ],
)
def test_which_date_says_when_a_row_happened(columns, expected):
    time = load(customers(300).hstack(pl.DataFrame(columns))).time
    assert (time and time.names) == expected


def test_a_date_is_put_together_from_its_parts():
    parts = {"year": 2024, "month": pl.Series(["Feb", "march"] * 150), "day_of_month": 29}
    time = load(customers(300).with_columns(**parts)).time
    assert time.values[:2].astype("datetime64[D]").astype(str).tolist() == [
        "2024-02-29",
        "2024-03-29",
    ]


def test_a_dropped_date_still_says_when_unless_time_is_none():
    frame = customers(300).with_columns(at=days("2024-01-01", 300).astype(str))
    assert load(frame, drop=["at"]).time.names == ("at",)
    assert load(frame, time="none").time is None


@pytest.mark.parametrize(
    ("name", "draw", "task"),
    [
        ("y", lambda random: random.poisson(0.6, 900), "regression"),
        ("y", lambda random: random.poisson(3, 900), "regression"),
        ("y", lambda random: random.poisson(8, 900).clip(0, 18), "regression"),
        ("y", lambda random: random.geometric(0.5, 900), "regression"),
        ("num_rooms", lambda random: random.integers(1, 5, 900), "regression"),
        ("y", lambda random: random.integers(10, size=900), "classification"),
        ("number", lambda random: random.integers(10, size=900), "classification"),
        ("y", lambda random: 3 + random.binomial(6, 0.5, 900), "classification"),
        ("y", lambda random: random.choice(3, 900, p=[0.9, 0.08, 0.02]), "classification"),
        ("label", lambda random: random.poisson(0.6, 900), "classification"),
    ],
)
def test_counts_are_amounts_and_numbered_classes_are_not(name, draw, task):
    frame = customers(900).with_columns(pl.Series(name, draw(np.random.default_rng(0))))
    assert load(frame, name).examples.task == task
