"""From nothing to the first answer, with numba's cache warm and empty; publishing and loading."""

import functools
import json
import shutil
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

import milliner
from benchmarks.doors import servers
from benchmarks.doors.by_hand import ByHand
from benchmarks.doors.models import CASES
from benchmarks.harness import MILLINER, print_headline, print_table, run_measured
from benchmarks.serving.load import Server
from benchmarks.timing import median_ms
from milliner_models.engines.agreement import made_up_examples
from milliner_models.runtimes.described import load_description
from milliner_models.store import Store
from milliner_models.store.publishing import publish

_PEER_COMMANDS = Path(__file__).with_name("peer_commands.py")
_ONE_ANSWER = """
import json, milliner, pathlib
model = milliner.load("{0}", store="store", engine={1!r})
model.predict(json.loads(pathlib.Path("{0}.json").read_bytes()))
"""


def compare(folder: Path, names: Sequence[str]) -> None:
    header = ["model", "publish ms", "load ms", "onnxruntime's load", "ratio"]
    print_table(header, (_publishing_and_loading(folder, name) for name in names))
    header = ["a new process", "model", "seconds", "peer", "ratio", "first run ever"]
    chosen = [name for name in ("boosting", "forest", "mlp", "auto") if name in names]
    ratios: dict[str, list[float]] = defaultdict(list)
    rows = (row for name in chosen for row in _first_answers(_alone(folder, name), name, ratios))
    print_table(header, rows)
    for title in ("load", "serve") if chosen else ():
        print_headline(title, *ratios[f"`{title}` and one row"])
    print_table(["a new process", "seconds"], _light_commands(folder))


def _publishing_and_loading(folder: Path, name: str) -> list[object]:
    store = Store(folder / "store")
    description = load_description(store, store.manifest(name))
    examples = made_up_examples(description)
    with tempfile.TemporaryDirectory() as other:
        publishing = median_ms(lambda: publish(Store(other), name, description, examples), 0, 3)
    ours = median_ms(lambda: milliner.load(name, store=store.location, engine="native"), 0, 3)
    theirs = median_ms(lambda: ByHand(str(folder / f"{name}.onnx"), threads=0), 0, 3)
    return [name, *(f"{ms:.3g}" for ms in (publishing, ours, theirs)), f"{theirs / ours:.1f}x"]


def _alone(folder: Path, name: str) -> Path:
    """A folder like this one with a single model, since a server loads all that it finds."""
    shutil.copytree(folder / "store" / name, folder / name / "store" / name, dirs_exist_ok=True)
    shutil.copy(folder / f"{name}.onnx", folder / name)
    return folder / name


def _first_answers(
    folder: Path, name: str, ratios: dict[str, list[float]]
) -> Iterator[list[object]]:
    body, peer = servers.one_row(name), (servers.peers_python(), _PEER_COMMANDS)
    CASES[name].rows(2000).drop("y").write_csv(folder / f"{name}.csv")
    (folder / f"{name}.json").write_text(json.dumps(json.loads(body)["instances"]))
    predict = (*MILLINER, "predict", name, f"{name}.csv", "-o", "out.csv", "--store", "store")

    def command(*parts: object, **variables: str) -> float:
        return run_measured(folder, *parts, **variables)[0]

    def loading(engine: str | None) -> Callable[..., float]:
        return functools.partial(command, sys.executable, "-c", _ONE_ANSWER.format(name, engine))

    def serving(**variables: str) -> float:
        server = servers.ours(folder, **variables)
        return _until_answered(server, f"/v1/models/{name}:predict", body)

    one_answer = functools.partial(command, *peer, "one_answer", name)
    contests: dict[str, tuple[Callable[..., float], Callable[[], float]]] = {
        "`load` and one row": (loading(None), one_answer),
        'the same with `engine="native"`': (loading("native"), one_answer),
        "`predict`, 2,000 rows": (
            functools.partial(command, *predict),
            functools.partial(command, *peer, "with_onnxruntime", name),
        ),
        "`serve` and one row": (
            serving,
            lambda: _until_answered(servers.theirs(folder, [name]), f"/json/{name}", body),
        ),
    }
    for title, contenders in contests.items():
        ours, theirs = (min(run() for _ in range(5)) for run in contenders)
        with tempfile.TemporaryDirectory() as empty:
            cold = contenders[0](NUMBA_CACHE_DIR=empty)
        ratios[title].append(theirs / ours)
        yield [title, name, f"{ours:.2f}", f"{theirs:.2f}", f"{theirs / ours:.1f}x", f"{cold:.1f}"]


def _until_answered(starting: AbstractContextManager[Server], path: str, body: bytes) -> float:
    start = time.perf_counter()
    with starting as server:
        server.wait_for(path, body)
        return time.perf_counter() - start


def _light_commands(folder: Path) -> Iterator[list[object]]:
    commands = {
        "`milliner --help`": (*MILLINER, "--help"),
        "`milliner models`": (*MILLINER, "models", "--store", "store"),
        "`from milliner import Client`": (sys.executable, "-c", "from milliner import Client"),
        "`import tritonclient.http`": (sys.executable, "-c", "import tritonclient.http"),
    }
    for title, command in commands.items():
        yield [title, f"{min(run_measured(folder, *command)[0] for _ in range(3)):.2f}"]
