"""The same predictions through every interface, beside the bare engine; and starting up."""

import contextlib
import functools
import json
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import polars as pl
import requests

import milliner
from benchmarks.harness import environment, print_table
from milliner_models.description import Description
from milliner_models.model import load_model
from milliner_models.publishing import publish
from milliner_models.schema import TableInput
from milliner_models.store import Store
from milliner_models.tables import encode_frame
from milliner_training.kinds import make_learner
from milliner_training.learning import Context
from milliner_training.tabular import load_table

ROWS = 2000
MILLINER = [sys.executable, "-m", "milliner"]
# The kind of model, then its numbers, its text columns and its classes.
CASES = {
    "linear": ("linear", 20, 2, 2),
    "mlp": ("mlp", 20, 2, 2),
    "boosting": ("boosting", 20, 2, 2),
    "forest": ("forest", 20, 2, 2),
    "adaboost": ("adaboost", 20, 2, 2),
    "bagging": ("bagging", 20, 2, 2),
    "stacking": ("stacking", 20, 2, 2),
    "wide": ("boosting", 500, 0, 2),
    "text": ("boosting", 2, 30, 2),
    "classes": ("linear", 20, 2, 100),
}


def main(argv: list[str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        store = Store(folder)
        frames = {name: made_up_table(*CASES[name][1:]) for name in CASES}
        header = ["model", "publish ms", "load ms"]
        print_table(header, (_store(store, name, frame) for name, frame in frames.items()))
        with _serving(store) as url:
            header = ["model", "rows", "engine ms", "Python", "v1 JSON", "v1 CSV", "v2 binary"]
            cases = ((name, frames[name][:rows].drop("y")) for rows in (1, ROWS) for name in CASES)
            print_table([*header, "client"], (_doors(store, url, *case) for case in cases))
        frames["boosting"].write_csv(Path(folder, "rows.csv"))
        print_table(["command", "seconds"], _commands(store, Path(folder, "rows.csv")))


def made_up_table(numbers: int, texts: int, classes: int, rows: int = ROWS) -> pl.DataFrame:
    random = np.random.default_rng(7)
    values = random.normal(size=(rows, numbers)).round(4)
    codes = random.integers(200, size=(rows, texts))
    signal = values[:, :8].sum(axis=1) + (codes[:, :2] % 3).sum(axis=1) + random.normal(size=rows)
    return pl.DataFrame(
        {f"number_{n}": column for n, column in enumerate(values.T)}
        | {f"text_{n}": [f"kind {code}" for code in column] for n, column in enumerate(codes.T)}
        | {"y": [f"class {c}" for c in signal.argsort().argsort() * classes // rows]}
    )


def _least_ms(work: Callable[[], object], repeats: int = 5) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return float(f"{1000 * min(times):.3g}")


def _store(store: Store, name: str, frame: pl.DataFrame) -> list[object]:
    data = load_table(frame, targets=["y"])
    predictor = make_learner(CASES[name][0]).fit(data.examples, Context(threads=2)).predictor
    model = Description(input=data.input, output=data.output, predictor=predictor)
    publishing = _least_ms(lambda: publish(store, name, model, data.examples.X), 2)
    return [name, publishing, _least_ms(lambda: milliner.load(name, store=store.location), 2)]


@contextlib.contextmanager
def _serving(store: Store) -> Iterator[str]:
    command = [*MILLINER, "serve", "--store", store.location, "--port", "0", "--json"]
    quiet = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=environment(), **quiet) as server:
        try:
            yield json.loads(server.stdout.readline())["url"]
        finally:
            server.send_signal(signal.SIGINT)


def _doors(store: Store, url: str, name: str, frame: pl.DataFrame) -> list[object]:
    engine, local = (
        load_model(store, store.manifest(name)),
        milliner.load(name, store=store.location),
    )
    assert isinstance(engine.input, TableInput)
    values, session = encode_frame(frame, engine.input).values, requests.Session()
    session.trust_env = False
    rows, client = frame.row(0, named=True) if len(frame) == 1 else frame, milliner.Client(url)
    assert client.predict(name, rows).predictions == local.predict(rows).predictions

    def post(path: str, body: bytes, headers: dict[str, str] | None = None) -> None:
        session.post(url + path, body, headers=headers).raise_for_status()

    v1 = functools.partial(post, f"/v1/models/{name}:predict")
    doors = [
        functools.partial(engine.run, values),
        functools.partial(local.predict, rows),
        functools.partial(v1, json.dumps({"instances": frame.to_dicts()}).encode()),
        functools.partial(v1, frame.write_csv().encode()),
        functools.partial(post, f"/v2/models/{name}/infer", *_binary(frame)),
        functools.partial(client.predict, name, rows),
    ]
    return [name, len(frame), *map(_least_ms, doors)]


def _binary(frame: pl.DataFrame) -> tuple[bytes, dict[str, str]]:
    numbers, texts = (frame.select(pl.col(kind)).to_numpy() for kind in (pl.Float64, pl.String))
    framed = b"".join(len(text).to_bytes(4, "little") + text.encode() for text in texts.flat)
    tensors = [("numbers", "FP32", numbers, numbers.astype("<f4").tobytes())]
    tensors += [("categories", "BYTES", texts, framed)] if texts.size else []
    inputs = [
        {"name": n, "datatype": t, "shape": a.shape, "parameters": {"binary_data_size": len(data)}}
        for n, t, a, data in tensors
    ]
    head = json.dumps({"inputs": inputs, "parameters": {"binary_data_output": True}}).encode()
    body = head + b"".join(data for *_, data in tensors)
    return body, {"Inference-Header-Content-Length": str(len(head))}


def _commands(store: Store, table: Path) -> Iterator[list[object]]:
    at, train = ["--store", store.location], ["--name", "m", "--target", "y", "--model", "boosting"]
    commands = {
        "`milliner --help`": [*MILLINER, "--help"],
        "`import milliner; milliner.Client`": [sys.executable, "-c", "from milliner import Client"],
        "`milliner models`": [*MILLINER, "models", *at],
        f"`milliner predict`, {ROWS:,} rows": [*MILLINER, "predict", "boosting", str(table), *at],
        f"`milliner train`, {ROWS:,} rows": [*MILLINER, "train", str(table), *train, *at],
    }
    for title, command in commands.items():
        run = functools.partial(subprocess.run, command, check=True, capture_output=True)
        yield [title, round(_least_ms(run, 2) / 1000, 2)]
