"""How often appending a report's first remedy to the command lowers the validation cost."""

import argparse
import contextlib
import io
import json
import shlex
import statistics
import tempfile
from collections.abc import Iterator
from typing import Any, NamedTuple

from benchmarks.harness import DATA, print_table
from milliner.cli import execute

_TABLES = DATA / "more"
_SEARCH = "--model auto"


class Outcome(NamedTuple):
    use: str
    # The costs with the remedy, as multiples of those without. None if no remedy had flags.
    validation: float | None = None
    test: float | None = None


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks remedies", description=__doc__)
    parser.add_argument("tables", nargs="*", help="the start of a file's name; by default all")
    parser.add_argument("--use", choices=["tune", "report"], help="only that half of the tables")
    parser.add_argument("--models", nargs="+", default=["linear", "mlp", "boosting"])
    parser.add_argument("--budget", help="for a search that a remedy starts; by default its own")
    arguments = parser.parse_args(argv)
    tasks = [
        task
        for task in json.loads((_TABLES / "tasks.json").read_text())
        if task["file"].startswith(tuple(arguments.tables) or "")
        and arguments.use in (None, task["use"])
    ]
    outcomes: list[Outcome] = []

    def rows() -> Iterator[list[str]]:
        for task in tasks:
            for row, outcome in _follow(task, arguments.models, arguments.budget):
                outcomes.append(outcome)
                yield row

    print_table(["table", "half", "model", "diagnosis", "first remedy", "J_cv", "J_test"], rows())
    halves = {use: [each for each in outcomes if each.use == use] for use in ("tune", "report")}
    header = ["half", "reports", "with a remedy", "J_cv fell", "by", "J_test fell", "by"]
    print_table(header, (_summary(*each) for each in (halves | {"both": outcomes}).items()))


def _follow(
    task: dict[str, Any], models: list[str], budget: str | None
) -> Iterator[tuple[list[str], Outcome]]:
    table = [str(_TABLES / task["file"]), f"--target={task['target']}"]
    table += [f"--drop={column}" for column in task["drop"]]
    # A search is long, and is the same whichever model's report advised it.
    searched: dict[str, Any] = {}
    for model in models:
        with tempfile.TemporaryDirectory() as store:
            command = ["train", *table, "--name=m", f"--store={store}", f"--model={model}"]
            before = _study(command)
            flags = next((each["flags"] for each in before["remedies"] if each["flags"]), "")
            row = [task["file"].partition(".")[0], task["use"], model, before["diagnosis"]]
            if not flags:
                yield [*row, "", "", ""], Outcome(task["use"])
                continue
            if flags == _SEARCH:
                limit = [f"--budget={budget}"] if budget else []
                after = searched = searched or _study([*command, *shlex.split(flags), *limit])
            else:
                after = _study([*command, *shlex.split(flags)])
        ratios = [after[cost] / before[cost] for cost in ("J_cv", "J_test")]
        yield [*row, f"`{flags}`", *(f"{r:.3f}" for r in ratios)], Outcome(task["use"], *ratios)


def _study(command: list[str]) -> Any:
    result, progress = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(result), contextlib.redirect_stderr(progress):
        if execute([*command, "--json"]):
            raise SystemExit(progress.getvalue())
    return json.loads(result.getvalue())["study"]


def _summary(half: str, outcomes: list[Outcome]) -> list[object]:
    validation = [each.validation for each in outcomes if each.validation]
    row: list[object] = [half, len(outcomes), len(validation)]
    for ratios in (validation, [each.test for each in outcomes if each.test]):
        fell = sum(ratio < 1 for ratio in ratios)
        row.append(f"{fell} ({fell / len(ratios):.0%})" if ratios else "")
        row.append(f"median {1 - statistics.median(ratios):.1%}" if ratios else "")
    return row
