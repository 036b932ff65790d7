"""Each row gets its answer, in order, whatever it holds and however the file is read."""

import csv
import io

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from milliner_models.columns.table import Table, Wanted
from milliner_models.errors import InvalidInput
from milliner_models.inputs.encoder import encode_frame, read_batch, wanted_by
from milliner_models.inputs.files import text
from milliner_models.inputs.files.reader import read_chunks, read_table
from milliner_models.spec.schema import Column, TableInput

FUEL = TableInput(
    (
        Column("brand", "category", categories=("Esso", "Shell", "Total")),
        Column("litres", "number"),
        Column("pumps", "number"),
    )
)
WITHOUT_TOTAL = TableInput(
    (Column("brand", "category", categories=("Esso", "Shell")), *FUEL.columns[1:])
)


def streamed(content, wanted, block_bytes, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text, "BLOCK_BYTES", block_bytes)
        return Table.join(list(read_chunks(io.BytesIO(content), wanted, "inner", **options)))


def cells(table):
    return [[cell or "" for cell in row] for row in zip(*table.columns, strict=True)]


@pytest.mark.parametrize(
    ("schema", "rows", "answered"),
    [
        (FUEL, "Shell,12.5,3 Esso,20,3 Total,17,6", 3),
        (FUEL, "Shell,12.5,3 Esso,20,3 Total,32.5,6", 3),
        (WITHOUT_TOTAL, "Shell,12.5,3 Esso,20,3 Total,17,6", 3),
        (WITHOUT_TOTAL, "Shell,12.5,3 Esso,20,3 Total,32.5,6", 2),
        (WITHOUT_TOTAL, "Shell,12.5,3 Esso,20,3 TOTAL:,32.5,6 Source,,", 2),
        (WITHOUT_TOTAL, "Shell,2,3 " * 30 + "Total,2,90", 30),
        (WITHOUT_TOTAL, "Total,2,3 " + "Shell,2,3 " * 29 + "Total,60,90", 31),
        (WITHOUT_TOTAL, "Shell,2,3 " * 30 + ",60,90", 31),
        (WITHOUT_TOTAL, "Shell,1,5 Esso,2,1 Esso,1,4 Esso,3,3 Esso,2,1 ,9,2", 6),
    ],
)
def test_only_labelled_totals_that_cannot_be_data_go_unanswered(schema, rows, answered):
    content = "\n".join(["brand,litres,pumps", *rows.split()]).encode()
    wanted = wanted_by(schema.columns)
    for table in (read_table(content, wanted, empty_rows="inner"), streamed(content, wanted, 40)):
        assert table.height == answered
        assert len(table.habits.notes) == (answered < len(rows.split()))
    assert len(read_batch(content, schema).values) == len(rows.split())
    frame = pl.read_csv(content)
    for form in (frame, frame.to_dicts()):
        assert len(encode_frame(form, schema).values) == frame.height


def test_a_requests_row_of_units_is_refused_by_row_and_field():
    with pytest.raises(InvalidInput) as refusal:
        read_batch(b"brand,litres,pumps\n,(US gallons),\nEsso,2,3\nShell,4,5\n", FUEL)
    assert (refusal.value.row, refusal.value.field) == (0, "litres")


@pytest.mark.parametrize("gappy", [False, True])
@pytest.mark.parametrize(
    ("names", "content", "last"),
    [
        ("ab", b"a,b\n1,2\n,\n3,4\n", b",\n"),
        ("ab", b"a,b\n\n1,2\n,\n\n3,4\n\n", b",\n\n"),
        ("ab", b"a,b\r\n\r\n1,2\r\n,\r\n\r\n3,4\r\n", b",\r\n\r\n"),
        ("ab", b'a,b\n"1",2\n"",""\n  \n3,4\n', b" , \n"),
        ("a", b"a\n1\n\n3\n", b"\n"),
        ("a", b'a\n1\n""\n3\n', b"\n"),
    ],
)
def test_an_empty_row_counts_unless_it_is_a_files_padding(names, content, last, gappy):
    schema = TableInput(tuple(Column(name, "number", had_gaps=gappy) for name in names))
    values = encode_frame(content + last, schema).values[:, 0]
    np.testing.assert_array_equal(values, [1, np.nan, 3] + [np.nan] * gappy)
    values = read_batch(content + last, schema).values[:, 0]
    np.testing.assert_array_equal(values, [1, np.nan, 3, np.nan])


_PLAIN = ["ok", "fine", "so so"]
_STRAY = ['"great', 'a 5"', '"', '"so" so', 'a 7" one']


@given(
    st.lists(st.sampled_from(_PLAIN * 3 + _STRAY), min_size=1, max_size=40),
    st.sampled_from(",\t;"),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.integers(0, 2),
    st.sampled_from([50, 130, 9999]),
)
def test_stray_quotation_marks_merge_no_rows(words, separator, end, place, block_bytes):
    def row(word, *others):
        return separator.join([*others[:place], word, *others[place:]]) + end

    rows = (row(word, str(n), f"{n}.5") for n, word in enumerate(words))
    content, wanted = (row("word", "n", "x") + "".join(rows)).encode(), Wanted(["word", "n", "x"])
    whole = read_table(content, wanted)
    assert whole.columns[place == 0].to_list() == list(map(str, range(len(words))))
    assert whole.lines.tolist() == list(range(2, len(words) + 2))
    assert cells(streamed(content, wanted, block_bytes, is_request=True)) == cells(whole)


def test_a_stray_mark_stays_in_its_cell_beside_real_quoting():
    content = b'note,n,y\n"wow,1,a\n"b, c",2,b\n"one\ntwo",3,a\n9",4,b\n'
    table = read_table(content)
    assert table.columns[0].to_list() == ['"wow', "b, c", "one\ntwo", '9"']
    assert table.habits.notes == ["Read stray quotation marks as text, first on line 2."]


@pytest.mark.parametrize(
    "rows",
    [
        [["text", "stars"], ["Bought on Jan 3, 2020\nStill works", "5"]],
        [["id", "address"], ["7", "Flat 4\n12, High Street"]],
        [["id", "tags"], ["7", "red\nsmall,round"]],
        [["id", "log", "y"], ["7", "a,b\nc,d", "x"]],
        [["id", "note"], ["7", "one\r\ntwo\rthree\r"], ["8", '\r\n"']],
    ],
)
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_a_quoted_line_break_stays_as_it_is(rows, end):
    lines = (",".join(map(_quoted, row)) + end for row in rows)
    table = streamed("".join(lines).encode(), Wanted(rows[0]), 9999, is_request=True)
    assert cells(table) == rows[1:] and not table.habits.notes


def _quoted(cell):
    csv.writer(file := io.StringIO()).writerow([cell])
    return file.getvalue().removesuffix("\r\n")


def test_lines_that_could_be_one_row_or_two_are_pointed_out():
    content = b'word,y\nok,a\n"great,a\nfine",b\n'
    assert "Lines 3 to 4 were read as one row" in read_table(content).habits.notes[0]
    with pytest.raises(InvalidInput, match="Lines 3 to 4 may be one row"):
        streamed(content, Wanted(), 9999, is_request=True)


def test_marks_that_join_every_line_to_the_next_are_refused_quickly():
    with pytest.raises(InvalidInput, match="never closed"):
        read_table(b"a,b\n" + b'x","y\n' * 20_000)


def test_a_known_category_is_no_unit():
    schema = TableInput(
        (Column("size", "category", categories=("10", "12", "L")), Column("n", "number"))
    )
    assert encode_frame(b"size,n\nL,\n10,1\n12,2\n", schema).values[:, 0].tolist() == [2, 0, 1]


def test_rows_that_marks_join_are_remarked_on_even_in_a_carefully_quoted_file():
    table = read_table(b'item,kind\n"a, b",x\n"great,y\npipe 5",z\nc,x\n')
    assert "quotation marks" in table.habits.notes[0]


def test_a_stray_mark_before_an_empty_last_cell_merges_no_rows():
    table = read_table(b'n,m,note,x\n0,5,ok,1\n1,6,"great,\n2,7,pipe 5",7\n')
    assert table.lines.tolist() == [2, 3, 4]
