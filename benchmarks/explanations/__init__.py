"""The error and the time of explanations, against shap's permutation and tree explainers."""

import json
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

import milliner
from benchmarks.harness import ROOT, environment, peer_python, print_table
from benchmarks.tables import PublicTable, public_tables

_TABLES = ("california-housing", "diamonds", "adult", "deliveries")
_ROWS, _TIMED_ROWS = 20, 200
_TREES = {"n_estimators": 200, "max_depth": 6}


def main(argv: list[str]) -> None:
    peer = [
        peer_python("shap", "shap", "lightgbm", f"--editable={ROOT}"),
        Path(__file__).with_name("peer.py"),
    ]
    tables = (t for t in public_tables("regression", "binary") if t.name in (argv or _TABLES))
    header = ["table", "error", "ms a row", "permutation explainer: error", "ms", "tree's: ms"]
    print_table(header, (_measured(table, peer) for table in tables))


def _measured(table: PublicTable, peer: list[Path]) -> list[str]:
    learn, later = (_as_numbers(table, part) for part in (table.learn, table.later[:_TIMED_ROWS]))
    rows = later.drop(table.target)
    with tempfile.TemporaryDirectory() as scratch:
        options = {"model": "boosting", "settings": _TREES, "time": "none", "group": "none"}
        milliner.train(learn, table.target, name="m", store=scratch, quiet=True, **options)
        model = milliner.load("m", store=scratch)
        names, of = [c.name for c in model.input.columns], getattr(model.output, "classes", [None])
        found = model.explain(rows[:_ROWS], of[-1]).explanations
        start = time.process_time()
        model.explain(rows, of[-1])
        ours = (time.process_time() - start) / len(rows) * 1000
        shares = [[*each["contributions"].values()] for each in found]
        arrays = {"X": learn[names], "y": learn[table.target], "rows": rows[names][:_ROWS]}
        np.savez(file := Path(scratch, "given.npz"), shares=shares, **arrays)
        theirs = json.loads(subprocess.check_output([*peer, scratch, file], env=environment()))
    times = (f"{ms:.1f} ({ms / ours:.1f}x)" for ms in (theirs["permutation"], theirs["tree"]))
    errors = (f"{theirs[key]:.1%}" for key in ("our_error", "error"))
    return [table.name, next(errors), f"{ours:.2f}", next(errors), *times]


def _as_numbers(table: PublicTable, part: pl.DataFrame) -> pl.DataFrame:
    """shap's explainers take only numbers."""
    texts = table.learn.select(pl.col(pl.String)).iter_columns()
    kinds = {cells.name: pl.Enum(cells.drop_nulls().unique().sort()) for cells in texts}
    return part.cast(kinds, strict=False).select(pl.all().to_physical().cast(float))
