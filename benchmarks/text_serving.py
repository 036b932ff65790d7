"""Banking77's models in the server, against scikit-learn and sentence-transformers in FastAPI."""

import argparse
import json
import random
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import polars as pl

import milliner
from benchmarks.harness import DATA, environment, peer_python, print_table
from benchmarks.serving import load
from benchmarks.serving.load import Measured, Served, Server
from benchmarks.serving.throughput import CONNECTIONS
from milliner_models.runtimes.described import load_description
from milliner_models.steps.sentence_encoder import encoder_in
from milliner_models.store import Store
from milliner_service.core.keys import SCOPES, create_key

TRAIN, TEST = (DATA / "text" / f"banking77-{part}.csv" for part in ("train", "test"))
# For each of our models, what `--from` is, and its peers by their files' names.
MODELS = {
    "ngrams": ("none", {"words": "TF-IDF of words", "characters": "TF-IDF of words, characters"}),
    "encoder": ("all-MiniLM-L6-v2", {"encoder": "sentence-transformers"}),
}
# How many texts a request has, and how many connections send them.
CASES = {
    "1 text, 1 caller": (1, 1),
    f"1 text, {CONNECTIONS} callers": (1, CONNECTIONS),
    "32 texts, 4 callers": (32, 4),
}

_PEER = Path(__file__).with_name("serving") / "peers" / "with_text.py"
_REQUIREMENTS = ("torch==2.13.0", "sentence-transformers", "scikit-learn==1.9.1")
_HTTP = ("fastapi", "uvicorn[standard]", "orjson")
_SCORED_TEXTS = 500


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks text_serving", description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--seconds", type=int, default=3, help="for each figure")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="train there, and only once")
    arguments = parser.parse_args(argv)
    load.check_machine()
    with tempfile.TemporaryDirectory() as scratch:
        for name in arguments.models:
            folder = (arguments.keep or Path(scratch)).resolve() / name
            served = prepare(folder, name)
            print(f"\nThe {name} model: requests a second (p99 in ms), and Milliner's ratio.")
            print_table(["server", "accuracy", *CASES], _rows(served, name, arguments.seconds))


def prepare(folder: Path, name: str) -> Served:
    start_from, peers = MODELS[name]
    folder.mkdir(parents=True, exist_ok=True)
    store, key = Store(folder / "store"), folder / "key"
    if not store.live(name):
        milliner.train(
            TRAIN, "category", name=name, store=store.location, start_from=start_from, quiet=True
        )
        # High enough never to refuse, and still counted for every request.
        key.write_text(create_key(store, "benchmark", scopes=SCOPES, rate=10**9)[1])
    predictor = load_description(store, store.manifest(name)).predictor
    if name == "encoder" and not encoder_in(predictor):
        sys.exit("The machine was too busy to embed the texts within the budget.")
    for peer in peers:
        if not (model := folder / f"{peer}.pickle").exists():
            variables = environment() | {"PEER_MODEL": str(model)}
            subprocess.run([text_peer(), _PEER, TRAIN], env=variables, check=True)
    return Served(folder, store, key.read_text())


def text_peer() -> Path:
    return peer_python("text_serving", *_REQUIREMENTS, *_HTTP)


def _rows(served: Served, name: str, seconds: int) -> Iterator[list[str]]:
    with load.milliner(served) as server:
        accuracy, ours = _measure(server, f"/v1/models/{name}:predict", seconds)
    yield ["Milliner", accuracy, *(f"{m.rate:,.0f} ({m.p99_ms:.1f})" for m in ours)]
    for peer, title in MODELS[name][1].items():
        model = str(served.folder / f"{peer}.pickle")
        with load.started([text_peer(), _PEER], served.folder, PEER_MODEL=model) as server:
            for route in ("plain", "batching"):
                accuracy, theirs = _measure(server, f"/{route}", seconds)
                cells = (
                    f"{m.rate:,.0f} ({m.p99_ms:.1f}) {o.rate / m.rate:.1f}x"
                    for o, m in zip(ours, theirs, strict=True)
                )
                yield [f"{title}, {route}", accuracy, *cells]


def _measure(server: Server, path: str, seconds: int) -> tuple[str, list[Measured]]:
    """The texts are the whole test set's, which no server has learned from or keeps a cache of."""
    rows = pl.read_csv(TEST).rows()
    random.Random(0).shuffle(rows)
    texts, labels = zip(*rows, strict=True)
    server.wait_for(path, _body(texts[:1]))
    answers = server.post(path, _body(texts[:_SCORED_TEXTS])).json()["predictions"]
    right = sum(map(str.__eq__, answers, labels))
    measured = []
    for size, connections in CASES.values():
        starts = range(0, len(texts) - size + 1, size)
        bodies = [_body(texts[start : start + size]) for start in starts]
        measured.append(load.measure(server, path, bodies, connections, seconds))
        # What wrk left unanswered must not slow the next case.
        server.wait_for(path, bodies[0])
    return f"{right / _SCORED_TEXTS:.1%}", measured


def _body(texts: tuple[str, ...]) -> bytes:
    return json.dumps({"instances": texts}).encode()
