"""Amounts with units, times of day and spreadsheets' dates: read rightly or refused."""

import datetime as dt
import io

import numpy as np
import polars as pl
import pytest
import xlsxwriter

from milliner_models.columns.number.durations import parse_time_of_day
from milliner_models.columns.registry import type_of
from milliner_models.errors import InvalidInput
from milliner_models.inputs.encoder import encode_frame
from milliner_training.data.tables import load_table


def csv(cells, name="x"):
    rows = (f'"{cells[n % len(cells)]}",{n % 7},{n % 2}' for n in range(60))
    return "\n".join([f"{name},n,y", *rows]).encode()


def sheet(cells, style, **options):
    options["default_date_format"] = style
    with xlsxwriter.Workbook(file := io.BytesIO(), options) as book:
        page = book.add_worksheet()
        page.write_row(0, 0, ["x", "n", "y"])
        for n in range(60):
            page.write_row(n + 1, 0, [cells[n % len(cells)], n % 7, n % 2])
    return file.getvalue()


def trained(data, **options):
    dataset = load_table(data, targets=["y"], **options)
    np.testing.assert_array_equal(encode_frame(data, dataset.input).values, dataset.examples.X)
    return dataset


def first_values(data, dataset):
    return (
        encode_frame(data, dataset.input).values[:2, 0] + dataset.input.columns[0].offset
    ).tolist()


@pytest.mark.parametrize(
    ("cells", "unit", "values"),
    [
        (["39.5 mm", "40mm", "n/a"], "mm", [39.5, 40]),
        (["USD 5", "USD 7.50"], "USD", [5, 7.5]),
        (["-1.5 °C", "3 °C"], "°C", [-1.5, 3]),
        ([f"{n} m²" for n in range(20)], "m²", [0, 1]),
        (["9:30", "17:00:05", ""], "time of day", [34_200, 61_205]),
        (["12:30", "59:30"], "duration", [750, 3570]),
        (["12:30 AM", "12:30 pm"], "time of day", [1800, 45_000]),
    ],
)
def test_a_column_in_one_unit_is_of_numbers(cells, unit, values):
    dataset = trained(csv(cells))
    column = dataset.input.columns[0]
    assert (column.type, column.unit) == ("number", unit)
    assert first_values(csv(cells), dataset) == values
    assert [type_of(column).read_cell(cell) for cell in cells[:2]] == values
    as_json = encode_frame([[cell, 0] for cell in cells[:2]], dataset.input)
    assert as_json.values[:, 0].tolist() == values
    assert f"{cells[0]!r} is read as {values[0]}" in dataset.notes[0]


@pytest.mark.parametrize(
    "cells",
    [
        ["1.5 kg", "700 g"],
        ["1.5k", "2.5k"],
        ["4G", "5G"],
        ["1st", "2nd"],
        [f"{n:03}A" for n in [*range(20), 0, 0, 0]],
        [f"INV {n}" for n in [*range(20), 0, 0, 0]],
    ],
)
def test_mixed_units_and_codes_stay_text(cells):
    assert trained(csv(cells)).input.columns[0].type == "category"


def test_typed_times_are_times_of_day():
    times = [dt.time(9, 30), dt.time(17, 0, 5)]
    frame = pl.DataFrame({"x": times * 30, "n": np.arange(60) % 7, "y": [0, 1] * 30})
    sheets = [sheet(times, "hh:mm:ss", date_1904=old) for old in (False, True)]
    for data in (frame, frame.to_dicts(), *sheets):
        dataset = load_table(data, targets=["y"])
        assert dataset.input.columns[0].unit == "time of day"
        assert (
            dataset.examples.X[:2, 0].tolist() == first_values(frame, dataset) == [34_200, 61_205]
        )


SERIALS, DATES = [45_123, 45_200.5], ["2023-07-16", "2023-10-01T12:00"]


@pytest.mark.parametrize(
    ("name", "types"), [("signupDate", {}), ("signed_up", {}), ("x", {"x": "date"})]
)
def test_a_model_trained_on_a_spreadsheets_days_takes_both_spellings(name, types):
    dataset = trained(csv(SERIALS, name), types=types)
    assert dataset.input.columns[0].type == "date" and "read as 2023-07-16" in dataset.notes[0]
    for cells in (SERIALS, DATES, [SERIALS[0], DATES[1]]):
        assert first_values(csv(cells, name), dataset) == [19_554, 19_631.5]
    as_json = encode_frame([[SERIALS[0], 0], [DATES[1], 0]], dataset.input)
    np.testing.assert_array_equal(as_json.values[:, 0], dataset.examples.X[:2, 0])
    again = trained(csv(DATES, name), inherit=(dataset.input, dataset.output))
    assert again.input.columns[0].unit == "spreadsheet days"


@pytest.mark.parametrize(
    ("name", "cells"), [("salary", SERIALS), ("sales_to_date", SERIALS), ("date", [19_554, 19_631])]
)
def test_other_numbers_are_no_dates(name, cells):
    assert trained(csv(cells, name)).input.columns[0].type == "number"


@pytest.mark.parametrize(
    ("learned", "given"),
    [
        (["39.5 mm", "40 mm"], csv(["3.9 cm"])),
        ([39.5, 40], csv(["3.9 cm"])),
        (["9:30", "17:00"], csv([0.396])),
        (["9:30", "17:00"], sheet([0.396], "0")),
        ([0.396, 0.7], csv(["9:30"])),
        ([0.396, 0.7], sheet([dt.time(9, 30)], "hh:mm")),
        (DATES, csv(SERIALS)),
        (DATES, sheet([45_123], "0")),
        (DATES, sheet([dt.date(2023, 7, 16), 45_123], "yyyy-mm-dd")),
        (SERIALS, csv(DATES)),
        (SERIALS, sheet([dt.date(2023, 7, 16)], "yyyy-mm-dd")),
        (SERIALS, sheet([45_123, dt.date(2023, 7, 16)], "yyyy-mm-dd")),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else str(value[0]),
)
def test_a_spelling_that_training_cannot_vouch_for_is_refused(learned, given):
    with pytest.raises(InvalidInput, match=r"'x' is .*, which is not a"):
        encode_frame(given, trained(csv(learned)).input)


def test_whole_numbers_can_be_named_dates():
    dataset = trained(sheet([20240131, 20240201], "0"), types={"x": "date"})
    assert first_values(csv([20240131, "2024-02-01"]), dataset) == [19_753, 19_754]


def test_an_hour_after_noon_is_not_in_the_morning():
    assert parse_time_of_day("13:30 AM") is None
    assert parse_time_of_day("13:30 PM") == parse_time_of_day("1:30 PM") == 48_600
