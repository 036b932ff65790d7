"""What training takes each column to be."""

import numpy as np
import pandas as pd
import pytest

from milliner_models.errors import InvalidInput
from milliner_models.inputs.encoder import encode_frame
from milliner_models.spec.schema import Classification, Multilabel, Regression
from milliner_training.data.tables import infer_input, load_labelled, load_table

ROWS = 60


def table(**columns):
    """CSV in which each column repeats its cells. `n` is an ordinary feature, `y` the target."""
    columns = {"n": [3, 1, 4, 1.5, 9, 2, 6], "y": ["a", "b"]} | columns
    cells = [[str(c[row % len(c)]) for c in columns.values()] for row in range(ROWS)]
    return "\n".join(map(",".join, [columns, *cells])).encode()


def load(content, **options):
    dataset = load_table(content, **{"targets": ["y"]} | options)
    again = load_labelled(content, dataset.input, dataset.output)
    assert again.X.tobytes() == dataset.examples.X.tobytes()
    np.testing.assert_array_equal(again.y, dataset.examples.y)
    return dataset


def column(cells, **options):
    dataset = load(table(x=cells), **options)
    assert dataset.input.columns[-1].name == "x", dataset.notes
    return dataset.input.columns[-1], dataset.examples.X[:, -1], " ".join(dataset.notes)


def names(dataset):
    return [column.name for column in dataset.input.columns]


@pytest.mark.parametrize(
    "cells",
    [
        [*range(100, 130), "twelve", *range(29)],
        [1, 2, 3] * 10 + ["twelve"] + [1] * 29,
        [*range(100, 130), *["twelve"] * 30],
        [f"2024-01-{day:02}" for day in range(1, 31)] + ["twelve"],
    ],
)
def test_a_stray_word_is_named_and_can_be_allowed(cells):
    with pytest.raises(InvalidInput, match=r"line 32.*'x' is 'twelve'.*x=category") as caught:
        load(table(x=cells))
    assert (caught.value.row, caught.value.field) == (30, "x")
    assert column(cells, types={"x": "category"})[0].type == "category"


def test_levels_that_are_mostly_digits_are_categories_with_a_note():
    described, _, notes = column([1, 2, 3, "4+"])
    assert described.categories == ("1", "2", "3", "4+") and "such as '4+'" in notes


@pytest.mark.parametrize(
    ("cells", "categories"),
    [
        (["007", "7", "8"], ("007", "7", "8")),
        (["Europe", "NA", "Asia"], ("Asia", "Europe", "NA")),
        (["None", "mild", "N/A", ""], ("None", "mild")),
        (["red", "red", " Red", "blue ", "blue", "BLUE", "red"], ("blue", "red")),
        (["yes", "yes", "Y", "no", "no", "false"], ("no", "yes")),
        (["mB", "MB", "kB"], ("MB", "kB", "mB")),
        (["Polish", "polish", "wax", "wax"], ("Polish", "polish", "wax")),
        (["Polish", "Polish", "polish", "polish", "wax", "wax"], ("Polish", "wax")),
        (["1.2.10", "1.3.10", "2.0.1"], ("1.2.10", "1.3.10", "2.0.1")),
        ([2**62, 2**62 + 1], (str(2**62), str(2**62 + 1))),
        (["ticked", ""], ("ticked",)),
    ],
)
def test_categories(cells, categories):
    assert column(cells)[0].categories == categories


def test_na_is_a_gap_where_the_numbers_use_it_unless_it_is_among_codes():
    dataset = load(table(n=[1, 2, "NA"], sex=["M", "F", "NA"], country=["NO", "NA", "US"]))
    assert [c.categories for c in dataset.input.columns] == [(), ("F", "M"), ("NA", "NO", "US")]


def test_infinities_are_gaps_with_a_note():
    described, values, notes = column([1, "inf", "-Infinity", "1e39", 2])
    np.testing.assert_array_equal(values[:5], [1, np.nan, np.nan, np.nan, 2])
    assert described.optional and "36 infinite" in notes


@pytest.mark.parametrize("base", [20_240_100, 1_700_000_000, 10**15, 123456789.25])
def test_large_close_values_stay_apart(base):
    described, values, _ = column([base + step for step in range(7)])
    assert (values[:7].astype(float) + described.offset).tolist() == [base + n for n in range(7)]


def test_ordinary_numbers_have_no_offset():
    frame = pd.DataFrame(np.random.default_rng(0).normal([0, 1000, 5e7], [1, 10, 2e7], (20_000, 3)))
    assert [c.offset for c in infer_input(frame.round({2: 0}))[0].columns] == [0, 0, 0]


def test_useless_columns_are_left_out_with_the_reason():
    scattered = [n * 7919 % 1009 for n in range(ROWS)]
    columns = {
        "": range(ROWS),
        "row": range(ROWS),
        "userId": scattered,
        "email": [f"{n}@example.com" for n in scattered],
        "same": [5],
        "blank": [""],
        "paid": scattered,
        "shop_id": [1, 2, 3],
    }
    dataset = load(table(**columns))
    assert names(dataset) == ["n", "paid", "shop_id"]
    reasons = ["no name", "identifier", "identifier", "identifier", "one value", "empty"]
    assert all(reason in note for reason, note in zip(reasons, dataset.notes, strict=True))
    assert "userId" in names(load(table(**columns), types={"userid": "number"}))


@pytest.mark.parametrize(
    ("cells", "classes"),
    [
        (["TRUE", "false"], (False, True)),
        ([10, 2], (2, 10)),
        (["1.0", "0.0", "1"], (0, 1)),
        ([1, 0, "NA", "-"], (0, 1)),
        (["True", "False", "None"], (False, True)),
        ([0.5, 1.5], (0.5, 1.5)),
        (["1", "01"], ("01", "1")),
        (["猫", "Zoë", "None", "NA"], ("NA", "None", "Zoë", "猫")),
    ],
)
def test_labels_keep_their_value_and_type(cells, classes):
    dataset = load(table(y=cells))
    assert repr(dataset.output.classes) == repr(classes)
    first = dataset.output.classes[dataset.examples.y[0]]
    assert str(cells[0]).lower().startswith(str(first).lower())


def test_labels_that_arrive_as_text_stay_text():
    rows = [{"n": n % 5, "y": str(n % 2)} for n in range(ROWS)]
    assert load(rows).output.classes == ("0", "1")


def test_the_task_is_inferred_unless_given():
    assert isinstance(load(table(y=range(5))).output, Classification)
    assert isinstance(load(table(y=range(5)), task="regression").output, Regression)
    dataset = load(table(y=[1e9 + 0.5, 1e9 + 1.5, 1e9 + 2.5]))
    assert dataset.examples.y[:2].tolist() == [1e9 + 0.5, 1e9 + 1.5]
    assert dataset.output.spread == pytest.approx((2 / 3) ** 0.5)
    several = load(table(y=["yes", "no"], z=[0, 0, 1]), targets=["z", "y"])
    assert several.output == Multilabel(("z", "y"))
    assert several.examples.y[:3].tolist() == [[0, 1], [0, 0], [1, 1]]


def test_rows_without_a_target_are_left_out_in_order():
    dataset = load(table(n=range(100, 160), y=["a", "", "b"], x=["p", "only", "q"]))
    assert dataset.examples.X[:4, 0].tolist() == [100, 102, 103, 105]
    assert dataset.input.columns[1].categories == ("p", "q")
    assert dataset.notes == ["Left out 20 rows with no value for the target."]


def test_a_class_with_one_row_is_reported_and_kept_only_if_it_is_a_number_or_one_of_two():
    dataset = load(table(y=["rare", *["a", "b"] * 30]))
    assert dataset.output.classes == ("a", "b") and "'rare'" in dataset.notes[0]
    with pytest.raises(InvalidInput, match="none of the classes"):
        load_labelled(table(y=["new", "new", *["a", "b"] * 30]), dataset.input, dataset.output)
    for cells, classes in (([9, *[1, 2] * 30], (1, 2, 9)), (["rare", *"a" * 60], ("a", "rare"))):
        dataset = load(table(y=cells))
        assert dataset.output.classes == classes and "one row" in dataset.notes[0]
    with pytest.raises(InvalidInput, match="one class, 'a', apart from"):
        load(table(y=["rare", "odd", *"a" * 60]))


def test_more_columns_than_rows():
    values = np.random.default_rng(0).normal(size=(6, 300))
    dataset = load(pd.DataFrame(values).add_prefix("x").assign(y=list("ababab")))
    np.testing.assert_array_equal(dataset.examples.X, values.astype(np.float32))


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (table(y=["a"]), {}, "one class, 'a'"),
        (table(y=[""]), {}, "No row has a value for the target"),
        (table(y=[4]), {"task": "regression"}, "is 4 in every row"),
        (table(), {"task": "regression"}, "'a', which is not a number"),
        (table(y=[*range(30), "inf"]), {}, "line 32.*too large"),
        (table(y=[f"t{n}" for n in range(ROWS)]), {}, "Every row has a different"),
        (table(z=[0, 1]), {"targets": ["y", "z"]}, "'a', which is not 0 or 1"),
        (table(species=["a", "b"]), {"targets": ["speceis"]}, "Did you mean 'species'"),
        (table(), {"drop": ["elsewhere"]}, "--drop 'elsewhere'.*'n', 'y'"),
        (table(), {"drop": ["n"]}, "no column to learn from"),
        (table(x=[1, 2]).replace(b"x", b"n"), {}, "Two columns are called 'n'"),
        (table(t=["2024-01-01", ""]), {"time": "t"}, "line 3.*no time"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_awkward_data_is_refused_with_the_cause(content, options, message):
    with pytest.raises(InvalidInput, match=message):
        load(content, **options)


def test_groups_and_times():
    content = table(user=["ann", "bob", "Ann", "", ""], at=["1970-01-03", "1970-01-02"])
    dataset = load(content, group="user", time="at")
    assert names(dataset) == ["n", "at"]
    groups = dataset.examples.groups
    assert groups[0] == groups[2] and len(set(groups[:5])) == 4
    assert dataset.examples.times[:2].tolist() == [2, 1]


def test_a_retrained_model_inherits_the_live_schema():
    dates = ["2024-01-01", "2024-03-01"]
    first = table(y=["b", "c", "d"], code=["x", "7"], gap=[1, ""], day=dates, year=[2024])
    live = load(first)
    second = table(Y=["D", "B"], year=[2025], DAY=["2025-06-01"], gap=[5], code=[7, 8])
    again = load(second.replace(b"n,y,", b"n,,"), inherit=(live.input, live.output))
    assert names(again) == ["n", "code", "gap", "day"] and again.output == live.output
    _, code, gap, day = again.input.columns
    assert (code.type, gap.optional, gap.had_gaps) == ("category", True, False)
    assert day.offset == live.input.columns[3].offset
    assert again.examples.y[:2].tolist() == [2, 0]


def test_a_new_class_comes_after_the_live_ones():
    live = load(table(y=["b", "c"]))
    again = load(table(y=["a", "c", "b"]), inherit=(live.input, live.output))
    assert again.output.classes == ("b", "c", "a")
    assert again.examples.y[:3].tolist() == [2, 1, 0]


def test_labelled_rows_with_an_unknown_class_are_refused():
    live = load(table())
    with pytest.raises(InvalidInput, match="'c', which is none of the classes"):
        load_labelled(table(y=["a", "c"]), live.input, live.output)


def test_a_frame_keeps_all_its_columns():
    frame = pd.DataFrame(
        {
            "id": range(30),
            "same": 1.0,
            "blank": None,
            "code": pd.Categorical(["1", "2", None] * 10),
            "count": pd.array([1, None, 3] * 10, "Int64"),
            "at": pd.to_datetime(["2024-01-01T01:00+01:00", None, None] * 10),
            "took": pd.to_timedelta([1, 1.5, None] * 10, "min"),
        }
    )
    input, X = infer_input(frame)
    assert [c.type for c in input.columns] == [
        *["number"] * 3,
        "category",
        "number",
        "date",
        "number",
    ]
    assert input.columns[-2].example == "2024-01-01T01:00:00"
    np.testing.assert_array_equal(X[1], [1, 1, np.nan, 1, np.nan, np.nan, 90])
    np.testing.assert_array_equal(encode_frame(frame, input).values, X)


def test_estimators_can_refuse_what_float32_cannot_hold():
    good, bad = (pd.DataFrame({"kind": ["a", "b"], "x": [1, last]}) for last in (2, 1e39))
    input, _ = infer_input(good)
    for read in (infer_input, lambda frame: encode_frame(frame, input, refuse_huge=True)):
        with pytest.raises(InvalidInput, match="Row 1: 'x' is infinite or too large"):
            read(bad)


def test_percentages_are_shares_and_the_user_is_told():
    _, values, notes = column(["12.5%", "50 %"])
    assert values[:2].tolist() == [0.125, 0.5] and "'12.5%' is read as 0.125" in notes


def test_a_column_of_lists_is_left_out():
    rows = [{"n": n % 5, "tags": ["a"] if n % 3 else None, "y": n % 2} for n in range(ROWS)]
    assert "'tags': it holds lists" in load(rows).notes[0]
    with pytest.raises(InvalidInput, match=r"Row 1.*not a single value"):
        load(rows, types={"tags": "category"})


def test_only_a_column_of_zeros_and_ones_takes_yes_and_no():
    dataset = load(table(flag=[0, 0, 1], gain=[0, 0, 0, 500]))
    assert encode_frame(table(flag=["no", "yes"], gain=[0]), dataset.input).values[1, 1] == 1
    with pytest.raises(InvalidInput, match="'gain' is 'no'"):
        encode_frame(table(flag=[0], gain=["no"]), dataset.input)


def test_one_padded_amount_is_a_number_and_one_padded_postcode_is_not():
    assert column([*range(5, 64), "05"])[0].type == "number"
    assert column([*range(90210, 90239), *[90210] * 30, "02134"])[0].type == "category"


def test_values_that_float32_takes_for_zero_are_named():
    assert "20 values too near 0" in column([0, 1e-60, 0.5])[2]


def test_a_databases_zero_date_is_a_gap():
    described = column(["2024-01-05", "0000-00-00", "2024-03-05"])[0]
    assert (described.type, described.had_gaps) == ("date", True)


def test_numbers_that_pandas_holds_as_categories_are_categories():
    codes = [10, 30, 20] * 20
    frame = pd.DataFrame({"shop": codes, "y": codes}, dtype="category")
    dataset = load(frame.assign(grade=pd.Categorical(codes, ordered=True)))
    assert [c.categories for c in dataset.input.columns] == [("10", "20", "30"), ()]
    assert dataset.output.classes == (10, 20, 30)


@pytest.mark.parametrize("changed", [{"n": ["low", "high"]}, {"y": range(ROWS)}])
def test_what_does_not_fit_the_live_schema_names_the_way_out(changed):
    live = load(table())
    with pytest.raises(InvalidInput, match="--new-schema starts afresh"):
        load(table(**changed), inherit=(live.input, live.output))
