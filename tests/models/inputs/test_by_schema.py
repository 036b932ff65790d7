"""At prediction time a table is read by the model's schema, as JSON rows are."""

import csv
import gzip
import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from milliner_models.errors import InvalidInput, MillinerError, TooLarge
from milliner_models.inputs.encoder import encode_frame, read_batch
from milliner_models.inputs.files import text
from milliner_models.inputs.rows import RowDecoder
from milliner_models.spec.batch import Notice
from milliner_models.spec.schema import Column, TableInput

SCHEMA = TableInput(
    (
        Column("body_mass", "number", offset=1e9),
        Column("code", "category", categories=("007", "1", "7", "NA")),
        Column("seen", "date", optional=True, had_gaps=True, offset=19_000),
        Column("member", "category", optional=True, categories=("false", "true")),
    )
)
ZONE = st.sampled_from(["", "Z", "+05:30"])
ROW = st.fixed_dictionaries(
    {
        "body_mass": st.none() | st.floats() | st.integers(10**9 - 99, 10**9 + 99),
        "code": st.sampled_from([None, "", "007", 7, 1.0, " na ", "new", "null"]),
        "seen": st.none() | st.dates().map(str) | st.builds("{}{}".format, st.datetimes(), ZONE),
        "member": st.sampled_from([None, True, False, "Yes", 0, "perhaps"]),
        "other": st.just("ignored"),
    }
)


@given(st.lists(ROW, min_size=1, max_size=8), st.permutations(range(5)))
def test_csv_and_frames_give_the_bits_and_the_warnings_of_json(rows, order):
    expected = RowDecoder(SCHEMA).decode(rows)
    writer = csv.DictWriter(file := io.StringIO(), [list(rows[0])[place] for place in order])
    writer.writeheader()
    writer.writerows(rows)
    frame = pd.DataFrame(rows, dtype=object)
    for batch in (read_batch(file.getvalue().encode(), SCHEMA), encode_frame(frame, SCHEMA)):
        np.testing.assert_array_equal(batch.values, expected.values, strict=True)
        assert batch.warnings == expected.warnings


@given(st.text('07.,;"\n\r -eNa/é\0', max_size=60))
def test_any_body_is_answered_or_refused(body):
    try:
        values = read_batch(f"body_mass,code,seen\n{body}".encode(), SCHEMA).values
    except MillinerError as error:
        assert isinstance(error, InvalidInput)
    else:
        assert values.shape[1] == 4 and not np.isinf(values).any()


def test_values_follow_the_schema_and_not_their_looks():
    batch = read_batch(b"Code,Body Mass\n007,1000000001\n7,1e999\n8,1000000002.0\n", SCHEMA)
    np.testing.assert_array_equal(batch.values[:, :2], [[1, 0], [np.nan, 2], [2, np.nan]])
    assert [w for w in batch.warnings if w.field != "member"] == [
        Notice(1, "body_mass", "unexpected_missing"),
        Notice(2, "code", "unseen_category"),
    ]


def test_an_array_is_in_schema_order_and_is_left_unchanged():
    schema = TableInput(SCHEMA.columns[:2])
    array = np.array([[1e9 + 1, 7], [np.inf, 1]])
    np.testing.assert_array_equal(encode_frame(array, schema).values, [[1, 2], [np.nan, 1]])
    assert array[1, 0] == np.inf
    with pytest.raises(InvalidInput, match="2 values, but the model takes 4"):
        encode_frame(array, SCHEMA)


def test_no_rows():
    assert read_batch(b"body_mass,code\n", SCHEMA).values.shape == (0, 4)
    assert encode_frame(pl.DataFrame({"body_mass": [], "code": []}), SCHEMA).values.shape == (0, 4)


def test_warnings_are_capped():
    warnings = read_batch(b"body_mass,code\n" + b"1,new\n" * 500, SCHEMA).warnings
    assert len(warnings) == 100 and warnings[-1].row == 49


@pytest.mark.parametrize(
    ("body", "code", "row", "field"),
    [
        (b"body_mass,code\n1,7\n\nheavy,7\n", "invalid_value", 1, "body_mass"),
        (b"body_mass,code\nyes,7\n", "invalid_value", 0, "body_mass"),
        (b"body_mass,code,seen\n1,7,1701011212345\n", "invalid_value", 0, "seen"),
        (b"body_mass,seen\n1,\n", "missing_field", None, "code"),
        (b"body_mass,code,membr\n1,7,true\n", "misspelt_field", None, "member"),
        (b"body_mass,code,code\n1,7,1\n", "duplicate_field", None, "code"),
        (gzip.compress(b"body_mass,code\n1,7\n", mtime=0), "unreadable_table", None, None),
    ],
)
def test_errors_name_the_row_and_the_field(body, code, row, field):
    with pytest.raises(InvalidInput) as caught:
        read_batch(body, SCHEMA)
    assert (caught.value.code, caught.value.row, caught.value.field) == (code, row, field)


def test_too_many_rows():
    body = b"body_mass,code\n" + b"1,7\n" * 5
    assert len(read_batch(body, SCHEMA, max_rows=5).values) == 5
    with pytest.raises(TooLarge, match="more than 4 rows"):
        read_batch(body, SCHEMA, max_rows=4)


LINES = [
    "{},a,x",
    "{},,",
    '{},"a\n\nb",x',
    '{},5" wide,x',
    '{}, "a",x',
    "{},a,x,",
    ",,",
    ",",
    "",
    " ",
]


@given(st.lists(st.sampled_from(LINES), max_size=25), st.sampled_from([30, 70, 9999]))
def test_no_row_is_lost_or_added_whatever_stands_beside_it(forms, block_bytes):
    forms.append(LINES[0])
    content = "\n".join(["n,b,c", *(form.format(-n) for n, form in enumerate(forms))])
    expected = [-n if "{" in form else np.nan for n, form in enumerate(forms) if form.strip()]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text, "BLOCK_BYTES", block_bytes)
        batch = read_batch(content.encode(), TableInput((Column("n", "number"),)))
    np.testing.assert_array_equal(batch.values[:, 0], expected)


@pytest.mark.parametrize(
    "column",
    [
        pd.Series(["7", None, "new", " NA"], dtype="str"),
        pd.Series(["7", None, "new", " NA"], dtype="category"),
        pd.Series([7, None, 8, 1], dtype="Int64"),
        pd.Series([7, None, 8, 1], dtype="category"),
        pd.Series([7, None, 7.5, 1]),
        pl.Series([7, None, 8, 1]),
        pl.Series(["7", None, "new", "007"], dtype=pl.Categorical),
        pl.Series(["7", None, "new", "007"], dtype=pl.Enum(["new", "7", "007"])),
        np.array([7, np.nan, 8, 1]),
    ],
)
def test_every_type_of_column_finds_the_categories_that_json_does(column):
    schema = TableInput(SCHEMA.columns[1:2])
    expected = RowDecoder(schema).decode([[cell] for cell in column])
    batch = encode_frame({"code": column}, schema)
    np.testing.assert_array_equal(batch.values, expected.values)
    assert batch.warnings == expected.warnings and len(batch.warnings) == 2


@pytest.mark.parametrize("form", [np.array, pd.DataFrame, pl.DataFrame])
def test_plain_numbers_give_the_bits_and_the_warnings_of_json(form):
    schema = TableInput((SCHEMA.columns[0], Column("x", "number", had_gaps=True)))
    rows = [{"body_mass": 1e9 + 1, "x": np.nan}, {"body_mass": np.nan, "x": 1e39}]
    data = form([list(row.values()) for row in rows] if form is np.array else rows)
    batch, expected = encode_frame(data, schema), RowDecoder(schema).decode(rows)
    np.testing.assert_array_equal(batch.values, expected.values, strict=True)
    assert batch.warnings == expected.warnings


@pytest.mark.parametrize("content", [b"a,b\n1,2\nNA,NA\n", b'{"a": 1, "b": 2}\n\n{"a": null}\n'])
def test_gaps_that_are_spelt_out_are_always_a_row(content):
    schema = TableInput((Column("a", "number"), Column("b", "number")))
    np.testing.assert_array_equal(encode_frame(content, schema).values[:, 0], [1, np.nan])


@given(
    st.lists(
        st.tuples(st.floats(width=32), st.integers(0, 2**60), st.sampled_from("ab1c")), min_size=1
    ),
    st.sampled_from([pd.DataFrame, pl.DataFrame]),
    st.sampled_from([np.float32, np.float64]),
)
def test_a_short_frame_is_read_as_the_start_of_a_long_one(rows, make, kind):
    columns = Column("x", "number", had_gaps=True), Column("n", "number", offset=2.0**59)
    schema = TableInput((*columns, Column("c", "category", categories=("1", "a", "b"))))
    batches = []
    for x, n, c in (zip(*rows * times, strict=True) for times in (1, 101)):
        batches.append(encode_frame(make({"x": kind(x), "n": list(n), "c": list(c)}), schema))
    short, long = batches
    np.testing.assert_array_equal(short.values, long.values[: len(rows)], strict=True)
    assert short.warnings == [warning for warning in long.warnings if warning.row < len(rows)]
