"""The same predictions through every interface, against onnxruntime and FastAPI by hand."""

import argparse
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from benchmarks.doors import calls, models, servers, starts
from benchmarks.harness import print_table
from benchmarks.serving.load import wait_for_kernels
from benchmarks.timing import median_ms

_PARTS = ("calls", "starts")
_DOORS = ("Python, dicts", "Python, pandas", "v1 JSON", "v1 CSV", "v2 binary", "client")


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks doors", description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=_PARTS, default=_PARTS)
    parser.add_argument("--models", nargs="+", choices=models.CASES, default=list(models.CASES))
    parser.add_argument("--rows", nargs="+", type=int, default=[1, 50, 2500])
    parser.add_argument("--folder", type=Path, help="keeps the trained models for another run")
    arguments = parser.parse_args(argv)
    with tempfile.TemporaryDirectory() as scratch:
        folder = (arguments.folder or Path(scratch)).absolute()
        for name in arguments.models:
            models.train(name, folder)
        if "calls" in arguments.parts:
            print("\nMilliner's median in ms, and how many times as long the fastest peer takes.")
            print_table(["model", "rows", *_DOORS], _rows(folder, arguments.models, arguments.rows))
        if "starts" in arguments.parts:
            starts.compare(folder, arguments.models)


def _rows(folder: Path, names: Sequence[str], sizes: Sequence[int]) -> Iterator[list[object]]:
    with servers.ours(folder) as ours, servers.theirs(folder, names) as theirs:
        first = servers.one_row(names[0])
        wait_for_kernels(ours, folder)
        theirs.wait_for(f"/json/{names[0]}", first)
        for size in sizes:
            for name in names:
                rows = models.CASES[name].rows(size).drop("y")
                contests = calls.in_python(folder, name, rows)
                contests |= calls.over_http(ours, theirs, folder, name, rows)
                yield [name, f"{size:,}", *(_judged(contests[door]) for door in _DOORS)]


def _judged(contest: calls.Contest) -> str:
    expected, *others = (np.array(c.read(c.run())) for c in (contest.ours, *contest.peers))
    for found in others:
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-5)
        else:
            assert found.tolist() == expected.tolist()
    ours, *peers = (median_ms(call.run) for call in (contest.ours, *contest.peers))
    return f"{ours:.3g} ({min(peers) / ours:.1f}x)"
