"""`milliner predict` against pandas + XGBoost: the same model, from a CSV file to a CSV file."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.files.models import PEER, prepare_model
from benchmarks.harness import MILLINER, print_headline, print_table, run_measured

_TABLES = ("mixed", "numbers")
_WAYS = {"pandas": "pandas + XGBoost", "arrow": "the same, with PyArrow's writer"}


def prepare(python: Path, folder: Path, rows: int) -> None:
    for table in _TABLES:
        home = prepare_model(python, folder, table)
        if not (home / f"{rows}.csv").exists():
            run_measured(home, python, PEER, "write_rows", table, rows)
        run_measured(home, *_predict(rows // 10))  # compiles the kernels


def compare(python: Path, folder: Path, rows: int) -> None:
    lines = [line for table in _TABLES for line in _compare(python, folder / table, rows)]
    print_table(["table", "program", "seconds", "peak MB", "time against Milliner's"], lines)
    print_headline(
        "file to file", *(float(line[-1]) for line in lines if line[1] == _WAYS["arrow"])
    )


def _compare(python: Path, home: Path, rows: int) -> Iterator[list[str]]:
    table = f"{home.name}, {rows:,} rows, {(home / f'{rows}.csv').stat().st_size / 1e6:,.0f} MB"
    seconds, memory = run_measured(home, *_predict(rows // 10))
    yield [table, "Milliner, a tenth of the rows", f"{seconds:.2f}", f"{memory:,.0f}", ""]
    ours, memory = run_measured(home, *_predict(rows))
    yield [table, "Milliner", f"{ours:.2f}", f"{memory:,.0f}", "1"]
    for way, title in _WAYS.items():
        seconds, memory = run_measured(home, python, PEER, "predict", f"{rows}.csv", way)
        run_measured(home, python, PEER, "check")
        yield [table, title, f"{seconds:.2f}", f"{memory:,.0f}", f"{seconds / ours:.2f}"]


def _predict(rows: int) -> list[str]:
    files = [f"{rows}.csv", "-o", "ours.csv", "--store", "store"]
    return [*MILLINER, "predict", "model", *files, "--keep", "id"]
