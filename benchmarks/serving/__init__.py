"""The server against FastAPI, Flask, MLServer, LitServe and BentoML, and under strain."""

import argparse
import os
import tempfile
from pathlib import Path

from benchmarks.harness import print_table
from benchmarks.serving import throughput
from benchmarks.serving.load import LOAD_CORE, check_machine
from benchmarks.serving.scenarios import SCENARIOS
from benchmarks.serving.workload import prepare

PARTS = ("peers", "regression", *SCENARIOS)


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks serving", description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--peers", default="", help="only those whose names start with this")
    parser.add_argument("--seconds", type=int, default=3, help="for each figure against peers")
    arguments = parser.parse_args(argv)
    check_machine()
    cores = os.sched_getaffinity(0)
    with tempfile.TemporaryDirectory() as folder:
        workload = prepare(Path(folder))
        os.sched_setaffinity(0, {LOAD_CORE})
        if "peers" in arguments.parts:
            peers = [peer for peer in throughput.PEERS if peer.name.startswith(arguments.peers)]
            throughput.compare(workload, peers, arguments.seconds)
        if "regression" in arguments.parts:
            throughput.compare_regression(workload, arguments.seconds)
        if chosen := [run for name, run in SCENARIOS.items() if name in arguments.parts]:
            print_table(["scenario", "result"], (row for run in chosen for row in run(workload)))
    os.sched_setaffinity(0, cores)
