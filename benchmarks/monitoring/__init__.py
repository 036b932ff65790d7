"""False alarms and named faults beside Evidently's, the cost of the journal, and retrains."""

import argparse
import importlib

PARTS = ("windows", "photos", "retrains", "costs")


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks monitoring", description=__doc__)
    parser.add_argument("--only", choices=PARTS)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args(argv)
    for part in [arguments.only] if arguments.only else PARTS:
        importlib.import_module(f"benchmarks.monitoring.{part}").run(arguments.seed)
