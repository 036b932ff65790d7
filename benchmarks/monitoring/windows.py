"""Windows of rows that the model has not seen: as they are, and with a fault in one column."""

import json
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

import milliner
from benchmarks.harness import environment, peer_python, print_table
from benchmarks.monitoring.traffic import Replay
from benchmarks.tables import PublicTable, public_tables
from milliner_models.spec.schema import TableInput
from milliner_models.store import Store

_PEER = ("evidently", "pandas<3", "pyarrow")
SIZES = (100, 200, 500, 1000, 2000, 5000, 10_000, 20_000, 50_000, 100_000)
FAULT_ROWS, _DRAWS = 500, 3
# Evidently takes minutes for a window of a wider table.
_MOST_COLUMNS, _FEWEST_ROWS = 40, 2000


class Window(NamedTuple):
    kind: str
    rows: pl.DataFrame
    column: str | None = None


class Verdict(NamedTuple):
    has_alert: bool
    named: list[str]


def run(seed: int) -> None:
    random = np.random.default_rng(seed)
    found: dict[str, list[tuple[str | None, Verdict, Verdict]]] = defaultdict(list)
    tables = [
        table
        for table in public_tables("binary", "multiclass", "regression")
        if table.learn.width <= _MOST_COLUMNS and len(table.learn) >= _FEWEST_ROWS
    ]
    for table in tables:
        with tempfile.TemporaryDirectory() as scratch:
            replay = trained(table, Store(Path(scratch, "store")))
            windows = [*unshifted(table, random), *faulty(table, replay, random)]
            theirs = _evidently(table, windows, Path(scratch))
            for window, peer in zip(windows, theirs, strict=True):
                findings = replay.judge(window.rows)
                ours = Verdict(bool(findings.alerts), findings.drifted)
                found[window.kind].append((window.column, ours, peer))
                if ours.named != [window.column] * bool(window.column) or (
                    ours.has_alert != bool(window.column)
                ):
                    about = f"{table.name}, {window.kind} {window.column}, {len(window.rows):,}"
                    print(f"({about}: {findings.alerts})", flush=True)

    def cells(column_and_verdicts: list[tuple[str | None, Verdict]]) -> list[int]:
        return [
            sum(verdict.has_alert for _, verdict in column_and_verdicts),
            sum(column in verdict.named for column, verdict in column_and_verdicts),
            sum(bool({*verdict.named} - {column}) for column, verdict in column_and_verdicts),
        ]

    print(f"\nOf the windows of {len(tables)} tables: {', '.join(t.name for t in tables)}.")
    counted = ("alert", "name the column", "name another")
    print_table(
        ["rows", "windows", *counted, *(f"Evidently: {each}" for each in counted)],
        (
            [kind, len(all), *cells([r[:2] for r in all]), *cells([(r[0], r[2]) for r in all])]
            for kind, all in found.items()
        ),
    )


def trained(table: PublicTable, store: Store) -> Replay:
    """The rows to come are drawn like the others, so training is told not to look forward."""
    options = {"model": "boosting", "time": "none", "group": "none", "store": store.location}
    milliner.train(table.learn, table.target, name="m", quiet=True, **options)
    return Replay(store, "m")


def unshifted(table: PublicTable, random: np.random.Generator) -> Iterator[Window]:
    for size in SIZES:
        for _ in range(2 if size <= 1000 else 1):
            yield Window("unshifted", _drawn(table, size, random))


def faulty(table: PublicTable, replay: Replay, random: np.random.Generator) -> Iterator[Window]:
    """The unit and the gaps are of any column, and the shift of one of the three leading ones."""
    manifest, learn = replay.model.manifest, table.learn
    assert isinstance(manifest.input, TableInput)
    columns = [c for c in manifest.input.columns if c.name in learn.columns]
    numbers = [c.name for c in columns if c.type == "number" and learn[c.name].dtype.is_numeric()]
    words = [c.name for c in columns if c.type == "category" and learn[c.name].dtype == pl.String]
    ranked = [each["column"] for each in manifest.origin["study"]["importances"]]
    leading = [name for name in ranked if name in numbers][:3]

    def changed(kind: str, change: pl.Expr) -> Window:
        rows = _drawn(table, FAULT_ROWS, random).with_columns(change)
        return Window(kind, rows, change.meta.output_name())

    for _ in range(_DRAWS):
        name = columns[random.integers(len(columns))].name
        yield changed("a column gone empty", pl.lit(None, learn[name].dtype).alias(name))
        if numbers:
            factor = float(random.choice([30, 1000, 0.01, 2.54, 1 / 2.2]))
            yield changed("a changed unit", pl.col(str(random.choice(numbers))) * factor)
        if words:
            name = str(random.choice(words))
            old = learn[name].drop_nulls().sample(1, seed=int(random.integers(1 << 30)))[0]
            yield changed("a renamed category", pl.col(name).replace(old, "renamed"))
        if leading:
            name = str(random.choice(leading))
            half = np.nanstd(learn[name].to_numpy()) * random.choice([-0.5, 0.5])
            yield changed("half a standard deviation", pl.col(name) + half)


def _drawn(table: PublicTable, size: int, random: np.random.Generator) -> pl.DataFrame:
    """With replacement only where the table has too few."""
    later = table.later.drop(table.target)
    return later[random.choice(len(later), size, replace=size > len(later))]


def _evidently(table: PublicTable, windows: list[Window], scratch: Path) -> list[Verdict]:
    frames = [table.learn.drop(table.target), *(window.rows for window in windows)]
    paths = [scratch / f"{number}.parquet" for number in range(len(frames))]
    for frame, path in zip(frames, paths, strict=True):
        frame.write_parquet(path)
    peer = [peer_python("evidently", *_PEER), Path(__file__).with_name("peer.py")]
    said = subprocess.run([*peer, *paths], env=environment(), stdout=subprocess.PIPE, check=True)
    return [Verdict(*json.loads(line)) for line in said.stdout.splitlines()]
