"""Past a limit comes a refusal, in a process that has too little memory to hold the table."""

import gzip
import io
import json
import subprocess
import sys

import pytest
import xlsxwriter

from milliner_models.errors import TooLarge
from milliner_models.inputs import limits
from milliner_models.inputs.files import reader, text
from milliner_models.inputs.files.reader import read_table
from milliner_training.data.tables import load_table

_CAPPED = """
import json, resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (1500 << 20, 1500 << 20))
from milliner_models.errors import MillinerError
from milliner_models.inputs import limits
from milliner_models.inputs.files.reader import read_table

limits.CELLS //= 5  # still more than the cap could hold, and quicker to reach
results = {}
for name in sys.argv[1:]:
    try:
        results[name] = f"{read_table(name).height} rows"
    except MillinerError as error:
        results[name] = f"{error.code}: {error}"
print(json.dumps(results))
"""


def packed(head, piece, count):
    """Gzip members can be joined, so a huge file takes no time to make."""
    return gzip.compress(head) + gzip.compress(piece) * count


def far_corner():
    with xlsxwriter.Workbook(file := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        sheet.write("A1", "x")
        sheet.write("XFD1048576", 1)
    return file.getvalue()


def header(width):
    return ",".join(f"c{n}" for n in range(width)).encode() + b"\n"


@pytest.mark.skipif(sys.platform != "linux", reason="the cap needs Linux")
def test_huge_tables_are_refused_under_a_memory_cap(tmp_path):
    keys = json.dumps(dict.fromkeys(map(str, range(10_000)), 0)).encode()
    cases = {
        "wide": (header(1_000_000), "more than 20,000 columns"),
        "one line": (packed(b"a,b\n", b"x" * 2**20, 4000), "bytes in a row"),
        "open quote": (packed(b'a,b\n"', (b"x" * 1023 + b"\n") * 1024, 4000), "row at line 2"),
        "long": (packed(header(100), (b"1," * 99 + b"1\n") * 10_000, 5000), "100,000,000 cells"),
        "blank lines": (header(10_000) + b"\n" * 1_000_000, "0 rows"),
        "sparse": (keys + b"\n{}" * 200_000, "absent keys"),
        "far corner": (far_corner(), "cells up to a sheet's last one"),
    }
    for name, (content, _) in cases.items():
        (tmp_path / name).write_bytes(content)
    finished = subprocess.run(
        [sys.executable, "-c", _CAPPED, *cases],
        cwd=tmp_path,
        env={"POLARS_MAX_THREADS": "2", "OPENBLAS_NUM_THREADS": "1"},
        capture_output=True,
    )
    assert finished.returncode == 0, finished.stderr
    for name, result in json.loads(finished.stdout).items():
        assert cases[name][1] in result and result.startswith(("too_large", "0 rows"))


def test_a_large_table_is_counted_and_then_read(monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 100)
    monkeypatch.setattr(reader, "_UNCOUNTED_BYTES", 1000)
    content = b"a,b\n" + b"".join(b"%d,x\n" % n for n in range(200))
    monkeypatch.setattr(limits, "CELLS", 400)
    assert read_table(content).columns[0].cast(int).to_list() == list(range(200))
    monkeypatch.setattr(limits, "CELLS", 399)
    with pytest.raises(TooLarge, match="399 cells"):
        read_table(content)


def test_the_commonest_categories_are_kept_and_too_many_classes_are_refused():
    rows = [f"k{n % 10_050},{n // 10_050 % 2}" for n in range(60_250)]
    content = "\n".join(["key,y", *rows]).encode()
    dataset = load_table(content, targets=["y"])
    assert set(dataset.input.columns[0].categories) == {f"k{n}" for n in range(10_000)}
    assert "(250 rows)" in dataset.notes[0]
    with pytest.raises(TooLarge, match="more than 1,000 classes"):
        load_table(content, targets=["key"])
