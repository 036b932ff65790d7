"""This checkout against the last release, in turns, through the interfaces that both have."""

import argparse
import contextlib
import json
import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import polars as pl
import tritonclient.http as triton

from benchmarks.harness import DATA, ROOT, environment, peer_python, print_table, run_measured
from benchmarks.release.defaults import HEADER, compare_defaults
from benchmarks.serving.load import Server, measure, started
from milliner_models.columns.table import counted

VERSION, COMMIT = "0.2.0", "6c4010d"

_PARTS = ("fitting", "prediction", "serving", "starts", "defaults")
_WORKER = Path(__file__).with_name("worker.py")
_ADULT, _TARGET = DATA / "adult.csv.gz", "income"
_KINDS = ("boosting", "forest", "linear", "mlp")
_ROUTE = "/v1/models/boosting:predict"
_ONE_ANSWER = """
import json, milliner
milliner.load("boosting", store="store").predict(json.load(open("row.json"))["instances"])
"""


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks release", description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=_PARTS, default=_PARTS)
    parser.add_argument("--turns", type=int, default=3, help="each side's best of so many")
    parser.add_argument("--model", default="auto", help="for the part `defaults`")
    arguments = parser.parse_args(argv)
    # pip has compiled the release's modules, so ours must be compiled too.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    # It would put this checkout in the release's place.
    os.environ.pop("PYTHONPATH", None)
    pythons = (_release_python(), _checkout_python())
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for kind in _KINDS:
            run_measured(folder, *_training(pythons[0], kind), "--store", "store")
        (folder / "row.json").write_bytes(_json_body(_rows(1)))
        for part in arguments.parts:
            if part == "defaults":
                print_table(HEADER, compare_defaults(pythons, f"--model={arguments.model}"))
                continue
            compare = {"serving": _serving, "starts": _starts}.get(part, partial(_in_workers, part))
            unit = "s" if part == "starts" else "ms"
            header = [part, f"{VERSION} ({unit})", f"now ({unit})", "change"]
            print_table(header, compare(pythons, folder, arguments.turns))


def _release_python() -> Path:
    """The release as its users install it, with its own pinned dependencies."""
    pins = ROOT / ".peers" / "release.txt"
    pins.parent.mkdir(exist_ok=True)
    files = (f"{COMMIT}:requirements.txt", f"{COMMIT}:requirements-dev.txt")
    pins.write_bytes(subprocess.check_output(["git", "show", *files], cwd=ROOT))
    source = f"git+{ROOT.as_uri()}@{COMMIT}"
    return peer_python("release", f"--constraint={pins}", source, "pandas")


def _checkout_python() -> Path:
    """Likewise, since numba starts more slowly among the many packages of the tests."""
    pins = (f"--constraint={ROOT / file}" for file in ("requirements.txt", "requirements-dev.txt"))
    return peer_python("checkout", *pins, f"--editable={ROOT}", "pandas")


def _training(python: Path, kind: str) -> list[object]:
    options = ["--target", _TARGET, "--model", kind, "--name", kind]
    return [python, "-m", "milliner", "train", _ADULT, *options]


def _in_turns(sides: Sequence[Callable[[], float]], turns: int) -> list[float]:
    """Taking turns spreads the machine's slow spells over both."""
    timings = [[side() for side in sides] for _ in range(turns)]
    return [min(of_side) for of_side in zip(*timings, strict=True)]


def _row(title: str, before: float, now: float) -> list[object]:
    return [title, f"{before * 1000:.4g}", f"{now * 1000:.4g}", f"{now / before - 1:+.0%}"]


def _in_workers(
    part: str, pythons: Sequence[Path], folder: Path, turns: int
) -> Iterator[list[object]]:
    """Each turn has new processes, since a process's layout in memory can cost it a sixth."""
    timings = [_one_turn(part, pythons, folder) for _ in range(turns)]
    for title in timings[0]:
        yield _row(title, *map(min, zip(*(turn[title] for turn in timings), strict=True)))


def _one_turn(part: str, pythons: Sequence[Path], folder: Path) -> dict[str, list[float]]:
    with contextlib.ExitStack() as stack:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        commands = ([python, _WORKER, part, DATA] for python in pythons)
        workers = [
            stack.enter_context(subprocess.Popen(command, cwd=folder, env=environment(), **pipes))
            for command in commands
        ]
        titles, _ = (json.loads(worker.stdout.readline()) for worker in workers)
        seconds = {}
        for title in titles:
            before, now = (_ask(worker, title) for worker in workers)
            # A fit may differ, since rare categories are now pooled. A stored model must not.
            assert part == "fitting" or before["answers"] == now["answers"], f"{title} differs"
            seconds[title] = [before["seconds"], now["seconds"]]
    return seconds


def _ask(worker: subprocess.Popen[str], title: str) -> dict:
    print(title, file=worker.stdin, flush=True)
    return json.loads(worker.stdout.readline())


def _rows(count: int) -> pl.DataFrame:
    return pl.read_csv(_ADULT, n_rows=count, null_values=["", "NA"]).drop(_TARGET)


def _json_body(rows: pl.DataFrame) -> bytes:
    return b'{"instances":%b}' % rows.write_json().encode()


def _v2_body(rows: pl.DataFrame) -> tuple[bytes, int]:
    blocks = {
        ("numbers", "FP32"): rows.select(pl.exclude(pl.String)).cast(pl.Float32),
        ("categories", "BYTES"): rows.select(pl.col(pl.String)).fill_null(""),
    }
    inputs = [
        triton.InferInput(name, [*block.shape], kind) for (name, kind), block in blocks.items()
    ]
    for tensor, block in zip(inputs, blocks.values(), strict=True):
        tensor.set_data_from_numpy(block.to_numpy(order="c"))
    return triton.InferenceServerClient.generate_request_body(inputs)


def _server(python: Path, folder: Path) -> contextlib.AbstractContextManager[Server]:
    command = "-m milliner serve --store store --workers 1 --port {port}"
    return started([python, *command.split()], folder)


def _serving(pythons: Sequence[Path], folder: Path, turns: int) -> Iterator[list[object]]:
    """A server's time for each request, with one worker on one core and wrk on another."""

    def seconds(server: Server, route: str, body: bytes, headers: dict[str, str]) -> float:
        server = server._replace(headers=headers)
        server.wait_for(route, body)
        return 1 / measure(server, route, [body], connections=32, seconds=2).rate

    with _server(pythons[0], folder) as before, _server(pythons[1], folder) as now:
        for count in (1, 256):
            rows = _rows(count)
            tensors, length = _v2_body(rows)
            binary = {"Inference-Header-Content-Length": str(length)}
            requests = {
                "v1 JSON": (_ROUTE, _json_body(rows), {"Content-Type": "application/json"}),
                "v1 CSV": (_ROUTE, rows.write_csv().encode(), {"Content-Type": "text/csv"}),
                "v2 binary": ("/v2/models/boosting/infer", tensors, binary),
            }
            for title, request in requests.items():
                sides = [partial(seconds, server, *request) for server in (before, now)]
                yield _row(f"{title}, {counted(count, 'row')}", *_in_turns(sides, turns))


def _starts(pythons: Sequence[Path], folder: Path, turns: int) -> Iterator[list[object]]:
    def command(*parts: object, **variables: str) -> float:
        return run_measured(folder, *parts, **variables)[0]

    def serve(python: Path) -> float:
        start = time.perf_counter()
        with _server(python, folder) as server:
            server.wait_for(_ROUTE, (folder / "row.json").read_bytes())
            return time.perf_counter() - start

    def train(python: Path, **variables: str) -> float:
        with tempfile.TemporaryDirectory() as store:
            return command(*_training(python, "boosting"), "--store", store, **variables)

    def train_first(python: Path) -> float:
        with tempfile.TemporaryDirectory() as empty:
            return train(python, NUMBA_CACHE_DIR=empty)

    predict = ("-m", "milliner", "predict", "boosting", _ADULT, "--store", "store")
    cases: dict[str, Callable[[Path], float]] = {
        "`load` and one row": lambda python: command(python, "-c", _ONE_ANSWER),
        "`serve` and one row": serve,
        "`predict` on adult": lambda python: command(python, *predict),
        "`train --model boosting` on adult": train,
        "the same, with no kernel compiled": train_first,
    }
    for title, case in cases.items():
        before, now = _in_turns([partial(case, python) for python in pythons], turns)
        yield [title, f"{before:.2f}", f"{now:.2f}", f"{now - before:+.2f} s"]
