"""Files of what people write, in which every mark of CSV turns up inside a cell."""

import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from milliner_models.errors import InvalidInput
from milliner_models.inputs.encoder import encode_frame, read_batch
from milliner_models.spec.predictions import Notice
from milliner_models.spec.row_blocks import texts_of
from milliner_models.spec.schema import Column, TableInput

MODEL = TableInput((Column("text", "text"),))
LINES = [
    *("Where is my card?", "Yes, please", "a;b", "a\tb", "a|b", "#1 seller", "=1+1", "Total"),
    *('"Great" value', 'a 5" nail', 'He said "no"', "good, text", "12.5", "x\\", '{"a": 1}'),
]
LETTERS = ["Hi,\nwhere is it", "Dear Ann,\n\nNo, thanks.\nBest,\nBob", '"unclosed', "one\ntwo"]
either_door = pytest.mark.parametrize("read", [encode_frame, read_batch])


def texts(read, content):
    return texts_of(read(content.encode(), MODEL).values)[:, 0].tolist()


def written(rows, **dialect):
    csv.writer(file := io.StringIO(), **dialect).writerows(rows)
    return file.getvalue()


@either_door
@given(
    st.lists(st.sampled_from(LINES + LETTERS), min_size=1, max_size=9),
    st.sampled_from(["text", "id text", "text label", "id text label"]),
    st.sampled_from(",;\t"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_what_a_csv_writer_wrote_is_read_back(read, given_texts, header, separator, quoting):
    names = header.split()
    rows = [{"id": n, "text": text, "label": "a"} for n, text in enumerate(given_texts)]
    cells = [names, *([row[name] for name in names] for row in rows)]
    assert texts(read, written(cells, delimiter=separator, quoting=quoting)) == given_texts


@either_door
@given(st.lists(st.sampled_from(LINES), min_size=1, max_size=9), st.sampled_from(["\n", "\r\n"]))
def test_in_a_file_of_one_text_each_line_is_whole(read, lines, end):
    assert texts(read, end.join(["text", *lines])) == lines


@either_door
def test_a_blank_line_keeps_its_place_among_texts(read):
    assert texts(read, "text\none\n\ntwo\n") == ["one", "", "two"]


@either_door
def test_a_title_that_is_the_texts_name_is_no_header(read):
    assert texts(read, "Text\nid,text\n1,one\n2,two\n") == ["one", "two"]


@either_door
def test_a_quotation_that_opens_a_cell_keeps_its_marks(read):
    assert texts(read, 'id\ttext\n1\t"Great" value\n2\tok\n') == ['"Great" value', "ok"]


@either_door
@pytest.mark.parametrize("optional", [False, True])
def test_texts_without_a_header_are_refused_with_advice(read, optional):
    with pytest.raises(InvalidInput, match="needs that name on its first line"):
        read(b"Where is my card?\nThanks\n", TableInput((Column("text", "text", optional),)))


@either_door
def test_joined_lines_earn_a_warning_unless_the_writer_has_shown_care(read):
    joined = b'text\nok\n"great\nfine"\n'
    assert read(joined, MODEL).warnings == [Notice(1, "text", "joined_lines")]
    assert read(joined + b'"a, b"\n', MODEL).warnings == []


@pytest.mark.parametrize(
    ("column", "content"),
    [
        (Column("text", "category", categories=("ok",)), b'text\nok\n"great\nfine"\n'),
        (Column("text", "text"), b'text\na 5" nail\n"great\nfine"\n'),
        (Column("text", "text"), b'id,text,y\n1,"1,000 sent\n2,000 lost",a\n'),
    ],
)
def test_a_request_whose_rows_are_in_doubt_is_refused_until_every_cell_is_quoted(column, content):
    with pytest.raises(InvalidInput, match="may be one row"):
        read_batch(content, TableInput((column,)))
    rows = list(csv.reader(io.StringIO(content.decode())))
    quoted = written(rows, quoting=csv.QUOTE_ALL).encode()
    assert len(read_batch(quoted, TableInput((column,))).values) == len(rows) - 1


def test_half_an_emoji_in_json_lines_is_replaced():
    assert texts(encode_frame, '{"text": "a\\ud83d"}\n{"text": "\\ud83d\\ude00"}') == [
        "a\ufffd",
        "😀",
    ]
