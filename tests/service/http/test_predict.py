"""`:predict`, metadata and downloads, against a real server."""

import gzip
import hashlib
import json
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from milliner_models.spec.schema import Classification, Multilabel
from milliner_models.steps.activations import Sigmoid, Softmax
from milliner_models.steps.combine import Chain
from milliner_models.store import Store
from milliner_models.store.publishing import publish
from tests.support.served import Wire, add_constant, post
from tests.support.server import serving
from tests.support.trees import described, random_rows, random_trees

LEVELS = (0, 0, 3)
PREDICT = "/v1/models/shop:predict"
ROW = {"x0": 1, "x1": -0.5, "x2": "c1"}
BODY = json.dumps({"instances": [ROW]}).encode()
LABELS = {"shop": ("é", "01", "1"), "truth": (False, True), "whole": (2, 10)}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    store, random = Store(tmp_path_factory.mktemp("store")), np.random.default_rng(0)
    outputs = {name: Classification("y", classes) for name, classes in LABELS.items()}
    for name, output in (outputs | {"tags": Multilabel(("a", "b"))}).items():
        last = Sigmoid() if name == "tags" else Softmax()
        predictor = Chain([random_trees(random, LEVELS, 12, width=output.width), last])
        publish(store, name, described(predictor, LEVELS, output), random_rows(random, LEVELS, 9))
    add_constant(store, "one", 1)
    add_constant(store, "one", 2, promote=False)
    with serving(store, "--max-body-bytes", 1_000_000) as server:
        yield server
        assert not server.events("internal_error")


def strict(reply):
    return json.loads(reply.content, parse_constant=pytest.fail)


@pytest.mark.parametrize("name", LABELS)
def test_the_downloaded_onnx_file_gives_the_same_answers(server, name):
    values = random_rows(np.random.default_rng(1), LEVELS, 200)
    numbers = np.where(np.isnan(values[:, :2]), None, values[:, :2]).tolist()
    texts = [["" if np.isnan(code) else f"c{code:.0f}"] for code in values[:, 2]]
    reply = strict(server.predict(name, [a + b for a, b in zip(numbers, texts, strict=True)]))
    session = onnxruntime.InferenceSession(server.get(f"/v1/models/{name}/model.onnx").content)
    labels, probabilities = session.run(None, {"numbers": values[:, :2], "categories": texts})
    assert reply["predictions"] == labels.tolist()
    assert json.dumps(reply["classes"]) == json.dumps(LABELS[name])
    np.testing.assert_allclose(reply["probabilities"], probabilities, atol=1e-6)


@pytest.mark.parametrize("count", [0, 1, 3, 4, 200, 10_000])
def test_a_row_has_one_answer_in_any_batch(server, count):
    alone = server.predict("shop", [ROW]).json()
    repeated = {key: alone[key] * count for key in ("predictions", "probabilities")}
    assert server.predict("shop", [ROW] * count).json() == alone | repeated


def test_replies_have_the_shape_of_their_task(server):
    expected = {"model": "one", "version": 1, "predictions": [1.0], "warnings": []}
    assert server.predict("one", [[5]]).json() == expected
    tags = server.predict("tags", [ROW]).json()
    likely = [tag for tag, p in zip("ab", tags["probabilities"][0], strict=True) if p > 0.5]
    assert tags["predictions"] == [likely]


@pytest.mark.parametrize(
    "options",
    [
        {"data": BODY, "headers": {"Content-Type": "application/x-www-form-urlencoded"}},
        {"data": b"\xef\xbb\xbf" + BODY},
        {"json": {"signature_name": "serving_default", "instances": [[1.0, "-0.5", " C1"]]}},
        {"data": gzip.compress(BODY), "headers": {"Content-Encoding": "gzip"}},
        {"data": zlib.compress(BODY), "headers": {"Content-Encoding": "deflate"}},
        {"data": b"x2,x1,x0\nc1,-0.5,1.0\n", "headers": {"Content-Type": "text/csv"}},
        {"files": {"file": b"x0;x1;x2\r\n1;-0,5;c1\r\n"}},
    ],
)
def test_every_form_of_a_row_gets_the_same_answer(server, options):
    assert server.post(PREDICT, **options).json() == server.predict("shop", [ROW]).json()


@pytest.mark.parametrize("text", ["null", "NaN", "1e999", "1e39", "-Infinity", '""'])
def test_what_float32_cannot_hold_is_missing(server, text):
    reply = strict(server.post(PREDICT, data=f'{{"instances":[[{text},1,"new"]]}}'))
    assert reply["warnings"] == [
        {"row": 0, "field": "x0", "code": "unexpected_missing"},
        {"row": 0, "field": "x2", "code": "unseen_category"},
    ]
    assert (
        reply["probabilities"] == server.predict("shop", [[None, 1, None]]).json()["probabilities"]
    )


@pytest.mark.parametrize(
    ("path", "body", "status", "code"),
    [
        (PREDICT, b"", 400, "invalid_body"),
        (PREDICT, b'{"instances": [', 400, "invalid_json"),
        (PREDICT, b'{"instances": [[1, 2, "\xff"]]}', 400, "invalid_json"),
        (PREDICT, b'{"instances": [["\\ud800", 2, "c1"]]}', 400, "invalid_value"),
        (PREDICT, b"[[1, 2, 3]]", 400, "invalid_body"),
        (PREDICT, b'{"instances":' + b"[" * 9999, 400, "invalid_json"),
        (PREDICT, b'{"instances":[' + b"[1,2,3]," * 10_000 + b"[1,2,3]]}", 413, "too_large"),
        (PREDICT, b"x0,x1,x2\n" + b"1,2,c1\n" * 10_001, 413, "too_large"),
        ("/v1/models/shap:predict", BODY, 404, "model_not_found"),
        ("/v1/models/shop/versions/9:predict", BODY, 404, "version_not_found"),
        (f"/v1/models/shop/versions/{10**30}:predict", BODY, 404, "version_not_found"),
        ("/v1/models/shop/labels/beta:predict", BODY, 404, "label_not_found"),
        ("/v1/models/shop:classify", BODY, 404, "route_not_found"),
        ("/v1/models/shop", BODY, 405, "method_not_allowed"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_errors_have_a_sentence_and_a_code(server, path, body, status, code):
    reply = server.post(path, data=body)
    assert (reply.status_code, reply.json()["code"]) == (status, code)
    assert reply.json()["error"].endswith((".", "?"))


def test_gzip_is_limited_after_inflating_and_must_be_whole(server):
    def sent(body, encoding="gzip"):
        return server.post(PREDICT, data=body, headers={"Content-Encoding": encoding}).status_code

    assert sent(gzip.compress(BODY.ljust(1_000_000))) == 200
    assert sent(gzip.compress(BODY.ljust(1_000_001))) == 413
    assert sent(gzip.compress(BODY)[:-3]) == sent(BODY) == 400
    assert sent(BODY, "br") == 415


def test_of_eight_requests_at_once_only_the_malformed_one_fails(server):
    instances = [[[index / 4 - 1, 1 - index / 4, "c0"]] * (1 + index % 3) for index in range(8)]
    instances[5] = [ROW, ROW | {"x1": "heavy"}]
    expected = [server.predict("shop", rows).json() for rows in instances]
    assert {key: expected[5][key] for key in ("row", "field")} == {"row": 1, "field": "x1"}

    def call(rows):
        request = post(json.dumps({"instances": rows}).encode(), path="/v1/models/shop%3Apredict")
        with Wire(server, request * 50) as wire:
            return [wire.reply()[1] for _ in range(50)]

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(call, instances)) == [[reply] * 50 for reply in expected]


values = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=5),
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from([*ROW, "b64"]), inner),
    max_leaves=8,
)


@settings(max_examples=60)
@given(st.lists(values).map(lambda rows: json.dumps({"instances": rows}).encode()) | st.binary())
def test_no_body_makes_the_server_fail(server, body):
    reply = server.post(PREDICT, data=body)
    assert reply.status_code in (200, 400) and strict(reply)


def test_metadata_and_a_version_with_no_label(server):
    listed = {model["name"]: model for model in server.get("/v1/models").json()["models"]}
    one = server.get("/v1/models/one/labels/live").json()
    assert one == listed["one"] and len(listed) == 5
    assert (one["labels"], list(one["files"])) == ({"live": 1}, ["model.json"])
    assert one["limits"] == {"body_bytes": 1_000_000, "rows": 10_000}
    assert [(s["version"], s["state"]) for s in one["model_version_status"]] == [("1", "AVAILABLE")]
    for _ in range(2):
        assert server.predict("one/versions/2", [[1]]).json()["predictions"] == [2]


def test_downloads_resume_and_revalidate(server):
    path = "/v1/models/shop/versions/1/model.json"
    whole = server.get(path)
    etag = whole.headers["ETag"]
    assert etag == f'"{hashlib.sha256(whole.content).hexdigest()}"'
    assert server.get(path, headers={"If-None-Match": etag}).status_code == 304
    for span, part in {"5-9": slice(5, 10), "7-": slice(7, None), "-4": slice(-4, None)}.items():
        reply = server.get(path, headers={"Range": f"bytes={span}", "If-Range": etag})
        assert (reply.status_code, reply.content) == (206, whole.content[part])
    changed = server.get(path, headers={"Range": "bytes=5-", "If-Range": '"another"'})
    assert (changed.status_code, changed.content) == (200, whole.content)
    assert server.get(path, headers={"Range": "bytes=99999999-"}).status_code == 416


@pytest.mark.parametrize(
    "file",
    [
        "report.html",
        "sample.json",
        "versions/1/sample.json",
        "distributions.json",
        "manifest.json",
        "model.onnx",
        "..%2F_keys.json",
        "versions/1/report.html",
    ],
)
def test_no_other_file_can_be_downloaded(server, file):
    assert server.get(f"/v1/models/one/{file}").status_code == 404
