"""`milliner predict` against pandas + XGBoost: the same model, from a CSV file to a CSV file."""

import argparse
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import peer_python, print_table, run_measured

_PEER = Path(__file__).with_name("peer.py")
_REQUIREMENTS = ("pandas==3.1.2", "pyarrow", "xgboost-cpu==3.2.0")
_TABLES = ("mixed", "numbers")
_WAYS = {"pandas": "pandas + XGBoost", "arrow": "the same, with PyArrow's writer"}


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks files")
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--tables", nargs="+", choices=_TABLES, default=_TABLES)
    parser.add_argument("--folder", type=Path, help="keeps the input files between runs")
    parser.add_argument("--prepare", action="store_true", help="only make the input files")
    arguments = parser.parse_args(argv)
    python = peer_python("files", *_REQUIREMENTS)
    with tempfile.TemporaryDirectory() as scratch:
        folders = [
            (arguments.folder or Path(scratch)) / f"{table}-{arguments.rows}"
            for table in arguments.tables
        ]
        for table, folder in zip(arguments.tables, folders, strict=True):
            _prepare(python, folder, table, arguments.rows)
        if not arguments.prepare:
            print_table(
                ["table", "program", "seconds", "peak MB", "time against Milliner's"],
                (row for folder in folders for row in _compare(python, folder)),
            )


def _prepare(python: Path, folder: Path, table: str, rows: int) -> None:
    if not (folder / "store").exists():
        folder.mkdir(parents=True, exist_ok=True)
        run_measured(folder, python, _PEER, "make", table, str(rows))
        run_measured(folder, *_milliner("import", "model.json", "--name", "model"))
    run_measured(folder, *_predict("tenth.csv"))  # compiles the kernels


def _compare(python: Path, folder: Path) -> Iterator[list[str]]:
    table = f"{folder.name}, {(folder / 'rows.csv').stat().st_size / 1e6:,.0f} MB"
    seconds, memory = run_measured(folder, *_predict("tenth.csv"))
    yield [table, "Milliner, a tenth of the rows", f"{seconds:.2f}", f"{memory:,.0f}", ""]
    ours, memory = run_measured(folder, *_predict("rows.csv"))
    yield [table, "Milliner", f"{ours:.2f}", f"{memory:,.0f}", "1"]
    for way, title in _WAYS.items():
        seconds, memory = run_measured(folder, python, _PEER, "predict", way)
        run_measured(folder, python, _PEER, "check")
        yield [table, title, f"{seconds:.2f}", f"{memory:,.0f}", f"{seconds / ours:.2f}"]


def _milliner(*arguments: str) -> list[str]:
    return [sys.executable, "-m", "milliner", *arguments, "--store", "store"]


def _predict(file: str) -> list[str]:
    return _milliner("predict", "model", file, "-o", "ours.csv", "--keep", "id")
