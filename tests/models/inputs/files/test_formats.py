"""JSON of every usual shape and Parquet of every type are read. Other formats are named."""

import bz2
import datetime as dt
import decimal
import io
import json
import lzma
import pickle
import sqlite3
import uuid

import pandas as pd
import polars as pl
import pytest
from arro3.core import Array, DataType, Field, struct_array
from arro3.core import Table as ArrowTable
from arro3.io import write_parquet
from hypothesis import given
from hypothesis import strategies as st

from milliner_models.columns.table import Wanted
from milliner_models.errors import InvalidInput, TooLarge
from milliner_models.inputs import limits
from milliner_models.inputs.files import text
from milliner_models.inputs.files.nested_columns import flattened
from milliner_models.inputs.files.reader import read_chunks, read_table
from milliner_models.inputs.names import pick_columns

ROWS = [{"x": 1.5, "y": "a"}, {"x": 2.5, "y": "b"}, {"x": None, "y": "a"}]
FRAME = pd.DataFrame(ROWS)
SHAPES = {
    **{
        orient: FRAME.to_json(orient=orient, index=False if orient == "table" else None)
        for orient in ("records", "columns", "index", "split", "table")
    },
    "lists": json.dumps(FRAME.to_dict("list")),
    "pretty": json.dumps(ROWS, indent=1).replace("\n", "\r\n"),
    "an object on each line of an array": "[\n" + ",\n".join(map(json.dumps, ROWS)) + "\n]\n",
    "pretty objects in a row": "\n".join(json.dumps(row, indent=2) for row in ROWS),
    "wrapped": json.dumps({"count": 3, "links": [{"next": None}], "results": ROWS}, indent=2),
    "wrapped twice": json.dumps({"ok": True, "result": {"total": 3, "records": ROWS}}),
    "keyed by id": json.dumps({f"-N{n}": row for n, row in enumerate(ROWS)}),
    "a sheet's values": json.dumps({"values": [["y", "x"], ["a", 1.5], ["b", 2.5], ["a"]]}),
}


def rows_of(table):
    filled = (cells.fill_nan(None) if cells.dtype.is_float() else cells for cells in table.columns)
    return pl.DataFrame(list(filled)).to_dicts()


def read_json(value, *names):
    return read_table(json.dumps(value).encode(), Wanted(names))


@pytest.mark.parametrize("block_bytes", [24, 9999])
@pytest.mark.parametrize("shape", SHAPES)
def test_json_of_any_shape_gives_its_rows(shape, block_bytes, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", block_bytes)
    assert rows_of(read_table(SHAPES[shape].encode(), Wanted(["y"]))) == ROWS


@given(
    st.lists(st.fixed_dictionaries({"t": st.text('a"\\},]é😀\n'), "n": st.integers(-9, 10**6)})),
    st.integers(20, 90),
    st.sampled_from([None, 1]),
    st.booleans(),
)
def test_an_array_survives_any_block_size(rows, block_bytes, indent, ascii):
    content = json.dumps(rows, indent=indent, ensure_ascii=ascii).encode()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text, "BLOCK_BYTES", block_bytes)
        assert rows_of(read_table(content, encoding="utf-8")) == rows


def test_a_lone_object_is_one_row_if_it_has_the_columns():
    order = {"x": 1, "items": [{"sku": "a"}, {"sku": "b"}]}
    assert read_json(order, "x").height == 1 and read_json(order, "sku").height == 2
    tensors = Wanted(["ids", "mask"], takes_lists=True)
    assert read_table(b'{"ids": [5, 7], "mask": [1, 1]}', tensors).height == 1
    assert rows_of(read_json({"a": {"n": 1}, "b": {"n": 2}}, "a.n")) == [{"a.n": 1, "b.n": 2}]


def test_nested_objects_become_dotted_columns():
    rows = [{"user": {"age": 3, "home": {"city": "Oslo"}}, "y": 1}, {"user": None, "y": 2}]
    expected = [
        {"user.age": 3, "user.home.city": "Oslo", "y": 1},
        {"user.age": None, "user.home.city": None, "y": 2},
    ]
    pl.DataFrame(rows).write_parquet(file := io.BytesIO())
    forms = (json.dumps(rows).encode(), file.getvalue(), pl.DataFrame(rows), pd.DataFrame(rows))
    for form in (rows, *forms):
        assert rows_of(read_table(form)) == expected


@pytest.mark.parametrize("block_bytes", [40, 9999])
def test_a_stream_of_nested_objects_has_the_named_columns_throughout(block_bytes, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", block_bytes)
    users = [None, {"age": 3}, {}, {"name": "x" * 40}]
    content = json.dumps([{"user": user, "y": 1} for user in users]).encode()
    chunks = read_chunks(io.BytesIO(content), Wanted(), "inner")
    tables = [flattened(chunk, ["user.age"], only_named=True) for chunk in chunks if chunk.height]
    ages = [age for table in tables for age in pick_columns(table, ["user.age"], "")[0]]
    assert ages == [None, 3, None, None]


def test_an_object_keyed_by_data_stays_whole():
    table = read_json([{"scores": {f"user{n}": 1}, "y": n} for n in range(1100)], "y")
    assert table.names == ["scores", "y"]


def test_mongodbs_wrappers_give_their_values():
    row = {
        "_id": {"$oid": "65f1"},
        "at": {"$date": "2023-07-31T17:06:38Z"},
        "born": {"$date": {"$numberLong": "-86400000"}},
        "cart": {"n": {"$numberInt": "7"}, "sum": {"$numberDecimal": "1.250"}},
    }
    plain = ["65f1", "2023-07-31T17:06:38Z", "1969-12-31T00:00:00.000+00:00", 7, 1.25]
    table = read_table("\n".join(map(json.dumps, [row, row])).encode())
    assert table.names == ["_id", "at", "born", "cart.n", "cart.sum"]
    assert [cells[1] for cells in table.columns] == plain


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('[\n{"x": 1},\n{"x": 2', "Line 3 is not a JSON object"),
        ('[{"x": 1}, {"x": 2}', "never closed"),
        ('[{"x": 1}, 2]', "Not every row of the JSON is an object"),
        (json.dumps({"train": ROWS, "test": ROWS}), r"several tables \(train, test\)"),
        (FRAME.to_json(orient="values"), "no header"),
    ],
)
def test_json_that_is_no_table_is_named(content, message):
    with pytest.raises(InvalidInput, match=message):
        read_table(content.encode(), Wanted(["y"]))


def test_an_array_is_streamed_and_a_wrapped_one_has_a_limit(monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 100)
    monkeypatch.setattr(limits, "ROW_BYTES", 500)
    monkeypatch.setattr(limits, "JSON_OBJECT_BYTES", 1000)
    assert read_json(ROWS * 100).height == 300
    with pytest.raises(TooLarge, match="1,000 bytes in one JSON value"):
        read_json({"rows": ROWS * 100})


def as_parquet(array):
    write_parquet(ArrowTable.from_pydict({"c": array}), file := io.BytesIO())
    return file.getvalue()


_NOON = Array([1_709_294_400_000], DataType.int64())
_INDIA = _NOON.cast(DataType.timestamp("ms", tz="+05:30"))
_ID = uuid.UUID(int=7 << 90)


@pytest.mark.parametrize(
    ("array", "cell"),
    [
        (Array(["-1.25"], DataType.string()).cast(DataType.decimal256(76, 38)), -1.25),
        (
            Array(["-1.25"], DataType.string()).cast(DataType.decimal128(9, 2)),
            decimal.Decimal("-1.25"),
        ),
        (_INDIA, "2024-03-01T17:30:00+05:30"),
        (struct_array([_INDIA], fields=[Field("at", _INDIA.type)]), "2024-03-01T17:30:00+05:30"),
        (_NOON.cast(DataType.timestamp("ms", tz="Z")), dt.datetime(2024, 3, 1, 12, tzinfo=dt.UTC)),
        (Array([2**63 - 1], DataType.int64()).cast(DataType.timestamp("us")), None),
        (Array([_ID.bytes], DataType.binary(16)), str(_ID)),
    ],
)
def test_an_unusual_parquet_type_is_read(array, cell):
    assert read_table(as_parquet(array)).columns[0].to_list() == [cell]


def test_a_parquet_type_that_is_not_read_is_named():
    raw = Array([b"\x01"], DataType.binary())
    variant = struct_array([raw, raw], fields=[Field(n, raw.type) for n in ("metadata", "value")])
    assert "'c' has the Parquet type VARIANT" in read_table(as_parquet(variant)).habits.notes[0]


def as_sqlite():
    database = sqlite3.connect(":memory:")
    database.execute("create table t (x)")
    content = database.serialize()
    database.close()
    return content


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (bz2.compress(b"x,y\n1,a\n"), "bzip2"),
        (lzma.compress(b"x,y\n1,a\n"), "xz"),
        (as_sqlite(), "SQLite"),
        (pl.DataFrame(ROWS).write_ipc(None).getvalue(), "Feather"),
        (FRAME.to_html().encode(), "HTML"),
        (b'<?xml version="1.0"?>\n<Workbook/>', "XML"),
        (pickle.dumps(ROWS), "pickle"),
        (b"% Tea\n@RELATION tea\n", "ARFF"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_another_format_is_named(content, name):
    with pytest.raises(InvalidInput, match=f"The file is .*{name}"):
        read_table(content)


@pytest.mark.parametrize("name", ["ORCID", "PARENT", "[id]", "<50k", "{a}", "% sold", "BZh"])
def test_a_header_may_start_as_another_format_does(name):
    assert read_table(f"{name},y\n1,a\n".encode()).names == [name, "y"]


def test_text_that_is_not_unicode_says_how_it_was_read(monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 64)
    content = ("city,n\n" + "Oslo,1\n" * 30 + "Łomża,2\n").encode("cp1250")
    (note,) = read_table(content).habits.notes
    assert "Windows-1252: line 32 has '£om¿a'" in note and "--encoding" in note
    assert read_table(content, encoding="cp1250").habits.notes == []


@pytest.mark.parametrize("block_bytes", [40, 9999])
def test_a_byte_of_no_encoding_is_shown_with_its_line(block_bytes, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", block_bytes)
    content = b"name,n\n" + b"Zo\xeb,1\n" * 20 + b"Jo\x9d,2\n"
    with pytest.raises(InvalidInput, match=r"line 22 has 'Jo\ufffd'.*--encoding"):
        read_table(content)
