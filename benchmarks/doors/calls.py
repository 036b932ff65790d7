"""For each interface, our call and the peer's ways of doing the same. Each gives predictions."""

import functools
import http.client
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import orjson
import pandas as pd
import polars as pl
import requests
import tritonclient.http as triton

import milliner
from benchmarks.doors.by_hand import ByHand
from benchmarks.serving.load import Server
from milliner_models.system.cores import usable_cores

_HEAD = "Inference-Header-Content-Length"


class Call(NamedTuple):
    """`run` is timed. `read` turns its result into the predictions, to check them."""

    run: Callable[[], Any]
    read: Callable[[Any], Any]


class Contest(NamedTuple):
    ours: Call
    peers: list[Call]


def in_python(folder: Path, name: str, rows: pl.DataFrame) -> dict[str, Contest]:
    model = milliner.load(name, store=folder / "store", engine="native")
    peer = ByHand(str(folder / f"{name}.onnx"), usable_cores())

    def contest(given: Any, by_hand: Callable[[], Any]) -> Contest:
        ours = Call(lambda: model.predict(given), lambda answer: answer.predictions)
        return Contest(ours, [Call(by_hand, lambda outputs: outputs["prediction"])])

    dicts, frame = rows.to_dicts(), _as_pandas(rows)
    return {
        "Python, dicts": contest(dicts, lambda: peer.from_dicts(dicts)),
        "Python, pandas": contest(frame, lambda: peer.from_tensors(peer.tensors_of(frame))),
    }


def over_http(
    ours: Server, theirs: Server, folder: Path, name: str, rows: pl.DataFrame
) -> dict[str, Contest]:
    by_hand = ByHand(str(folder / f"{name}.onnx"), threads=1)
    v1, v2 = f"/v1/models/{name}:predict", f"/v2/models/{name}/infer"
    as_json = orjson.dumps({"instances": rows.to_dicts()}), {"Content-Type": "application/json"}
    as_csv = rows.write_csv().encode(), {"Content-Type": "text/csv"}
    body, head = triton.InferenceServerClient.generate_request_body(_inputs(by_hand, rows))
    as_binary = body, {_HEAD: str(head)}
    csv_peers = [_post(theirs, f"/{reader}/{name}", *as_csv) for reader in ("csv", "polars")]
    return {
        "v1 JSON": Contest(_post(ours, v1, *as_json), [_post(theirs, f"/json/{name}", *as_json)]),
        "v1 CSV": Contest(_post(ours, v1, *as_csv), csv_peers),
        "v2 binary": Contest(_post(ours, v2, *as_binary), [_post(theirs, v2, *as_binary)]),
        "client": _clients(ours, theirs, by_hand, name, rows),
    }


def _post(server: Server, path: str, body: bytes, headers: dict[str, str]) -> Call:
    connection = http.client.HTTPConnection("127.0.0.1", server.port)

    def run() -> tuple[bytes, str | None]:
        connection.request("POST", path, body, headers)
        response = connection.getresponse()
        return response.read(), response.getheader(_HEAD)

    def read(reply: tuple[bytes, str | None]) -> Any:
        content, head = reply
        if head is None:
            return json.loads(content)["predictions"]
        parse = triton.InferenceServerClient.parse_response_body
        return _predictions(parse(content, header_length=int(head)))

    return Call(run, read)


def _clients(ours: Server, theirs: Server, peer: ByHand, name: str, rows: pl.DataFrame) -> Contest:
    """From one dict, or from a pandas frame, to the parsed answer."""
    given = rows.row(0, named=True) if len(rows) == 1 else _as_pandas(rows)
    session, tritons = requests.Session(), triton.InferenceServerClient(f"127.0.0.1:{theirs.port}")
    session.trust_env = False

    def with_requests() -> Any:
        records = (
            orjson.dumps([given]) if len(rows) == 1 else given.to_json(orient="records").encode()
        )
        response = session.post(theirs.url(f"/json/{name}"), b'{"instances":%b}' % records)
        return orjson.loads(response.content)

    def with_triton() -> Any:
        return _predictions(tritons.infer(name, _inputs(peer, rows if len(rows) == 1 else given)))

    predict = functools.partial(milliner.Client(ours.url("")).predict, name, given)
    return Contest(
        Call(predict, lambda answer: answer.predictions),
        [Call(with_requests, lambda reply: reply["predictions"]), Call(with_triton, list)],
    )


def _inputs(peer: ByHand, frame: Any) -> list[Any]:
    inputs = []
    for tensor, array in peer.tensors_of(frame).items():
        datatype = "FP32" if tensor == "numbers" else "BYTES"
        inputs.append(triton.InferInput(tensor, list(array.shape), datatype))
        inputs[-1].set_data_from_numpy(array)
    return inputs


def _predictions(result: Any) -> Any:
    found = result.as_numpy("prediction").ravel()
    return found.astype(str) if found.dtype == object else found


def _as_pandas(rows: pl.DataFrame) -> Any:
    return pd.DataFrame(rows.to_dict(as_series=False))
