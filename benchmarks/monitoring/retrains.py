"""Retrains from what 40 phones send: true answers in a changed world, and false ones."""

import shutil
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

import milliner
from benchmarks.harness import MILLINER, print_table
from benchmarks.serving.load import started
from benchmarks.tables import PublicTable, public_tables
from milliner_models.store import Store

_PHONES, _MOST_ROWS, _FEWEST_ROWS, _MOST_COLUMNS = 40, 5000, 2000, 40
_OPTIONS: dict[str, Any] = {"name": "m", "model": "boosting", "time": "none", "group": "none"}


class Trial(NamedTuple):
    kind: str
    corrections: pl.DataFrame
    # The world as it is, on which the old version and the new are scored.
    truth: pl.DataFrame


def run(seed: int) -> None:
    found: dict[str, list[tuple[bool, float]]] = defaultdict(list)
    for table in public_tables("binary", "multiclass", "regression"):
        if len(table.learn) >= _FEWEST_ROWS and table.learn.width <= _MOST_COLUMNS:
            with tempfile.TemporaryDirectory() as scratch:
                learn, first = table.learn[:_MOST_ROWS], Path(scratch, "first")
                milliner.train(learn, table.target, store=first, quiet=True, seed=seed, **_OPTIONS)
                for trial in _trials(table, Store(first), seed):
                    found[trial.kind].append(_retrain(learn, table.target, trial, first))

    def median(values: list[float]) -> str:
        return f"{np.median(values):.2f} ({min(values):.2f} to {max(values):.2f})" if values else ""

    print_table(
        ["corrections", "tables", "went live", "their loss / the old", "that of those held"],
        (
            [
                kind,
                len(all),
                sum(is_live for is_live, _ in all),
                *(median([r for is_live, r in all if is_live == side]) for side in (True, False)),
            ]
            for kind, all in found.items()
        ),
    )


def _trials(table: PublicTable, store: Store, seed: int) -> Iterator[Trial]:
    target, manifest = table.target, store.manifest("m")
    later = table.later.sample(fraction=1, shuffle=True, seed=seed)[:_MOST_ROWS]
    if not (is_amount := manifest.output.width == 1):
        later = later.filter(pl.col(target).is_in(table.learn[:_MOST_ROWS][target].implode()))
    sent, truth = later[: len(later) // 2], later[len(later) // 2 :]
    yield Trial("true, in the same world", sent, truth)
    ranked = [each["column"] for each in manifest.origin["study"]["importances"]]
    if leading := next((name for name in ranked if later[name].dtype.is_numeric()), None):
        unit = pl.col(leading) * 1000
        yield Trial("true, with a changed unit", sent.with_columns(unit), truth.with_columns(unit))
    classes = later[target].unique().sort().to_list()
    false = (
        pl.col(target) + 2 * pl.col(target).std()
        if is_amount
        else pl.col(target).replace(classes, classes[1:] + classes[:1])
    )
    yield Trial("false", sent.with_columns(false), truth)
    yield Trial("false, a fifth as many", sent[: len(sent) // 5].with_columns(false), truth)


def _retrain(learn: pl.DataFrame, target: str, trial: Trial, first: Path) -> tuple[bool, float]:
    """Whether it went live, and its loss against the old version's."""
    with tempfile.TemporaryDirectory() as scratch:
        store = shutil.copytree(first, Path(scratch, "store"))
        command = [*MILLINER, "serve", "--store", store, "--port={port}", "--workers=1"]
        with started(command, Path(scratch)) as server:
            for phone in range(_PHONES):
                own = trial.corrections[phone::_PHONES]
                with milliner.Client(server.url(""), device_id=str(phone), retries=9) as client:
                    client.feedback("m", own.drop(target), own[target])
        result = milliner.train(learn, name="m", store=store, feedback=True, quiet=True)
        old, new = (milliner.evaluate("m", trial.truth, version=v, store=store) for v in (1, 2))
    assert old.cost and new.cost
    return result.promoted, new.cost.value / old.cost.value
