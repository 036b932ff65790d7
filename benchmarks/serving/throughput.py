"""Requests a second, against each peer at its best."""

import contextlib
import json
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.harness import peer_python, print_headline, print_table
from benchmarks.serving.load import Measured, Server, measure, milliner, started
from benchmarks.serving.workload import (
    NAME,
    NAMES,
    Workload,
    as_lists,
    as_objects,
    as_tensor,
    random_rows,
)
from milliner import train
from milliner_models.runtimes.described import model_of
from milliner_models.spec.arrays import Array

PREDICT = f"/v1/models/{NAME}:predict"
INFER = f"/v2/models/{NAME}/infer"
CONNECTIONS = 32

_FOLDER = Path(__file__).with_name("peers")
_FAST_HTTP = ("uvicorn[standard]", "onnxruntime")
_REQUIREMENTS = {
    "fastapi": ("fastapi", "flask", "gunicorn", "uvicorn-worker", "orjson", *_FAST_HTTP),
    "mlserver": ("mlserver", *_FAST_HTTP),
    "litserve": ("litserve", *_FAST_HTTP),
    "bentoml": ("bentoml", *_FAST_HTTP),
}


class Peer(NamedTuple):
    name: str
    environment: str
    arguments: str
    path: str
    batching: bool = False


_GUNICORN = "-m gunicorn -b 127.0.0.1:{port} --no-control-socket"
_ASGI = Peer("ASGI", "fastapi", f"{_GUNICORN} -k uvicorn_worker.UvicornWorker bare_asgi:app", "/")
_BENTOML = "-m bentoml serve with_bentoml:Trees --host 127.0.0.1 --port {port}"
PEERS = (
    Peer("FastAPI, orjson", "fastapi", "-m with_fastapi", "/orjson"),
    Peer("FastAPI, pydantic", "fastapi", "-m with_fastapi", "/pydantic"),
    Peer("Flask", "fastapi", f"{_GUNICORN} -k gthread with_flask:app", "/predict"),
    Peer("MLServer", "mlserver", "-m with_mlserver", "/v2/models/trees/infer"),
    Peer("MLServer, batching", "mlserver", "-m with_mlserver", "/v2/models/trees/infer", True),
    Peer("LitServe", "litserve", "-m with_litserve", "/predict"),
    Peer("LitServe, batching", "litserve", "-m with_litserve", "/predict", True),
    Peer("BentoML", "bentoml", _BENTOML, "/predict"),
    Peer("BentoML, batching", "bentoml", _BENTOML, "/batched"),
)


class Case(NamedTuple):
    rows: int
    form: Callable[[Array], bytes]

    def batches(self) -> list[Array]:
        return [random_rows(self.rows, seed) for seed in range(10, 74 if self.rows == 1 else 18)]


CASES = {
    "1 row, list": Case(1, as_lists),
    "1 row, object": Case(1, as_objects),
    "256 rows, lists": Case(256, as_lists),
    "256 rows, objects": Case(256, as_objects),
}


def _python(peer: Peer) -> Path:
    return peer_python(peer.environment, *_REQUIREMENTS[peer.environment])


def compare(workload: Workload, peers: Sequence[Peer], seconds: int) -> None:
    with milliner(workload) as server:
        ours = [_measure(workload, server, PREDICT, case, seconds) for case in CASES.values()]
        as_json = {n: _measure(workload, server, INFER, Case(n, as_tensor), 1) for n in (1, 256)}
        binary = {rows: _measure_binary(workload, server, rows) for rows in as_json}
    theirs: dict[str, list[Measured]] = {}

    def rows() -> Iterator[list[str]]:
        yield ["Milliner", *(f"{m.rate:,.0f} ({m.p99_ms:.1f})" for m in ours)]
        for peer in peers:
            theirs[peer.name] = _measure_peer(workload, peer, seconds)
            pairs = zip(ours, theirs[peer.name], strict=True)
            yield [
                peer.name,
                *(f"{m.rate:,.0f} ({m.p99_ms:.1f}) {o.rate / m.rate:.1f}x" for o, m in pairs),
            ]

    print("\nRequests a second (p99 in ms), and Milliner's ratio to that.")
    print_table(["server", *CASES], rows())
    _print_headlines(ours, theirs)
    with _peer(workload, _ASGI) as server:
        body = as_lists(random_rows(1, 0))
        server.wait_for("/", body)
        ceiling = measure(server, "/", [body], CONNECTIONS, seconds).rate
    print(f"\nBare ASGI on gunicorn and uvicorn, answering {{}}: {ceiling:,.0f} a second.")
    mlserver = [measured for name, measured in theirs.items() if name.startswith("MLServer")]

    def against_mlserver(ours: Measured, rows: int) -> str:
        place = [case.rows for case in CASES.values()].index(rows)
        best = max((measured[place].rate for measured in mlserver), default=0)
        return f"{ours.rate:,.0f}" + (f" {ours.rate / best:.1f}x" if best else "")

    print("\nMilliner's v2 requests a second, and their ratio to MLServer's best.")
    print_table(
        ["rows", "JSON", "binary"],
        ([n, against_mlserver(as_json[n], n), against_mlserver(binary[n], n)] for n in as_json),
    )


def _print_headlines(ours: list[Measured], theirs: dict[str, list[Measured]]) -> None:
    """For one row as an object, and for many as lists."""
    for name, start, case in (
        ("one row", "FastAPI", 1),
        ("one row, MLServer", "MLServer", 1),
        ("256 rows", "", 2),
    ):
        if rates := [found[case].rate for peer, found in theirs.items() if peer.startswith(start)]:
            print_headline(name, ours[case].rate / max(rates))


def compare_regression(workload: Workload, seconds: int) -> None:
    """With an interval, whose width has trees of its own. The peer runs the same 100 as before."""
    X, noise = random_rows(20_000, 0), np.random.default_rng(1).normal(size=20_000)
    y = np.sin(X[:, :10]).sum(axis=1) + noise * np.exp(X[:, 10:14].mean(axis=1))
    table = dict(zip(NAMES, X.T, strict=True)) | {"y": y}
    options = {"model": "boosting", "settings": {"n_estimators": 100}, "quiet": True}
    train(table, "y", name="regression", store=workload.store.location, **options)
    case, path = CASES["1 row, list"], "/v1/models/regression:predict"
    bodies = [case.form(rows) for rows in case.batches()]
    with milliner(workload) as server, _peer(workload, PEERS[0]) as peer:
        server.wait_for(path, bodies[0])
        assert server.post(path, bodies[0]).json()["intervals"]
        turns = [
            (
                measure(server, path, bodies, CONNECTIONS, seconds).rate,
                _measure(workload, peer, PEERS[0].path, case, seconds).rate,
            )
            for _ in range(3)
        ]
    ours, theirs = np.median(turns, axis=0)
    row = [f"{ours:,.0f}", f"{theirs:,.0f}", f"{ours / theirs:.1f}x"]
    print_table(["one-row regressions a second", PEERS[0].name, "ratio"], [row])


@contextlib.contextmanager
def _peer(workload: Workload, peer: Peer) -> Iterator[Server]:
    with started(
        [_python(peer), *peer.arguments.split()],
        workload.folder,
        PYTHONPATH=str(_FOLDER),
        PEER_MODEL=str(workload.peer_model),
        PEER_BATCHING=str(int(peer.batching)),
        BENTOML_HOME=str(workload.folder / "bentoml"),
    ) as server:
        yield server


def _measure_peer(workload: Workload, peer: Peer, seconds: int) -> list[Measured]:
    cases = list(CASES.values())
    if peer.environment == "mlserver":  # Its protocol has one form for rows: a flat tensor.
        cases = [case._replace(form=as_tensor) for case in cases]
    with _peer(workload, peer) as server:
        found = {c: _measure(workload, server, peer.path, c, seconds) for c in dict.fromkeys(cases)}
    return [found[case] for case in cases]


def _measure(workload: Workload, server: Server, path: str, case: Case, seconds: int) -> Measured:
    batches = case.batches()
    bodies = [case.form(rows) for rows in batches]
    server.wait_for(path, bodies[0])
    for rows, body in zip(batches[:16], bodies, strict=False):
        _check(workload, rows, _probabilities(server.post(path, body).json()))
    return measure(server, path, bodies, CONNECTIONS, seconds)


def _measure_binary(workload: Workload, server: Server, count: int) -> Measured:
    batches = [rows.astype("<f4") for rows in Case(count, as_tensor).batches()]
    tensor = {"name": "numbers", "shape": batches[0].shape, "datatype": "FP32"}
    inputs = [tensor | {"parameters": {"binary_data_size": batches[0].nbytes}}]
    head = json.dumps({"inputs": inputs, "parameters": {"binary_data_output": True}}).encode()
    bodies = [head + rows.tobytes() for rows in batches]
    length = "Inference-Header-Content-Length"
    server = server._replace(headers={**server.headers, length: str(len(head))})
    # The probabilities are the last output.
    reply = server.post(INFER, bodies[0]).content
    _check(workload, batches[0], np.frombuffer(reply[-8 * count :], "<f4"))
    return measure(server, INFER, bodies, CONNECTIONS, 1)


def _probabilities(reply: Any) -> Any:
    if isinstance(reply, list):
        return reply
    return reply["outputs"][-1]["data"] if "outputs" in reply else reply["probabilities"]


def _check(workload: Workload, rows: Array, probabilities: Any) -> None:
    expected = model_of(workload.description).run(rows.astype(np.float32)).probabilities
    assert expected is not None
    np.testing.assert_allclose(np.ravel(probabilities), expected.ravel(), atol=1e-5)
