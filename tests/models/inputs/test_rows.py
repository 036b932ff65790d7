from datetime import date, time, timedelta
from decimal import Decimal

import numpy as np
import pytest

from milliner_models.errors import InvalidInput
from milliner_models.inputs.rows import RowDecoder
from milliner_models.spec.batch import Notice
from milliner_models.spec.schema import Column, TableInput

TABLE = TableInput(
    (
        Column("body_mass", "number", example=3000),
        Column("code", "category", categories=("007", "7", "Red", "red", "São Paulo")),
        Column("flipper_length", "number", optional=True, had_gaps=True, offset=1e9),
        Column("day", "date", optional=True, had_gaps=True),
    )
)
ROW = {"body_mass": 1, "code": "007", "flipper_length": 1e9 + 0.5, "day": "1970-01-03"}
decode = RowDecoder(TABLE).decode


def refusal(*rows):
    with pytest.raises(InvalidInput) as raised:
        decode(rows)
    return raised.value


@pytest.mark.parametrize(
    "row",
    [
        ROW,
        list(ROW.values()),
        dict(reversed(ROW.items())),
        {f" {key.upper().replace('_', ' ')}": value for key, value in ROW.items()},
        ROW | {"id": [1, 2], "body_mas": 9, "Body Mass": 9},
        ROW | {"body_mass": "1.0", "code": " 007 ", "day": "1970-01-03T02:00:00+02:00"},
        ROW | {"body_mass": np.float32(1), "code": np.str_("007"), "day": date(1970, 1, 3)},
        ROW | {"body_mass": timedelta(seconds=1)},
        ROW | {"body_mass": np.timedelta64(10**9, "ns")},
        ROW | {"body_mass": Decimal(1), "day": np.datetime64("1970-01-03", "ns")},
    ],
)
def test_spellings_of_one_row_agree(row):
    batch = decode([row])
    assert (batch.values.tolist(), batch.warnings) == ([[1, 0, 0.5, 2]], [])


@pytest.mark.parametrize(
    ("given", "code"), [(7, 1), (7.0, 1), ("7.0", 1), ("Red", 2), ("red", 3), ("SÃO  paulo", 4)]
)
def test_categories_match_exactly_first(given, code):
    assert decode([ROW | {"code": given}]).values[0, 1] == code


@pytest.mark.parametrize(
    ("field", "value", "code"),
    [
        ("code", "RED", "unseen_category"),
        ("code", "", "unexpected_missing"),
        ("code", None, "unexpected_missing"),
        ("body_mass", None, "unexpected_missing"),
        ("body_mass", float("nan"), "unexpected_missing"),
        ("flipper_length", float("inf"), "unexpected_missing"),
        ("flipper_length", 1e39, "unexpected_missing"),
        ("flipper_length", 10**400, "unexpected_missing"),
        ("flipper_length", None, None),
    ],
)
def test_gaps_and_unseen_categories_are_missing_values(field, value, code):
    batch = decode([ROW, ROW | {field: value}])
    assert np.isnan(batch.values[1, list(ROW).index(field)])
    assert batch.warnings == ([Notice(1, field, code)] if code else [])


def test_only_optional_keys_may_be_absent():
    assert np.isnan(decode([{"body_mass": 1, "code": "7", "id": 3}]).values[0, 2:]).all()
    error = refusal(ROW, {"code": "7"})
    assert (error.code, error.row, error.field) == ("missing_field", 1, "body_mass")


def test_a_near_miss_names_both_spellings():
    error = refusal({"body_mass": 1, "code": "7", "fliper_length": 3})
    assert error.code == "misspelt_field"
    assert "'flipper_length'" in str(error) and "'fliper_length'" in str(error)


def test_two_loose_spellings_of_one_field_are_refused():
    assert refusal({"Body Mass": 1, "BODY_MASS": 2, "code": "7"}).code == "duplicate_field"


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("body_mass", "heavy"),
        ("body_mass", "1_000"),
        ("body_mass", "1,500"),
        ("body_mass", True),
        ("body_mass", [1]),
        ("code", {"a": 1}),
        ("day", 19000),
        ("day", "01/02/2024"),
    ],
)
def test_a_wrong_value_names_its_row_and_field(field, value):
    error = refusal(ROW, ROW | {field: value})
    assert (error.code, error.row, error.field) == ("invalid_value", 1, field)


@pytest.mark.parametrize("row", [[1, "7"], "text", None, 3])
def test_a_row_of_another_shape_is_refused(row):
    assert refusal(row).code == "invalid_row"


@pytest.mark.parametrize("count", [1, 50])
def test_a_column_with_a_unit_takes_it_and_bare_numbers(count):
    columns = (
        Column("length", "number", unit="mm"),
        Column("at", "number", unit="time of day"),
        Column("day", "date", unit="spreadsheet days"),
    )
    rows = [["39.5 mm", "09:30", 25571], [39.5, time(9, 30), "1970-01-03"], [39.5, 34200, 25571.0]]
    batch = RowDecoder(TableInput(columns)).decode(rows * count)
    assert batch.values.tolist() == [[39.5, 34200, 2]] * 3 * count


def test_warnings_are_capped_and_no_rows_is_no_error():
    assert len(decode([ROW | {"code": "new"}] * 500).warnings) == 100
    assert decode([]).values.shape == (0, 4)
