from argparse import ArgumentParser, Namespace
from pathlib import Path

from milliner.commands import Result, aligned
from milliner.terminal import say


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("job", type=Path, metavar="JOB.toml")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="train on this Dask cluster")


def run(arguments: Namespace) -> Result:
    from milliner_models.store import Store
    from milliner_training.pipeline.jobs import run_job
    from milliner_training.report.build import build_report

    outcomes = run_job(
        arguments.job, Store(arguments.store), build_report, say, arguments.scheduler
    )
    lines = [[o.name, str(o.version or "-"), o.status, "; ".join(o.reasons)] for o in outcomes]
    return Result(
        {"models": outcomes},
        aligned([["NAME", "VERSION", "STATUS", ""], *lines]),
        exit_code=int(any(outcome.needs_attention for outcome in outcomes)),
    )
