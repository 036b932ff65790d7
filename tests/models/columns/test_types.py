"""What every type of column promises."""

import random
import unicodedata
from typing import get_args

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from milliner_models.columns.cells import UnreadableCell
from milliner_models.columns.registry import COLUMN_TYPES, type_of
from milliner_models.columns.table import Table
from milliner_models.errors import InvalidInput
from milliner_models.spec.schema import Column, ColumnTypeName, Spelling

COLUMNS = [
    Column("x", "number", example=3),
    Column("x", "number", example=1),
    Column("x", "number", offset=1.7e9, unit="mm"),
    Column("x", "number", spelling=Spelling(",", currency="€"), range=(0, 60)),
    Column("x", "number", spelling=Spelling(thousands=True, multipliers=True, gaps=("jan",))),
    Column("x", "number", spelling=Spelling(percent=True), range=(0, 0.9)),
    Column("x", "number", spelling=Spelling(), unit="duration"),
    Column("x", "number", spelling=Spelling(), unit="time of day"),
    Column("x", "date", offset=19_700, spelling=Spelling(date_order="m/d/y", timezone="local")),
    Column(
        "x", "date", offset=19_700, spelling=Spelling(timezone="Asia/Tokyo"), unit="epoch seconds"
    ),
    Column("x", "date", offset=19_700),
    Column("x", "date", offset=19_700, unit="spreadsheet days"),
    Column("x", "category", categories=("1", "12", "NA", "yes")),
]
TEXT = Column("x", "text")
PIECES = [*"0125.,,  -−+()$€%'e_/:T１", "000", "12", "234", "2024", "Jan", "mm", "yes", "NA", "inf"]
texts = st.lists(st.sampled_from(PIECES), max_size=7).map("".join)


def alone(kind, cell):
    try:
        return kind.read_cell(cell)
    except UnreadableCell as problem:
        return "uncertain" if "could" in str(problem) else "refused"


def in_a_column(kind, cells):
    series = pl.Series("x", cells)
    try:
        return kind.read_column(series, Table([series], len(series)))[0]
    except InvalidInput:
        return "refused"


def test_the_schema_and_these_tests_know_every_type():
    tested = {column.type for column in [*COLUMNS, TEXT]}
    assert set(COLUMN_TYPES) == set(get_args(ColumnTypeName)) == tested


@pytest.mark.parametrize(
    "column", [*COLUMNS, TEXT], ids=lambda column: f"{column.type}-{column.unit}"
)
@settings(max_examples=80)
@given(texts | st.integers(-10, 100_000) | st.floats() | st.booleans())
def test_a_column_is_read_as_its_cells_are(column, cell):
    kind = type_of(column)
    if (expected := alone(kind, cell)) != "uncertain":
        np.testing.assert_equal(in_a_column(kind, [cell]), expected)
    elif column.spelling:
        assert in_a_column(kind, [cell]) == "refused"


@pytest.mark.parametrize("column", COLUMNS, ids=lambda column: f"{column.type}-{column.unit}")
def test_values_are_written_back_as_they_are_read(column):
    kind = type_of(column)
    made_up = kind.made_up_values(np.random.default_rng(0), 50).round(2)
    values = np.float32([*(abs(made_up) if column.unit == "time of day" else made_up), np.nan])
    cells = kind.to_cells(values)
    np.testing.assert_allclose(kind.read_column(cells, Table([cells], 51)), values, atol=1e-6)
    shown = [kind.read_cell(kind.show(value)) for value in values[:-1]]
    np.testing.assert_allclose(shown, values[:-1], atol=1e-5)


@pytest.mark.parametrize("text", ["2024-02-01", "2021-02-01 09:31", "2023-12-10 09:31:05"])
def test_a_date_is_shown_as_briefly_as_it_can_be(text):
    kind = type_of(Column("x", "date", offset=19_700))
    assert kind.show(np.float32(kind.read_cell(text))) == text


def test_every_currency_symbol_is_known():
    kind = type_of(COLUMNS[0])
    symbols = [sign for sign in map(chr, range(0x10000)) if unicodedata.category(sign) == "Sc"]
    assert {alone(kind, f"{sign}5") for sign in symbols} == {"uncertain"}
    assert {in_a_column(kind, [f"5 {sign}"]) for sign in symbols} == {5}


@pytest.mark.parametrize("column", COLUMNS[:-1])
def test_a_huge_text_is_refused_without_being_searched(column):
    """The patterns would need hours for these."""
    for text in ("(" + "1" * 2_000_000 + "x", "1 1" + " " * 2_000_000 + "x"):
        assert alone(type_of(column), text) == "refused"


SAMPLES = [
    *("03/04/2024 5:06 PM", "31.12.99 23:59:59,5", "Sun, 31 Mar 2024 02:30:00 +0100", "20240229"),
    *(
        "2024-11-03 01:30 EST",
        "2024-03-31T01:15:00.25-04:30",
        "29-Feb-24",
        "2024年2月9日",
        "1706659200",
    ),
    *(
        "1.234,50 €",
        "(1,234.50)",
        "12,5 %",
        "50.821",
        "1,5e3",
        "$1.2K",
        "1h 30m",
        "23:59:01",
        "45322",
    ),
]


@pytest.mark.parametrize("column", COLUMNS[:-1], ids=lambda column: f"{column.type}-{column.unit}")
def test_cells_with_a_slip_are_read_among_others_as_they_are_alone(column):
    chance, kind, cells = random.Random(0), type_of(column), []
    for _ in range(1500):
        letters = list(chance.choice(SAMPLES))
        for _ in range(chance.randint(0, 2)):
            letters[chance.randrange(len(letters))] = chance.choice([*"00112233456789 .,-٣\0", ""])
        cells.append("".join(letters))
    found = {cell: alone(kind, cell) for cell in cells}
    taken = [cell for cell in cells if not isinstance(found[cell], str)]
    series = pl.Series("x", cells)
    parsed = kind.parse_series(series, table := Table([series], len(series)))
    assert all(parsed.unread[row] for row, cell in enumerate(cells) if isinstance(found[cell], str))
    values = kind.read_column(pl.Series("x", taken * 30), table)
    np.testing.assert_array_equal(values, [found[cell] for cell in taken] * 30)
