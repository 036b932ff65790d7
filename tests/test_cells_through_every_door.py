"""One table of cells, sent through every door to models that answer with what they were given."""

import random
from datetime import date

import numpy as np
import pytest
from msgspec import structs

import milliner
from milliner_models.spec.predictions import Notice
from milliner_models.spec.schema import Column, Spelling
from tests.support.doors import DOORS, TABLE_DOORS, open_doors

COLUMNS = {
    "number": Column("x", "number", example=3),
    "gappy": Column("x", "number", optional=True, had_gaps=True, example=3),
    "offset": Column("x", "number", offset=1.7e9, example=1.7e9),
    "flag": Column("x", "number", example=1),
    "length": Column("x", "number", example=3, unit="mm"),
    "clock": Column("x", "number", example=3, unit="time of day", spelling=Spelling()),
    "date": Column("x", "date", offset=19_700),
    "serial": Column("x", "date", offset=19_700, unit="spreadsheet days"),
    "category": Column("x", "category", categories=("007", "1", "1.5", "NA", "Red", "São Paulo")),
    # Most of those above are as 0.2.0 stored them, with no spelling.
    "points": Column("x", "number", example=30, spelling=Spelling(), range=(1, 60)),
    "commas": Column("x", "number", example=30, spelling=Spelling(","), range=(1, 60)),
    "euros": Column("x", "number", spelling=Spelling(",", True, currency="€"), range=(0, 90_000)),
    "rate": Column("x", "number", example=0.5, spelling=Spelling(percent=True), range=(0, 0.9)),
    "age": Column("x", "number", had_gaps=True, spelling=Spelling(gaps=("unknown",))),
    "span": Column("x", "number", unit="duration", spelling=Spelling(), range=(0, 9000)),
    "local": Column(
        "x", "date", offset=19_700, spelling=Spelling(date_order="d/m/y", timezone="local")
    ),
    "paris": Column(
        "x",
        "date",
        offset=19_700,
        unit="epoch milliseconds",
        spelling=Spelling(timezone="Europe/Paris"),
    ),
    "answer": Column("x", "category", categories=("no", "yes")),
}
TABLES = {name: [column, Column("n", "number", example=3)] for name, column in COLUMNS.items()}
TABLES["all"] = [structs.replace(column, name=name) for name, column in COLUMNS.items()]
TABLES["optional"] = [
    Column(name, "number", name != "n", name != "n") for name in ("n", "m", "age", "home.rooms")
]
REFUSED, MISSING, UNSEEN = "invalid_value", "unexpected_missing", "unseen_category"
FAR = "out_of_range"
JANUARY_31 = (date(2024, 1, 31) - date(1970, 1, 1)).days - 19_700

# A column, a cell, and what the engine sees (None for a gap), or the warning or the error.
CELLS = [
    *[("number", cell, 12) for cell in (12, 12.0, "12", " 12 ", "+12", "1.2e1", "１２")],
    *[("number", cell, -12) for cell in (-12, "-12", "−12", "(12)", "12-")],
    *[("number", cell, 1234.5) for cell in ("1,234.5", "1 234,5", "1'234.5")],
    ("number", "2,5", 2.5),
    ("number", "1.125", 1.125),
    ("number", "12,34,567", 1_234_567),
    *[("number", cell, MISSING) for cell in (None, "", "NA", "n/a", "NaN", "-", "inf", 1e39)],
    *[("number", cell, REFUSED) for cell in ("heavy", "1_000", "0x10", "1.2.3", "12 kg", "yes")],
    ("number", True, REFUSED),
    *[("gappy", cell, None) for cell in (None, "", " ", "null", "#DIV/0!")],
    ("gappy", "1e39", MISSING),
    *[("offset", cell, 1.5) for cell in (1_700_000_001.5, "1700000001.5", "1,700,000,001.5")],
    *[("flag", cell, 1) for cell in (1, True, "1", "true", "Yes", "Y")],
    *[("flag", cell, 0) for cell in (0, False, "no", "OFF")],
    ("flag", 2, 2),
    ("flag", "maybe", REFUSED),
    *[("length", cell, 39.5) for cell in (39.5, "39.5", "39.5 mm", "39.5mm", "39,5 mm")],
    *[("length", cell, MISSING) for cell in ("NA", "NA mm", "mm")],
    ("length", "3.95 cm", REFUSED),
    *[("clock", cell, 34_200) for cell in ("09:30", "9:30:00", "9:30 AM")],
    ("clock", "9:30 p.m.", 77_400),
    ("clock", "", MISSING),
    *[("clock", cell, REFUSED) for cell in ("25:00", "noon")],
    *[
        ("date", cell, JANUARY_31)
        for cell in ("2024-01-31", " 2024-01-31 ", "20240131", "2024/01/31", "31.01.2024")
    ],
    *[("date", cell, JANUARY_31) for cell in ("31/01/2024", "1/31/2024", "31 Jan 2024")],
    *[
        ("date", cell, JANUARY_31 + 0.5)
        for cell in ("2024-01-31T12:00:00Z", "2024-01-31t12:00:00z", "2024-01-31 14:00+02:00")
    ],
    ("date", "Jan 31, 2024 12:00 PM", JANUARY_31 + 0.5),
    *[("date", cell, MISSING) for cell in (None, "", "NaT", "0000-00-00")],
    *[("date", cell, REFUSED) for cell in ("01/02/2024", "2024-02-30", "soon", 45_322, 1.5, True)],
    ("date", "1706659200000", REFUSED),
    *[("serial", cell, JANUARY_31) for cell in (45_322, "45322", "2024-01-31", "31 Jan 2024")],
    *[("serial", cell, JANUARY_31 + 0.5) for cell in (45_322.5, "45322,5")],
    *[("serial", cell, REFUSED) for cell in (-1, 1_706_659_200, "soon")],
    *[("category", cell, 4) for cell in ("Red", "red", " RED ")],
    *[("category", cell, 1) for cell in (1, 1.0, "1", "1.0")],
    *[("category", cell, 2) for cell in (1.5, "1.5")],
    *[("category", cell, 5) for cell in ("São Paulo", "Sa\u0303o  paulo")],
    ("category", "007", 0),
    ("category", "NA", 3),
    *[("category", cell, MISSING) for cell in (None, "", "null")],
    *[("category", cell, UNSEEN) for cell in ("Blue", 7, "=1+1", 'say "a, b"')],
    *[("answer", cell, 1) for cell in ("yes", "Y", True, 1, "true")],
    *[("answer", cell, 0) for cell in ("no", False, 0, "off")],
    ("answer", "maybe", UNSEEN),
    *[("clock", cell, 34_200) for cell in (34_200, "34200")],
    *[("clock", cell, REFUSED) for cell in (9.5, "0.396")],
    *[("date", cell, JANUARY_31) for cell in ("1/31/24", 20240131)],
    *[("points", cell, 50.125) for cell in (50.125, "50.125", "５０．１２５")],
    ("points", "2,5", 2.5),
    *[("points", cell, REFUSED) for cell in ("50,125", "1.234,5", "45%")],
    ("points", "$5", 5),
    *[("points", cell, (5000, FAR)) for cell in (5000, "5000", "5,000.0")],
    *[("commas", cell, 50.125) for cell in (50.125, "50.125", "50,125")],
    ("commas", "500.125", REFUSED),
    *[("euros", cell, 50_125) for cell in (50_125, "50.125", "50.125,00 €", "EUR 50.125")],
    ("euros", 50.25, 50.25),
    ("euros", "-   €", 0),
    ("euros", "$5", REFUSED),
    *[("rate", cell, 0.25) for cell in (0.25, "0.25", "25%", "25,0 %")],
    ("rate", "500%", (5, FAR)),
    *[("rate", cell, REFUSED) for cell in (25, "25", 1.5)],
    *[("age", cell, None) for cell in ("Unknown", "NA")],
    ("age", "old", REFUSED),
    *[("span", cell, 5400) for cell in (5400, "5400", "1:30:00", "PT1H30M", "1h 30m")],
    *[("local", cell, JANUARY_31 + 1) for cell in ("01/02/2024", "1/2/24", "2024年2月1日")],
    *[("local", f"2024-01-31T12:00{zone}", JANUARY_31 + 0.5) for zone in ("", "Z", "-04:00")],
    *[("local", cell, REFUSED) for cell in ("1/31/2024", 1_706_659_200)],
    *[
        ("paris", cell, JANUARY_31 + 0.5)
        for cell in (1_706_698_800_000, "1706698800000", "2024-01-31T11:00Z", "2024-01-31 12:00")
    ],
    ("paris", "Wed Jan 31 2024 06:00:00 GMT-0500 (Eastern Standard Time)", JANUARY_31 + 0.5),
    ("paris", 1_706_698_800, REFUSED),
]


@pytest.fixture(scope="module")
def doors(tmp_path_factory):
    with open_doors(TABLES, tmp_path_factory.mktemp("doors")) as opened:
        yield opened


def outcome(doors, door, name, cells):
    """What became of the first cell."""
    rows = [{"x": cell, "n": 0.5} for cell in cells]
    try:
        predictions, warnings = getattr(doors, door)(name, rows)
    except milliner.MillinerError as error:
        assert (error.row, error.field) == (0, "x"), error
        return error.code
    assert len(predictions) == len(rows)
    value, codes = predictions[0][0], [warning.code for warning in warnings]
    if value is None or np.isnan(value):
        return codes[0] if codes else None
    return (value, codes[0]) if codes else value


# A few rows and many take different paths behind most doors.
@pytest.mark.parametrize("copies", [1, 300])
@pytest.mark.parametrize("door", DOORS)
def test_a_cell_means_the_same_through_every_door(doors, door, copies):
    found = [(name, cell, outcome(doors, door, name, [cell] * copies)) for name, cell, _ in CELLS]
    assert found == CELLS


@pytest.mark.parametrize("door", DOORS)
def test_yes_is_read_beside_other_numbers(doors, door):
    assert outcome(doors, door, "flag", ["yes", "2"]) == 1


@pytest.mark.parametrize("door", DOORS)
def test_only_a_files_separator_settles_a_lone_thousand(doors, door):
    is_csv = door in ("file", "csv_body")
    assert outcome(doors, door, "number", ["1,234"]) == (1234 if is_csv else REFUSED)


@pytest.mark.parametrize(
    ("name", "cell", "in_a_table"),
    [
        ("number", "50%", 0.5),
        ("number", "-$12", -12),
        ("number", "1.234,5", 1234.5),
        ("number", "1'234.5 €", 1234.5),
    ],
)
@pytest.mark.parametrize("door", DOORS)
def test_a_row_may_not_rely_on_a_tables_conventions(doors, door, name, cell, in_a_table):
    """With no stored spelling, an app's scale, currency or marks need not be that of training."""
    assert outcome(doors, door, name, [cell]) == (in_a_table if door in TABLE_DOORS else REFUSED)


@pytest.mark.parametrize("door", TABLE_DOORS)
def test_with_no_spelling_a_tables_decimal_commas_are_weighed(doors, door):
    assert outcome(doors, door, "number", ["0,5", "7,25", "12,125"]) == 0.5
    assert outcome(doors, door, "offset", ["999.999", "2,5", "7,25"]) == REFUSED


def answers(doors, door, name, rows):
    """For each row, its values and its warnings."""
    predictions, warnings = getattr(doors, door)(name, rows)
    assert len(predictions) == len(rows)
    return [
        (
            np.array(values, np.float32).tobytes(),
            [(w.field, w.code) for w in warnings if w.row == row],
        )
        for row, values in enumerate(predictions)
    ]


def random_rows(seed, count, as_texts):
    """With few enough warnings for a reply to list them all."""
    choose = random.Random(seed)
    quiet, loud = ({name: [] for name in COLUMNS} for _ in range(2))
    for name, cell, expected in CELLS:
        if expected != REFUSED and (isinstance(cell, str) or not as_texts):
            (loud if isinstance(expected, str | tuple) else quiet)[name].append(cell)
    return [
        {
            name: choose.choice(
                loud[name] if loud[name] and choose.random() < 0.03 else quiet[name]
            )
            for name in COLUMNS
        }
        for _ in range(count)
    ]


# A tensor and a Polars column have one type, so they get texts alone. So does a CSV file, in which
# the number 50.125 and the text are one.
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("door", "as_texts"),
    [
        *((door, True) for door in DOORS),
        *((door, False) for door in ("pandas", "dicts", "json", "client")),
    ],
)
def test_any_row_gets_one_answer_alone_among_any_others_and_through_every_door(
    doors, door, as_texts, seed
):
    rows = random_rows(seed, 120, as_texts)
    alone = [answers(doors, "dicts", "all", [row])[0] for row in rows]
    choose = random.Random(seed)
    for count in (1, 2, 7, 120):
        chosen = choose.sample(range(len(rows)), count)
        assert answers(doors, door, "all", [rows[n] for n in chosen]) == [alone[n] for n in chosen]


@pytest.mark.parametrize("door", DOORS)
def test_a_cell_that_does_not_fit_is_refused_among_any_others(doors, door):
    choose = random.Random(0)
    misfits = [case for case in CELLS if case[2] == REFUSED and isinstance(case[1], str)]
    for name, cell, _ in choose.sample(misfits, 12):
        rows = random_rows(choose.random(), 20, as_texts=True)
        rows[row := choose.randrange(20)][name] = cell
        with pytest.raises(milliner.MillinerError) as error:
            getattr(doors, door)("all", rows)
        assert (error.value.code, error.value.row, error.value.field) == (REFUSED, row, name)


@pytest.mark.parametrize("door", DOORS)
def test_a_bare_percentage_is_refused_however_many_warnings_come_first(doors, door):
    with pytest.raises(milliner.MillinerError) as error:
        getattr(doors, door)("rate", [{"x": 0.5, "n": 1e39}] * 200 + [{"x": 45.0, "n": 1.0}])
    assert (error.value.row, error.value.field) == (200, "x")


@pytest.mark.parametrize("copies", [1, 2, 300])
@pytest.mark.parametrize("door", DOORS)
def test_unknown_keys_are_named_beside_absent_columns_and_only_there(doors, door, copies):
    named = [Notice(row, key, "unknown_field") for row in range(copies) for key in ("years", "id")]
    # The second time, the server has learned the keys.
    for _ in range(2):
        ask = getattr(doors, door)
        assert ask("optional", [{"n": 1, "m": 2, "years": 30, "id": 7}] * copies)[1] == named[:100]
        assert ask("optional", [{"n": 1, "m": 2}] * copies)[1] == []
        whole = {"n": 1, "m": 2, "age": 30, "home.rooms": 4, "id": 7}
        assert ask("optional", [whole] * copies)[1] == []


@pytest.mark.parametrize("door", ["pandas", "polars", "dicts", "json", "client"])
def test_nested_objects_fill_dotted_columns(doors, door):
    rows = [
        {"n": 1, "m": {"$numberLong": "2"}, "age": 3, "home": home} for home in ({"rooms": 4}, None)
    ]
    for _ in range(2):
        predictions, warnings = getattr(doors, door)("optional", rows)
        np.testing.assert_array_equal(
            np.array(predictions, float), [[1, 2, 3, 4], [1, 2, 3, np.nan]]
        )
        assert not warnings
