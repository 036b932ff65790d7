"""A folder or a pattern of parts is one table."""

import datetime as dt
import gzip

import polars as pl
import pytest

from milliner_models.columns.table import Table, Wanted
from milliner_models.errors import InvalidInput, NotFound
from milliner_models.inputs.encoder import encode_frame
from milliner_models.inputs.files.parts import is_media_folder, table_parts
from milliner_models.inputs.files.reader import read_parts, read_table
from milliner_models.spec.schema import Column, TableInput


def write(folder, files):
    for name, content in files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, dict):
            pl.DataFrame(content).write_parquet(path)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def columns(data):
    whole = read_table(data)
    streamed = Table.join(list(read_parts(table_parts(data), Wanted(), "inner", None)))
    found = [{cells.name: cells.to_list() for cells in t.columns} for t in (whole, streamed)]
    assert found[0] == found[1]
    return found[0]


def test_sparks_folder_is_read_in_natural_order(tmp_path):
    parts = {f"part-{n}.snappy.parquet": {"n": [n]} for n in (10, 2, 1)}
    clutter = ["_SUCCESS", ".part-1.snappy.parquet.crc", "_temporary/0/part-3.parquet", "README.md"]
    write(tmp_path, parts | dict.fromkeys(clutter, "x"))
    assert columns(tmp_path) == columns(tmp_path / "*") == {"n": [1, 2, 10]}
    assert not is_media_folder(tmp_path)


def test_hives_folders_give_columns(tmp_path):
    folders = ["year=2024/city=S%C3%A3o%20Paulo", "year=2025/city=__HIVE_DEFAULT_PARTITION__"]
    write(tmp_path, {f"{folder}/000000_0": {"n": [1]} for folder in folders})
    expected = {"n": [1, 1], "year": [2024, 2025], "city": ["São Paulo", None]}
    assert columns(tmp_path) == columns(tmp_path / "year=*") == expected
    assert columns(tmp_path / "year=2025")["year"] == [2025]


def test_columns_may_differ_in_order_type_and_number(tmp_path):
    wait = pl.Series([dt.timedelta(seconds=2)])
    first = {"a": [1], "b": pl.Series([None], dtype=pl.String), "c": ["x"], "d": wait}
    second = {"d": wait.dt.cast_time_unit("ms"), "C": [7], "b": [0.5], "a": [2.5], "e": [True]}
    write(tmp_path, {"1.parquet": first, "2.parquet": second})
    expected = {"a": [1, 2.5], "b": [None, 0.5], "c": ["x", "7"], "e": [None, True]}
    assert columns(tmp_path) == expected | {"d": 2 * wait.to_list()}
    assert "2.parquet: It adds 'e'" in read_table(tmp_path).habits.notes[1]


def test_each_csv_part_has_its_own_layout_and_may_be_empty(tmp_path):
    files = {
        "a.csv": "v,y\n0.50,a\n0.25,b\n",
        "b.csv": "",
        "c.csv.gz": gzip.compress(b"Report\n\ny\tv\na\tbeta\n"),
        "d.csv": "v,y\n",
    }
    table = read_table(write(tmp_path, files), Wanted(["y"], []))
    assert [cells.to_list() for cells in table.columns] == [["0.50", "0.25", "beta"], list("aba")]


def test_a_name_with_brackets_or_a_star_is_no_pattern(tmp_path):
    write(tmp_path, {"a[1].csv": "n\n1\n", "a1.csv": "n\n2\n", "a*.csv": "n\n3\n"})
    write(tmp_path, {"old [2]/b.csv": "n\n4\n", "c[1].parquet": {"n": [5]}})
    for name, n in {"a[1].csv": 1, "a*.csv": 3, "old [2]/*.csv": 4, "c[1].parquet": 5}.items():
        assert read_table(tmp_path / name).columns[0].cast(int).to_list() == [n]
    assert list(table_parts(tmp_path / "**" / "[ab]?csv")) == ["old [2]/b.csv"]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.csv": "x,y\n1,2\n", "b.csv": "x,z\n1,2\n"}, "b.csv: This part lacks 'y' and adds 'z'"),
        ({"a.csv": "x,y\n1,2\n", "b.csv": "x,y\n1,2,3\n"}, "b.csv: Line 2 has 3 values"),
        ({"a.csv": "x,y\n1,2\n", "b.csv": "y,x\n1,2\n3,n\n"}, r"Row 2 \(line 3 of b.csv\)"),
        ({"a.parquet": {"x": [1]}, "_delta_log/0.json": "{}"}, "Delta Lake"),
        ({"a.csv": ""}, "empty"),
    ],
)
def test_a_fault_names_its_part(files, message, tmp_path):
    with pytest.raises(InvalidInput, match=message):
        encode_frame(write(tmp_path, files), TableInput((Column("x", "number"),)))


def test_a_stream_refuses_a_parquet_part_of_another_table(tmp_path):
    write(tmp_path, {"a.parquet": {"x": [1], "y": [2]}, "b.parquet": {"x": [1], "z": [2]}})
    with pytest.raises(InvalidInput, match="lacks 'y' and adds 'z'"):
        list(read_parts(table_parts(tmp_path), Wanted(), "inner", None))


def test_nothing_found_is_named(tmp_path):
    with pytest.raises(NotFound, match="holds no CSV, Parquet, JSON or Excel file"):
        read_table(tmp_path)
    with pytest.raises(NotFound, match="matches no file"):
        read_table(tmp_path / "*.csv")


def test_pictures_beside_a_list_of_them_are_pictures(tmp_path):
    pictures = {f"{kind}/{n}.jpg": "" for kind in ("cat", "dog") for n in range(2)}
    assert is_media_folder(write(tmp_path, pictures | {"labels.csv": "file,label\n"}))


@pytest.mark.parametrize("names", ["12", "21"])
def test_parts_from_two_locales_are_refused(tmp_path, names):
    write(tmp_path, {f"{names[0]}.csv": "a,b\n1.25,x\n", f"{names[1]}.csv": "a;b\n1,234;x\n"})
    with pytest.raises(InvalidInput, match=f"{names[1]}.csv are separated by semicolons"):
        read_table(tmp_path)
    with pytest.raises(InvalidInput, match="semicolons"):
        list(read_parts(table_parts(tmp_path), Wanted(), "inner", None))


def test_integers_of_several_widths_keep_every_digit(tmp_path):
    narrow, long = pl.Series([1], dtype=pl.Int32), 2**53 + 1
    write(tmp_path, {"1.parquet": {"id": narrow}, "2.parquet": {"id": [long]}})
    assert columns(tmp_path) == {"id": [1, long]}
    write(tmp_path, {"3.parquet": {"id": pl.Series([2**63], dtype=pl.UInt64)}})
    assert columns(tmp_path) == {"id": ["1", str(long), str(2**63)]}
