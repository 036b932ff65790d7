"""A header that is absent, doubled or too short is named, and an odd one is left alone."""

import io
import random

import pytest
import xlsxwriter

from milliner_models.columns.table import Wanted
from milliner_models.errors import InvalidInput
from milliner_models.inputs.files.reader import read_table

_draw = random.Random(0)


def table(top, row):
    rows = (
        row.format(
            n=_draw.randint(1000, 2999),
            m=_draw.randint(1000, 2999),
            x=f"{_draw.uniform(1, 9):.1f}",
            d=_draw.randint(0, 9),
            word=["tea", "coffee"][place % 2],
            place=place,
            text="".join(_draw.choices("abcde ", k=12)),
        )
        for place in range(40)
    )
    return "\n".join([*top.split("/"), *rows]).encode()


def as_sheet(content):
    with xlsxwriter.Workbook(file := io.BytesIO(), {"strings_to_numbers": True}) as book:
        sheet = book.add_worksheet()
        for place, line in enumerate(content.decode().split("\n")):
            sheet.write_row(place, 0, line.split(","))
    return file.getvalue()


@pytest.mark.parametrize("save", [bytes, as_sheet])
@pytest.mark.parametrize(
    ("top", "row", "target"),
    [
        ("5.1,1433,tea", "{x},{n},{word}", "drink"),
        ("5.1,1433,tea", "{x},{n},{word}", "tea"),
        ("5.1,1433,tea", "{x},{n},{word}", "coffee"),
        ("5.1,3.5,0", "{x},{x},{d}", "0"),
        ("2024-03-01,C1201,4.5", "2024-04-1{d},C{n},{x}", "y"),
        ("see you soon,tea", "{text},{word}", "label"),
    ],
)
def test_a_file_with_no_header_is_named(top, row, target, save):
    with pytest.raises(InvalidInput, match="The file has no header"):
        read_table(save(table(top, row)), Wanted([target]))


@pytest.mark.parametrize(
    ("top", "row"),
    [
        ("2019,2020,2021", "{n},{m},{n}"),
        ("2021,2010,1995", "{n},{m},{n}"),
        ("shop,2019,2020", "{word},{n},{m}"),
        ("0,1,2,3", "{d},{d},{x},{d}"),
        ("0,1", "{d},{d}"),
        ("1.5,2.1,2.8,3.0,4.4", "{x},{x},{x},{x},{x}"),
        ("1204,1100,2750,total", "{n},{m},{n},{x}"),
        ("101,7,54", "{x},{x},{x}"),
        ("2024-01-31,2024-02-29", "{n},{x}"),
        ("text,tea", "{text},{word}"),
    ],
)
def test_names_may_be_years_numbers_or_values(top, row):
    names = top.split(",")
    read = read_table(table(top, row), Wanted(names[-1:]))
    assert (read.names, read.height, read.habits.notes) == (names, 40, [])


@pytest.mark.parametrize("save", [bytes, as_sheet])
@pytest.mark.parametrize(
    ("second", "row"),
    [
        ("mm,g,", "{x},{n},{word}"),
        ("[furlong],count,-", "{x},{n},{word}"),
        ("mm,,", "{x} mm,{n},{word}"),
        ("knots,-,-", "{x} knots,{n},{word}"),
        ("yyyy-mm-dd,°C,", "2024-03-1{d},{n},{word}"),
    ],
)
def test_a_row_of_units_is_part_of_the_header(second, row, save):
    for empty_rows in ("none", "inner"):
        read = read_table(save(table(f"a,b,y/{second}", row)), empty_rows=empty_rows)
        assert (read.height, read.habits.notes) == (40, ["Left out line 2: it holds units."])


@pytest.mark.parametrize(
    ("second", "row"),
    [
        (",Response,Response", "{place},{word},{word}"),
        ("How old are you?,Your score,Your drink", "{d},{x},{word}"),
        ("Age,Comments,Drink/{ImportId:Q1},{ImportId:Q2},{ImportId:Q3}", "{d},a {n},{word}"),
        ("mean,max,", "{x},{x},{word}"),
    ],
)
def test_a_second_header_is_no_example(second, row):
    read = read_table(table(f"a,b,y/{second}", row))
    assert read.height == 40
    assert read.habits.notes[0] == "Left out line 2: it is a second header row."


def test_the_header_of_a_file_joined_on_is_no_example():
    part = b"\xef\xbb\xbf" + table("a,b,y", "{x},{word},{word}") + b"\n"
    read = read_table(part * 3, Wanted(["y"], []))
    assert read.height == 120
    assert read.habits.notes == ["Left out 2 rows (first on line 42): the header again."]


def test_a_second_header_is_answered_or_refused_but_not_passed_over():
    content = table("a,b,y/Your age,Response,Response", "{d},{word},{word}")
    read = read_table(content, Wanted(["b"], []), empty_rows="inner")
    assert read.height == 41 and "second header row" in read.habits.notes[0]
    with pytest.raises(InvalidInput, match=r"line 2.*'Your age'.*second header row"):
        read_table(content, Wanted(["a"], ["a"]), empty_rows="inner")


@pytest.mark.parametrize(
    ("first", "row"),
    [
        ("error,error,", "{x},{n},{word}"),
        ("mm,3,", "{x},{n},{word}"),
        ("m,,", "{word},{n},{word}"),
        ("low,high,tea", "{x},{n},{word}"),
        (",juice,tea", "{x},{word},{word}"),
        ("hello,there,juice", "a {n},b {m},{word}"),
    ],
)
def test_other_first_rows_with_words_stay(first, row):
    assert read_table(table(f"a,b,y/{first}", row)).height == 41


@pytest.mark.parametrize(
    ("target", "message"),
    [("y", "Line 2 has 3 values, but the header has 2"), ("other", "as wide as the rows")],
)
@pytest.mark.parametrize("separator", ",;\t")
def test_rows_wider_than_the_header_are_named(target, message, separator):
    content = table("x,y", "{place},{x},{word}").replace(b",", separator.encode())
    with pytest.raises(InvalidInput, match=message):
        read_table(content, Wanted([target]))
