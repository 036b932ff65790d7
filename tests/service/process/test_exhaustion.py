"""Small requests that cost much, on a server with an eighth of the usual memory."""

import gzip
import json
import os
import shutil
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from benchmarks.exhaustion import material, mebibytes, mix, probe
from milliner_models.importers.importing import import_model
from milliner_models.spec.headers import JSON_LENGTH
from milliner_models.store import Store
from milliner_service.settings import MIB, Settings
from tests.support.ports import eventually
from tests.support.recordings import noise
from tests.support.served import Wire, post
from tests.support.server import serving
from tests.support.stored import STORED

SHRINK = 8
BUDGET = Settings().memory_bytes // SHRINK


def widening(width):
    """An ONNX file that gives so many values for each that it takes, and does not say so."""
    graph = helper.make_graph(
        [helper.make_node("Tile", ["x", "times"], ["y"])],
        "widening",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, [None, 1])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, [None, None])],
        [numpy_helper.from_array(np.array([1, width]), "times")],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exhaustion")
    material.fill_store(store := Store(folder / "store"))
    shutil.copytree(STORED / "0.1.0" / "speech", folder / "store" / "speech")
    (folder / "widening.onnx").write_bytes(widening(5000).SerializeToString())
    import_model(store, "imported", str(folder / "widening.onnx"))
    limits = ("--max-memory-bytes", BUDGET, "--max-body-bytes", Settings().max_body_bytes // SHRINK)
    with serving(store, *limits, "--max-wait", 1) as server:
        yield server
        assert not server.events("internal_error") and len(server.events("ready")) == 1
        assert "Traceback" not in server.log_text()


def test_a_mix_of_them_stays_within_the_budget_and_a_phone_photo_is_then_answered(server):
    (worker,), bursts = server.workers(), mix.bursts("", noise(1, 0.1), SHRINK)
    at_rest = mebibytes(worker, "VmHWM")
    with ThreadPoolExecutor(1) as beside:
        mixed = beside.submit(mix.run, server.port, bursts, 2, 0)
        assert probe(server.port, 2, timeout=None) == {"200": 20}
    assert set().union(*mixed.result().values()) <= {"200", "413", "503", "left"}
    # Libraries are loaded meanwhile. With no budget, the slow readers alone take 300 MiB.
    assert mebibytes(worker, "VmHWM") < at_rest + BUDGET // MIB + 100
    for photo in material.phone_photos(48_770_000 // SHRINK).values():
        while (reply := server.post("/v1/models/pictures:predict", data=photo)).status_code == 503:
            pass
        assert reply.ok, reply.text


def test_the_threads_that_run_jobs_yield_to_the_event_loop(server):
    (worker,) = server.workers()
    assert server.predict("classes", [[1]] * 100).ok

    def at_the_loops_priority():
        threads = (int(task.name) for task in Path(f"/proc/{worker}/task").iterdir())
        nice = [os.getpriority(os.PRIO_PROCESS, thread) for thread in threads]
        return nice.count(os.getpriority(os.PRIO_PROCESS, worker))

    # The other is the log's.
    eventually(lambda: at_the_loops_priority() == 2)


def instances(row, count=10_000):
    return json.dumps({"instances": [row] * count}).encode()


def tensor(name, shape):
    given = {"name": name, "shape": shape, "datatype": "FP32", "data": [1] * shape[0]}
    return json.dumps({"inputs": [given]}).encode()


@pytest.mark.parametrize(
    ("path", "make", "cause"),
    [
        ("v1/pictures", lambda: material.jpeg_with_a_scan_for_each_channel(13_000_000), "picture"),
        ("v1/pictures", lambda: material.webp(13_000_000), "picture"),
        ("v1/columns", lambda: instances({}), "10,000 rows of 5,000 columns"),
        ("v1/columns", lambda: instances({"X0": 1}), "10,000 rows of 5,000 columns"),
        ("v1/columns", lambda: b"x0,x1\n" + b"1,2\n" * 10_000, "10,000 rows"),
        ("v1/columns", lambda: b"x0;x1\n" + b"1;2\n" * 10_000, "rows of CSV"),
        ("v1/small", lambda: b"x0;x1\n" + b"\n" * 3_000_000, "lines"),
        ("v1/small", lambda: b"x0,x1\n" + b"1,2\n" * 20_000 + b"a," * 1_500_000, "lines"),
        ("v1/small", lambda: b"a," * 1_500_000, "cells in its first lines"),
        ("v1/small", lambda: instances({"y": [{}] * 100}, 9000), "values of its JSON"),
        ("v2/columns", lambda: tensor("x0", [10_000]), "10,000 rows of 5,000 columns"),
        ("v1/classes", lambda: instances([1]), "With"),
        ("v1/imported", lambda: instances([1], 1000), "outputs"),
        ("v2/imported", lambda: tensor("x", [10_000, 1]), "outputs"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_can_never_fit_is_refused_with_the_limit(server, path, make, cause):
    protocol, model = path.split("/")
    url = f"/{protocol}/models/{model}{':predict' if protocol == 'v1' else '/infer'}"
    body = make()
    while (reply := server.post(url, data=body)).status_code == 503:
        pass
    assert reply.status_code == 413, reply.text[:500]
    assert cause in reply.text and f"the limit is {BUDGET // MIB} MiB" in reply.text


def test_a_large_reply_is_the_same_in_pieces_and_in_every_protocol(server):
    values = np.linspace(-2, 2, 300, dtype=np.float32)
    whole = server.predict("classes", values[:, None].tolist()).json()
    rows = [server.predict("classes", [[value]]).json() for value in values[::100].tolist()]
    assert whole["probabilities"][::100] == [row["probabilities"][0] for row in rows]
    assert whole["predictions"][::100] == [row["predictions"][0] for row in rows]
    given = {"name": "x0", "shape": [300], "datatype": "FP32", "data": values.tolist()}
    asked = {"inputs": [given], "outputs": [{"name": "probabilities"}]}
    (output,) = server.post("/v2/models/classes/infer", json=asked).json()["outputs"]
    assert output["data"] == np.ravel(whole["probabilities"]).tolist()
    asked["parameters"] = {"binary_data_output": True}
    reply = server.post("/v2/models/classes/infer", json=asked)
    binary = np.frombuffer(reply.content[int(reply.headers[JSON_LENGTH]) :], np.float32)
    assert np.array_equal(binary, np.float32(output["data"]))
    answer = server.post("/v1/models/imported:predict", json={"inputs": [[0.5]] * 70}).json()
    assert answer["outputs"] == [[0.5] * 5000] * 70


def test_a_slow_reader_keeps_its_reply_and_others_get_room_once_it_has_gone(server):
    request = post(instances([1], 1600), path="/v1/models/classes:predict")
    with Wire(server, request) as slow:
        slow.socket.recv(1, socket.MSG_PEEK)
        with Wire(server, request) as second:
            assert second.reply()[0] == 503 and second.headers["retry-after"]
        assert server.predict("classes", [[1]] * 100).ok
        assert len(slow.reply()[1]["probabilities"]) == 1600
        slow.send(request)
        slow.socket.recv(1, socket.MSG_PEEK)
    with Wire(server, request) as third:
        assert third.reply()[0] == 200


def test_no_body_is_inflated_for_a_route_that_takes_none(server):
    for path in (mix.LIVE, "/v1/models", "/v2"):
        assert server.get(path, data=b"not gzip", headers={"Content-Encoding": "gzip"}).ok


@pytest.mark.parametrize("size", [100, 1_500_000])
def test_a_compressed_body_must_be_one_whole_stream(server, size):
    def status(body):
        headers = {"Content-Encoding": "gzip"}
        return server.post("/v1/models/classes:predict", data=body, headers=headers).status_code

    body = gzip.compress(instances([1], 2).ljust(size), 0 if size > 100 else 9)
    assert [*map(status, (body, body[:-1], body + b" ", body + body))] == [200, 400, 400, 400]
