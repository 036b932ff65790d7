"""FastAPI over the ONNX files named in the arguments. Runs in the peers' own environment."""

import csv
import io
import os
import sys
from typing import Any

import numpy as np
import orjson
import uvicorn
from by_hand import ByHand
from fastapi import FastAPI, Request, Response

_HEAD = "Inference-Header-Content-Length"
_DATATYPES = {"float32": "FP32", "float64": "FP64", "object": "BYTES"}

models = {name: ByHand(f"{name}.onnx", threads=1) for name in sys.argv[1:]}
app = FastAPI(openapi_url=None)


@app.post("/json/{name}")
async def from_json(name: str, request: Request) -> Response:
    return _reply(models[name].from_dicts(orjson.loads(await request.body())["instances"]))


@app.post("/csv/{name}")
async def with_csv(name: str, request: Request) -> Response:
    rows = csv.DictReader(io.StringIO((await request.body()).decode()))
    return _reply(models[name].from_dicts(list(rows)))


@app.post("/polars/{name}")
async def with_polars(name: str, request: Request) -> Response:
    import polars as pl

    model = models[name]
    types = {"numbers": pl.Float32, "categories": pl.String}
    schema = {column: types[tensor] for tensor, names in model.columns.items() for column in names}
    frame = pl.read_csv(await request.body(), schema=schema)
    return _reply(model.from_tensors(model.tensors_of(frame)))


@app.post("/v2/models/{name}/infer")
async def from_binary(name: str, request: Request) -> Response:
    from tritonclient.utils import deserialize_bytes_tensor, serialize_byte_tensor

    body, start = await request.body(), int(request.headers[_HEAD])
    tensors = {}
    for given in orjson.loads(body[:start])["inputs"]:
        data = body[start : (start := start + given["parameters"]["binary_data_size"])]
        is_text = given["datatype"] == "BYTES"
        flat = deserialize_bytes_tensor(data) if is_text else np.frombuffer(data, "<f4")
        tensors[given["name"]] = (_decoded(flat) if is_text else flat).reshape(given["shape"])
    outputs, parts = [], []
    for output, array in models[name].from_tensors(tensors).items():
        datatype = _DATATYPES[array.dtype.name]
        data = serialize_byte_tensor(array).item() if datatype == "BYTES" else array.tobytes()
        about = {"name": output, "datatype": datatype, "shape": array.shape}
        outputs.append(about | {"parameters": {"binary_data_size": len(data)}})
        parts.append(data)
    head = orjson.dumps({"outputs": outputs})
    return Response(b"".join([head, *parts]), headers={_HEAD: str(len(head))})


def _decoded(texts: Any) -> Any:
    return np.array(list(map(bytes.decode, texts)), object)


def _reply(outputs: dict[str, Any]) -> Response:
    content = {"predictions": outputs.pop("prediction").tolist(), **outputs}
    return Response(orjson.dumps(content, option=orjson.OPT_SERIALIZE_NUMPY))


uvicorn.run(
    app,
    port=int(os.environ["PEER_PORT"]),
    loop="uvloop",
    http="httptools",
    access_log=False,
    proxy_headers=False,
    timeout_keep_alive=600,
)
