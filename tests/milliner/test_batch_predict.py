"""`milliner predict`."""

import contextlib
import csv
import gc
import gzip
import io
import json
import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import polars as pl
import pytest

import milliner
from milliner.batch_predict.safe_csv import csv_bytes
from milliner.cli import execute
from milliner_models.inputs.files import text
from tests.support.commands import fail, run, succeed
from tests.support.pictures import write_stripes
from tests.support.recordings import RATE, encode
from tests.support.server import serving

_random = np.random.default_rng(0)
TABLE = pl.DataFrame(
    {
        "id": [f"{n:04}" for n in range(200)],
        "size": _random.normal(size=200).round(2),
        "serial": 1_700_000_000 + _random.integers(50, size=200),
        "colour": _random.choice(["red", "blue", "=1+1"], 200),
        "seen": [f"2024-03-{n % 28 + 1:02}T10:{n % 60:02}:07" for n in range(200)],
    }
).with_columns(
    label=pl.when(pl.col("size") > 0).then(pl.lit("=big()")).otherwise(pl.lit("small")),
    price=pl.col("size") * 3 + pl.col("serial") % 100,
    large=pl.col("size") > 0.5,
    red=pl.col("colour") == "red",
)
TARGETS = {"label": ["label"], "price": ["price"], "tags": ["large", "red"]}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("predict")
    TABLE.write_csv(folder / "rows.csv")
    for name, targets in TARGETS.items():
        others = {"label", "price", "large", "red"} - set(targets)
        flags = [f"--target={t}" for t in targets] + [f"--drop={other}" for other in others]
        common = ["--name", name, "--model", "linear", "--store", folder / "model-store"]
        succeed("train", folder / "rows.csv", *flags, *common)
    return folder


@pytest.fixture(autouse=True)
def _in_folder(folder, monkeypatch):
    monkeypatch.chdir(folder)


def predicted(*arguments):
    finished = run("predict", *arguments)
    assert finished.code == 0, finished.err
    return list(csv.reader(io.StringIO(finished.out)))


def test_every_row_is_answered_in_order_whatever_the_chunks(tmp_path, monkeypatch):
    expected = milliner.load("label").predict(TABLE)
    monkeypatch.setattr(text, "BLOCK_BYTES", 1000)
    result = succeed("predict", "label", "rows.csv", "-o", tmp_path / "out.csv", "--keep", "id")
    assert (result["rows"], result["version"], result["warnings"]) == (200, 1, [])
    header, *rows = csv.reader((tmp_path / "out.csv").read_text().splitlines())
    assert header == ["id", "prediction", "probability_=big()", "probability_small"]
    assert [row[0] for row in rows] == TABLE["id"].to_list()
    assert [row[1].removeprefix("'") for row in rows] == expected.predictions
    assert {row[1] for row in rows} == {"'=big()", "small"}
    np.testing.assert_allclose(np.array(rows)[:, 2:].astype(float), expected.probabilities, 0, 1e-6)


def test_python_takes_a_table_in_any_form():
    predict, columns = milliner.load("label").predict, TABLE.to_dict(as_series=False)
    expected = predict(TABLE.to_dicts())
    for form in (TABLE, TABLE.lazy(), columns, pd.DataFrame(columns), "rows.csv"):
        assert predict(form) == expected
    assert gc.isenabled()


def test_regression_multilabel_and_the_other_engine():
    header, *rows = predicted("price", "rows.csv", "--engine", "onnx")
    expected = milliner.load("price").predict(TABLE).predictions
    assert header == ["prediction"]
    np.testing.assert_allclose(np.array(rows, float)[:, 0], expected, atol=1e-3)
    header, *rows = predicted("tags", "rows.csv")
    assert header == ["prediction", "probability_large", "probability_red"]
    assert [json.loads(row[0]) for row in rows] == milliner.load("tags").predict(TABLE).predictions


def test_json_without_a_file_holds_the_answers():
    result = succeed("predict", "label", "rows.csv", "--keep", "id")
    assert result["predictions"] == milliner.load("label").predict(TABLE).predictions
    assert result["classes"] == ["=big()", "small"]
    assert result["kept"] == {"id": TABLE["id"].to_list()}


def test_a_kept_feature_keeps_its_spelling_and_warnings_are_summed(tmp_path):
    rows = "size,serial,colour,seen\n1.50,1,red,2024-03-01\n" + "-2,1,teal,2024-03-01\n" * 150
    (tmp_path / "in.csv").write_text(rows)
    finished = run("predict", "price", tmp_path / "in.csv", "--keep", "SIZE")
    assert [line.split(",")[0] for line in finished.out.split()[:3]] == ["size", "1.50", "-2"]
    assert "150 rows (first row 1), 'colour' has a category that training never" in finished.err


@pytest.mark.parametrize("name", TARGETS)
def test_no_rows_give_a_header(name, tmp_path):
    TABLE.clear().write_csv(tmp_path / "in.csv")
    assert predicted(name, tmp_path / "in.csv") == predicted(name, "rows.csv")[:1]


def test_an_empty_row_keeps_its_place_and_padding_is_passed_over(tmp_path):
    row = "1,red,2024-03-01\n"
    (tmp_path / "in.csv").write_text(f"size,serial,colour,seen\n1,{row},,,\n2,{row},,,\n")
    finished = run("predict", "price", tmp_path / "in.csv", "--keep", "size")
    assert [line.split(",")[0] for line in finished.out.split()] == ["size", "1", "", "2"]
    assert "Passed over 1 empty row" in finished.err and "(first row 1)" in finished.err


def test_a_kept_cell_keeps_its_line_ends(tmp_path):
    notes = ["one\r\ntwo", "one\ntwo", "one\rtwo"]
    TABLE.head(3).with_columns(note=pl.Series(notes)).write_csv(
        tmp_path / "in.csv", line_terminator="\r\n"
    )
    succeed("predict", "price", tmp_path / "in.csv", "--keep", "note", "-o", tmp_path / "out.csv")
    assert pl.read_csv(tmp_path / "out.csv")["note"].to_list() == notes


def test_parts_are_answered_as_one_table(tmp_path):
    TABLE.head(50).write_csv(tmp_path / "part-9.csv")
    TABLE.slice(50).select(reversed(TABLE.columns)).write_csv(tmp_path / "part-10.csv")
    expected = predicted("label", "rows.csv", "--keep", "id")
    for data in (tmp_path, tmp_path / "part-*.csv"):
        assert predicted("label", data, "--keep", "id") == expected
        assert "is the input" in fail("predict", "label", data, "-o", tmp_path / "part-9.csv")
    with pytest.raises(SystemExit), contextlib.redirect_stderr(said := io.StringIO()):
        execute(["predict", "label", *map(str, tmp_path.iterdir())])
    assert "a pattern in quotes" in said.getvalue()


def test_a_server_gives_the_same_file(folder, tmp_path):
    odd = TABLE.with_columns(TABLE["size"].clone().scatter(3, None), seen=pl.col("seen") + ".25")
    odd.with_columns(pl.col("colour").replace("blue", "teal")).write_csv(tmp_path / "in.csv")
    TABLE.clear().write_csv(tmp_path / "none.csv")
    with serving(folder / "model-store") as server:
        for name in TARGETS:
            for file in ("in.csv", "none.csv"):
                arguments = ("predict", name, tmp_path / file, "--keep", "id")
                assert run(*arguments, "--url", server.url) == run(*arguments)


def test_a_failure_leaves_the_old_output(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 1000)
    broken = TABLE.with_columns(TABLE["size"].cast(str).scatter(190, "huge"))
    broken.write_csv(tmp_path / "in.csv")
    (tmp_path / "out.csv").write_text("old")
    message = fail("predict", "label", tmp_path / "in.csv", "-o", tmp_path / "out.csv")
    assert "Row 190 (line 192): 'size' is 'huge'" in message
    assert (tmp_path / "out.csv").read_text() == "old"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.csv", "out.csv"]


def test_standard_input_and_being_stopped(tmp_path):
    command = [sys.executable, "-m", "milliner", "predict", "label", "-"]
    packed = gzip.compress(TABLE.write_csv().encode())
    piped = subprocess.run(command, input=packed, capture_output=True, check=True)
    assert piped.stdout.decode() == run("predict", "label", "rows.csv").out
    with subprocess.Popen([*command, "-o", tmp_path / "out.csv"], stdin=subprocess.PIPE) as process:
        while not any(tmp_path.iterdir()) and process.poll() is None:
            time.sleep(0.02)
        time.sleep(0.1)
        process.send_signal(signal.SIGTERM)
        assert process.wait() == 143
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["rows.csv", "-o", "rows.csv"], "is the input"),
        (["rows.csv", "-o", "out.xlsx"], "written as CSV"),
        (["rows.csv", "--keep", "color"], "Did you mean 'colour'"),
        (["absent.csv"], "There is no file absent.csv"),
    ],
)
def test_mistakes_are_named(arguments, message):
    assert message in fail("predict", "label", *arguments)


def test_a_folder_of_pictures(tmp_path):
    write_stripes(tmp_path / "pictures")
    succeed("train", tmp_path / "pictures", "--name", "stripes", "--model", "linear")
    files = sorted(path for path in (tmp_path / "pictures").rglob("*") if path.is_file())
    (tmp_path / "pictures" / "Thumbs.db").write_bytes(b"\0")
    header, *rows = predicted("stripes", tmp_path / "pictures")
    assert header[:2] == ["file", "prediction"]
    assert [row[0] for row in rows] == list(map(str, files))
    assert [row[1] for row in rows] == milliner.load("stripes").predict(files).predictions
    files[-1].write_bytes(b"not a picture")
    assert fail("predict", "stripes", tmp_path / "pictures").startswith(f"{files[-1]}: ")


def test_a_folder_of_recordings_here_and_through_a_server(folder, tmp_path):
    for name, pitch in {"high": 2000, "low": 300}.items():
        (tmp_path / name).mkdir()
        for take in range(5):
            tone = 0.4 * np.sin(np.arange(RATE // 2) * 2 * np.pi * (pitch + 9 * take) / RATE)
            (tmp_path / name / f"{take}.wav").write_bytes(encode(tone))
    succeed("train", tmp_path, "--name", "tones", "--model", "linear")
    here = predicted("tones", tmp_path)
    assert [row[1] for row in here[1:]] == ["high"] * 5 + ["low"] * 5
    with serving(folder / "model-store") as server:
        served = predicted("tones", tmp_path, "--url", server.url)
        assert [row[:2] for row in served] == [row[:2] for row in here]
        (tmp_path / "low" / "3.wav").write_bytes(b"not a recording")
        message = fail("predict", "tones", tmp_path, "--url", server.url)
        assert message.startswith(f"{tmp_path / 'low' / '3.wav'}: ")


def test_text_stays_text_in_a_spreadsheet():
    risky = ["=1+1", "+cmd|' /C calc'!A0", "-2+3", "@SUM(A1)", " =1", "\tx", "\n=1"]
    harmless = ["-5", "+1.5e3", "-", "007", "a=b", "<=50K", 'say "hi", twice']
    written = csv_bytes([pl.Series("=name", risky + harmless)], header=True)
    cells = [cell for (cell,) in csv.reader(io.StringIO(written.decode()))]
    assert cells == ["'=name", *(f"'{cell}" for cell in risky), *harmless]
