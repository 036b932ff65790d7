"""A file as people save it gives the clean file's result, in training and in prediction."""

import csv
import datetime as dt
import gzip
import io
import json
import random
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

from milliner_models.columns.matching import fold, fold_name
from milliner_models.columns.table import Wanted
from milliner_models.errors import InvalidInput, MillinerError
from milliner_models.inputs.encoder import encode_frame
from milliner_models.inputs.files import text
from milliner_models.inputs.files.reader import read_chunks, read_table
from milliner_training.data.tables import load_table

_draw = random.Random(0)
ROWS = [
    {
        "city": _draw.choice(["São Paulo", "Zürich", "New York"]),
        "country": _draw.choice(["NA", "US", "DE"]),
        "signed_up": dt.date(2024, _draw.randint(1, 12), _draw.randint(1, 28)),
        "income": None if row % 7 == 3 else round(_draw.uniform(-900, 90_000), 2),
        "visits": _draw.randint(0, 5000),
        "plan": _draw.choice(["None", "basic", "pro", None]),
        "active": _draw.random() < 0.5,
        "zip": _draw.choice(["00701", "10001"]),
        "churned": _draw.choice(["yes", "no"]),
    }
    for row in range(40)
]
NAMES = list(ROWS[0])


def saved(separator=",", end="\n", gap="", date=str, truth=None, number=str, header=str, **options):
    def spelt(value):
        if value is None or isinstance(value, str):
            return gap if value is None else value
        if isinstance(value, bool):
            return (truth or ("false", "true"))[value]
        return (date if isinstance(value, dt.date) else number)(value)

    file = io.StringIO()
    writer = csv.writer(file, delimiter=separator, lineterminator=end, **options)
    writer.writerows([map(header, NAMES), *(map(spelt, row.values()) for row in ROWS)])
    return file.getvalue()


def german(number):
    return f"{number:,}".translate(str.maketrans(",.", ".,"))


def workbook(top=0, left=0, gap=None, number=lambda value: value):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"default_date_format": "dd/mm/yyyy"}) as book:
        book.add_worksheet("Notes").write(0, 0, "Exported on Monday")
        sheet = book.add_worksheet("Data")
        sheet.write(0, 0, "Customers")
        sheet.write_row(top, left, NAMES)
        for place, row in enumerate(ROWS, top + 1):
            income = gap if row["income"] is None else number(row["income"])
            sheet.write_row(place, left, (row | {"income": income}).values())
    return file.getvalue()


def parquet():
    pl.DataFrame(ROWS).write_parquet(file := io.BytesIO())
    return file.getvalue()


CLEAN = saved()
HEAD, _, BODY = CLEAN.partition("\n")
VISITS, INCOME = (sum(row[name] or 0 for row in ROWS) for name in ("visits", "income"))
FORMS = {
    "semicolons and decimal commas": saved(";", number=lambda n: str(n).replace(".", ",")),
    "points for thousands": saved(";", number=german),
    "points for thousands, between commas": saved(number=german),
    "commas for thousands": saved(number="{:,}".format),
    "commas for thousands, between tabs": saved("\t", number="{:,}".format),
    "spaces for thousands": saved(";", number=lambda n: german(n).replace(".", "\u202f")),
    "accounting": saved(number=lambda n: f"(${-n:,})" if n < 0 else f"${n:,}"),
    "trailing minus": saved(number=lambda n: f"{-n}-" if n < 0 else str(n)),
    "exponents": saved(number="{:.8E}".format),
    "bars": saved("|"),
    "Excel's separator line": "sep=;\n" + saved(";"),
    "Windows line ends": saved(end="\r\n"),
    "old Mac line ends": saved(end="\r"),
    "no last line end": CLEAN.rstrip(),
    "all quoted": saved(quoting=csv.QUOTE_ALL) + '"",' * 8 + '""\n',
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": saved("\t", "\r\n").encode("utf-16"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "gzip": gzip.compress(CLEAN.encode()),
    "titles": "Customers, 2024\n\nExported:,Monday\n" + CLEAN,
    "padded title": "churned,,,,,,,,\n,,,,,,,,\n" + CLEAN,
    "empty rows": f"\n{HEAD}\n\n  \n{BODY}\n,,,,,,,,\n\n",
    "totals": f"{CLEAN}Total,,,,{VISITS},,,,\n",
    "footnotes": f"{CLEAN}Total,,,,{VISITS},,,,\nSource: CRM,,,,,,,,\n",
    "stray spaces": CLEAN.replace(",", " , "),
    "spaces before quotes": saved(quoting=csv.QUOTE_ALL).replace(",", ", "),
    "separator after each row": CLEAN.replace("\n", ",\n"),
    "separator after each row but the header": HEAD + "\n" + BODY.replace("\n", ",\n"),
    "headers as words": saved(header=lambda name: name.replace("_", " ").title()),
    "a category in capitals": CLEAN.replace("Zürich", "ZÜRICH", 2),
    "accents apart": CLEAN.replace("ü", "u\u0308", 1),
    "day first": saved(date="{:%d/%m/%Y}".format),
    "month first": saved(date=lambda day: f"{day.month}/{day.day}/{day:%y} 12:00 AM"),
    "dotted dates": saved(date="{:%d.%m.%Y}".format),
    "named months": saved(date="{:%a, %B %d, %Y}".format),
    "zones": saved(date="{} 00:00:00+02:00".format),
    "capital booleans": saved(truth=("FALSE", "TRUE")),
    **{f"gaps as {gap}": saved(gap=gap) for gap in ("NA", "n/a", "NULL", "NaN", "?", "-", "#N/A")},
    "Parquet": parquet(),
    "JSON Lines": "\n".join(json.dumps(row, default=str) for row in ROWS),
    "JSON Lines without nulls": "\n".join(
        json.dumps({key: cell for key, cell in row.items() if cell is not None}, default=str)
        for row in ROWS
    ),
    "Excel": workbook(),
    "Excel below a title": workbook(top=2, left=1, gap="-"),
    "Excel with numbers as text": workbook(number=german),
    "Polars": pl.DataFrame(ROWS),
    "pandas": pd.DataFrame(ROWS).astype({"signed_up": "datetime64[s]", "city": "category"}),
    "a JSON array": json.dumps(ROWS, default=str, indent=2).encode("utf-8-sig"),
    "a JSON array, gzipped": gzip.compress(json.dumps(ROWS, default=str).encode()),
    "line ends with two returns": saved(end="\r\r\n"),
    "old Mac line ends, all quoted": saved(end="\r", quoting=csv.QUOTE_ALL),
    "dicts": ROWS,
    "a dict of columns": {name: [row[name] for row in ROWS] for name in NAMES},
}


def meaning(dataset):
    columns = {
        fold_name(column.name): (
            column.type,
            column.offset,
            column.had_gaps,
            values.tobytes(),
            *map(fold, column.categories),
        )
        for column, values in zip(dataset.input.columns, dataset.examples.X.T, strict=True)
    }
    return columns, dataset.output.classes, dataset.examples.y.tolist()


@pytest.fixture(scope="module")
def clean():
    return load_table(CLEAN.encode(), targets=["churned"])


def test_the_clean_file_is_read_as_written(clean):
    city, country, signed_up, income, _, plan, active, zip_code = clean.input.columns
    assert city.categories == ("New York", "São Paulo", "Zürich")
    assert country.categories == ("DE", "NA", "US") and not country.optional
    assert plan.categories == ("None", "basic", "pro") and plan.optional
    assert (active.categories, zip_code.categories) == (("false", "true"), ("00701", "10001"))
    days = [(row["signed_up"] - dt.date(1970, 1, 1)).days for row in ROWS]
    assert (clean.examples.X[:, 2] + signed_up.offset).tolist() == days
    incomes = np.array([row["income"] for row in ROWS], np.float32)
    np.testing.assert_array_equal(clean.examples.X[:, 3], incomes)
    assert income.had_gaps and clean.notes == []


@pytest.mark.parametrize("form", FORMS)
def test_another_form_gives_the_clean_result(form, clean):
    data = FORMS[form].encode() if isinstance(FORMS[form], str) else FORMS[form]
    own = load_table(data, targets=["churned"])
    assert meaning(own) == meaning(clean)
    np.testing.assert_array_equal(encode_frame(data, own.input).values, own.examples.X)
    if form in (
        "points for thousands, between commas",
        "Excel with numbers as text",
        "day first",
        "month first",
    ):
        # Only a cell's neighbours could tell a model of the clean file what these mean.
        with pytest.raises(InvalidInput, match=r"between thousands|day or the month first"):
            encode_frame(data, clean.input)
        return
    batch = encode_frame(data, clean.input)
    np.testing.assert_array_equal(batch.values, clean.examples.X)
    assert batch.warnings == []


@pytest.mark.parametrize(
    "form",
    [
        "UTF-16",
        "Windows line ends",
        "gzip",
        "all quoted",
        "totals",
        "JSON Lines",
        "a JSON array",
        "old Mac line ends, all quoted",
    ],
)
def test_blocks_may_end_anywhere(form, clean, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 302)
    data = FORMS[form].encode() if isinstance(FORMS[form], str) else FORMS[form]
    assert meaning(load_table(data, targets=["churned"])) == meaning(clean)


@given(
    st.lists(st.tuples(st.just("k"), st.text('ab,;" é\n').map("x{}".format)), max_size=40),
    st.integers(40, 200),
)
def test_any_quoted_text_survives_any_block_size(rows, block_bytes):
    file = io.StringIO()
    csv.writer(file).writerows([("key", "text"), *rows])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text, "BLOCK_BYTES", block_bytes)
        table = read_table(file.getvalue().encode(), Wanted(["key", "text"]))
    assert list(zip(*table.columns, strict=True)) == rows
    spans = [1 + cell.count("\n") for _, cell in rows]
    assert table.lines.tolist() == (2 + np.cumsum(spans) - spans).tolist()


@given(
    st.sampled_from(["Excel", "Parquet", "gzip", "JSON Lines", "a JSON array", "all quoted"]),
    st.randoms(),
)
def test_a_damaged_file_is_read_or_refused(form, draw):
    content = bytearray(FORMS[form].encode() if isinstance(FORMS[form], str) else FORMS[form])
    for _ in range(draw.randint(1, 4)):
        content[draw.randrange(len(content))] = draw.randrange(256)
    try:
        dataset = load_table(bytes(content[: draw.choice([None, 700])]), targets=["churned"])
    except MillinerError as error:
        assert str(error).endswith((".", "?"))
    else:
        assert not np.isinf(dataset.examples.X).any()


def test_numbers_that_turn_out_to_be_categories_keep_their_spelling(monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 64)
    content = "app,y\n" + "1.10,a\n1.1,b\n" * 20 + "beta,a\n" * 20
    column = load_table(content.encode(), targets=["y"]).input.columns[0]
    assert column.categories == ("1.1", "1.10", "beta")


def test_an_accent_late_in_a_long_file_decides_the_encoding(monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 64)
    content = "a,b\n" + "x,1\n" * 100 + "café,2\n"
    for encoding in ("utf-8", "cp1252"):
        assert read_table(content.encode(encoding)).columns[0][-1] == "café"


@pytest.mark.parametrize("cell", ["SéA", "°", "xÃo", "ЖA", "😀"])
def test_a_short_utf8_file_is_not_taken_for_another_encoding(cell):
    assert read_table(f"a,b\n{cell},0.71\n".encode()).columns[0][0] == cell


def test_another_encoding_can_be_named():
    assert read_table("a,b\n東京,1\n".encode("cp932"), encoding="cp932").columns[0][0] == "東京"
    with pytest.raises(InvalidInput, match="no text encoding called 'zip'"):
        read_table(b"a,b\n", encoding="zip")


def test_a_quotation_mark_inside_a_value_is_text():
    table = read_table(b'size,n\n5" wide,1\nsmall,2\n7" wide,3\n9",4\n')
    assert table.columns[0].to_list() == ['5" wide', "small", '7" wide', '9"']
    assert read_table(b'size,n\nsmall,1\n5" wide,2\nbig,3\n').columns[0][1] == '5" wide'


def test_a_small_number_beside_text_in_a_sheet_keeps_its_digits():
    file = io.BytesIO()
    with xlsxwriter.Workbook(file) as book:
        book.add_worksheet().write_column(0, 0, ["dose", 1.2345e-8, "-", 3e-12])
    cells = read_table(file.getvalue()).columns[0]
    assert cells.cast(float, strict=False).to_list() == [1.2345e-8, None, 3e-12]


def test_the_older_excel_format():
    spent, seen, city = read_table(Path(__file__).parent / "samples" / "customers.xls").columns
    assert (spent.name, spent.to_list(), city.to_list()) == ("spent", [1.5, 20], ["Zürich", "Oslo"])
    assert seen.cast(pl.Date).to_list() == [dt.date(2024, 2, 1), dt.date(2024, 3, 9)]


UNLABELLED = {
    "totals with no label": f"{CLEAN},,,,{VISITS},,,,\n",
    "totals with any label": f"{CLEAN},,,,,,,,\nAll,,,{INCOME:.2f},{VISITS},,,,\n,,,,,,,,\n",
}


@pytest.mark.parametrize("form", UNLABELLED)
def test_totals_that_do_not_say_so_are_no_example_but_are_answered(form, clean):
    data = UNLABELLED[form].encode()
    dataset = load_table(data, targets=["churned"])
    assert meaning(dataset) == meaning(clean) and "it holds totals" in dataset.notes[0]
    assert len(encode_frame(data, clean.input).values) > len(ROWS)


@pytest.mark.parametrize(
    "form", [form for form in FORMS if "totals" in form or form == "footnotes"]
)
@pytest.mark.parametrize("block_bytes", [302, len(CLEAN.encode()) + 15])
def test_totals_are_found_in_a_stream(form, block_bytes, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", block_bytes)
    chunks = list(read_chunks(io.BytesIO(FORMS[form].encode()), Wanted(NAMES, ["visits"]), "inner"))
    assert sum(chunk.height for chunk in chunks) == len(ROWS)
    assert "it holds totals" in chunks[0].habits.notes[0]


@pytest.mark.parametrize(
    "content",
    [
        "brand,litres Shell,10 Esso,20 Total,25",
        "x,y 1,2 2,4 3,6 6,12",
        "x,y 1,5 2,3 1,4 3,2 2,6 9,2",
        "x,y 1,2 2,4 1,2 3,6 2,4 9,18",
        "brand,litres,pumps Shell,40.5,4 BP,22.1,4 Total,31.7,8",
        "brand,litres Total,10 Esso,20 Total,30",
        "x,y " + "1,a 2,b " * 10 + "30,a",
        "x,y " + "1,3 2,4 " * 10 + "30,2",
        "step 1 -1 1 1 -1 1 -1 1",
        "a,b,c 1,5,2 1,3,2 1,8,1 1,2,7 1,4,4 5,6,3",
    ],
)
def test_a_last_row_that_only_resembles_totals_is_a_row(content):
    assert read_table(content.replace(" ", "\n").encode()).height == content.count(" ")


def test_columns_of_different_lengths_are_named():
    with pytest.raises(InvalidInput, match="'y' has 1 value, but 'x' has 2"):
        load_table({"x": np.arange(2), "y": ["a"]}, targets=["y"])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b"x,y\n", "no rows"),
        (b"x,y\n1,a\n2,5,b\n3,a\n", "Line 3 has 3 values, but the header has 2"),
        (b"x,z,y\n1,2,a\n\n3,b\n4,5,b\n", "Line 4 has 2 values, but the header has 3"),
        (b'x,y\n1,a\n"2,b\n3,a\n', "Line 3 opens a quotation mark"),
        (b"x;y\n1.234;a\n950;b\n", "'1.234', which could be 1.234 or 1234"),
        (b"x\ty\n1,234\ta\n950\tb\n", "'1,234', which could be 1234 or 1.234"),
        (b"x,y\n01/02/2024,a\n03/04/2024,b\n", "line 2.*the day or the month first"),
        (b"x,y\n13/02/2024,a\n02/13/2024,b\n01/02/2024,a\n", "line 4.*the day or the month"),
        (b'{"x": 1, "y": 2}\n[3]\n', "Line 2 is not a JSON object"),
        (b'{"x": ' + b"[" * 100_000, "Line 1 is not a JSON object"),
        ("x,y\n1,a\n".encode("utf-16-le"), "--encoding"),
        (FORMS["gzip"][:-20], "gzip file is damaged"),
        (FORMS["Parquet"][:-20], "Parquet file is damaged"),
        (FORMS["Excel"][:-20], "not a readable Excel workbook"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_ambiguous_or_broken_file_is_refused_with_the_cause(content, message):
    with pytest.raises(InvalidInput, match=message):
        load_table(content, targets=["y"])
