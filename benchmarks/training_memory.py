"""The peak memory of `milliner train` on a large table, which the CronJob's limit must hold."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import MILLINER, print_table, run_measured
from benchmarks.made_up import made_up_table

# Each fit is kept short, but learns from every row. The search takes what its minute allows.
_SETTINGS = {
    "auto": [],
    "linear": [],
    "mlp": ["--set", "max_iter=1"],
    "boosting": ["--set", "n_estimators=10"],
    "forest": ["--set", "n_estimators=4"],
}


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks training_memory", description=__doc__
    )
    parser.add_argument("kinds", nargs="*", default=list(_SETTINGS), metavar="KIND")
    parser.add_argument("--rows", type=int, default=3_000_000)
    arguments = parser.parse_args(argv)
    with TemporaryDirectory() as folder:
        path, table = Path(folder, "rows.csv"), made_up_table(12, 3, 2, arguments.rows)
        table.write_csv(path)

        def measure(kind: str) -> list[str]:
            train = ["train", path, "--target=y", f"--name={kind}", f"--model={kind}"]
            _, peak = run_measured(path.parent, *MILLINER, *train, *_SETTINGS.get(kind, []))
            return [kind, f"{peak:,.0f}", f"{peak * 2**20 / (table.height * table.width):.0f}"]

        print_table(["model", "peak MiB", "bytes a cell"], map(measure, arguments.kinds))
