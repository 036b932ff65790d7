"""CSV, by the scanner and by the table reader."""

import csv
import io
import re

import numpy as np
import pytest
from msgspec.structs import replace

from milliner_models.spec.schema import TableInput
from milliner_service.codecs.fast_json.scanner import KernelScanner
from milliner_service.codecs.v1.csv_body import CsvReader
from tests.support.scanning import (
    BY_NAME,
    CELLS,
    COLUMNS,
    MAX_ROWS,
    USUAL_ROW,
    Comparison,
    as_text,
    damaged,
    is_plain_text,
    plain_cells,
    random_rows,
)


@pytest.fixture(scope="module")
def lines():
    return Comparison(CsvReader)


def is_plain_as_text(column, cell):
    return is_plain_text(column, as_text(cell))


def needs_quotes(cell):
    return bool(re.search(r'[,"\n]', as_text(cell)))


def csv_body(rows, **style):
    text = io.StringIO()
    cells = ([as_text(cell) for cell in row.values()] for row in rows)
    csv.writer(text, **style).writerows([rows[0], *cells])
    return text.getvalue().encode()


def test_csv_is_scanned_unless_a_cell_needs_quotes_or_is_refused(lines):
    """The table reader knows more spellings of such cells, and words the errors."""
    for name, cell, refused in CELLS:
        row = USUAL_ROW | {name: cell}
        taken = lines.takes(csv_body([row]), plain_cells([row], is_plain_as_text))
        assert taken == (not refused and not needs_quotes(cell)), (name, cell)


@pytest.mark.parametrize("names", ["note", "id note", "note number category"])
def test_a_few_lines_of_free_text_are_split_as_the_table_reader_splits_them(names):
    comparison = Comparison(CsvReader, tuple(BY_NAME[n] for n in names.split() if n in BY_NAME))
    notes = ["Yes, please", 'He said "no"', " é;\u2028", "NA"]
    given = [{"id": 7, "number": "12", "category": "red", "note": note} for note in notes]
    body = csv_body([{name: row[name] for name in names.split()} for row in given])
    assert comparison.takes(body) and comparison.takes(body.rstrip(), on_loop=True)
    assert sum(comparison.takes(copy) for copy in damaged(body, 300)) > 30


@pytest.mark.parametrize("style", [{}, {"quoting": csv.QUOTE_ALL}, {"lineterminator": "\n"}])
def test_many_lines_of_csv_are_scanned(lines, style):
    """The header is in another order, has names that the model ignores, and lacks a column."""
    rows = random_rows(300, seed=3, keep=lambda name, cell: not needs_quotes(cell))
    rows = [{name: row[name] for name in reversed(row) if name != "gappy"} for row in rows]
    body, plain = csv_body(rows, **style), plain_cells(rows, is_plain_as_text)
    assert lines.takes(body, plain) and lines.takes(body.rstrip(b"\r\n"), plain)


def test_the_event_loop_takes_only_a_header_that_was_met_before():
    comparison = Comparison(CsvReader)
    body = csv_body([{name.upper(): cell for name, cell in USUAL_ROW.items()}])
    assert not comparison.takes(body, on_loop=True)
    assert comparison.takes(body) and comparison.takes(body, on_loop=True)


def test_csv_that_only_the_table_reader_understands_is_given_up(lines):
    body = csv_body([USUAL_ROW] * 2)
    assert lines.takes(body)
    assert lines.takes(csv_body([USUAL_ROW, USUAL_ROW | {"category": "Total"}]))
    assert not lines.takes(body + b"," * (len(COLUMNS) - 1) + b"\r\n")
    assert not lines.takes(body.replace(b",", b";"))
    assert not lines.takes(b"A title\r\n" + body)


@pytest.mark.parametrize(
    ("rest", "values"),
    [
        ("1.234,a,x\n1.234.567,a,x\n", [[np.float32(1.234), 0], [1_234_567, 0]]),
        ("NA,,mm\n1.5,a,39\n", [[np.nan, np.nan], [1.5, 0]]),
        ("1.5,a,x\n\u00a0,\u00a0,\n", [[1.5, 0], [np.nan, np.nan]]),
    ],
)
def test_a_cell_of_csv_is_read_whatever_stands_beside_it(rest, values):
    columns = (BY_NAME["gappy"], replace(BY_NAME["kind"], optional=False, had_gaps=False))
    reader = CsvReader(KernelScanner(TableInput(columns), MAX_ROWS))
    np.testing.assert_array_equal(reader.read(f"gappy,kind,length\n{rest}".encode()).values, values)


def test_a_byte_order_mark_is_no_part_of_the_first_category():
    reader = CsvReader(KernelScanner(TableInput((BY_NAME["kind"], BY_NAME["gappy"])), MAX_ROWS))
    assert reader.read("kind,gappy\n\ufeffa,1\n".encode()).values.tolist() == [[0, 1]]


def test_the_scanner_agrees_on_damaged_csv(lines):
    body = csv_body(random_rows(4, seed=4, keep=lambda name, cell: not needs_quotes(cell)))
    assert lines.takes(body)
    assert sum(lines.takes(copy) for copy in damaged(body, 600)) > 100
