"""Files as instances, on a model that onnxruntime runs, in two workers."""

import base64
from contextlib import ExitStack

import numpy as np
import pytest

import milliner
from milliner_models.spec.description import Description
from milliner_models.spec.schema import Classification, ImageInput
from milliner_models.steps.activations import Softmax
from milliner_models.steps.combine import Chain
from milliner_models.steps.convolution import Convolution
from milliner_models.steps.dense import Reshape, Scale
from milliner_models.store import Store
from milliner_models.store.publishing import publish
from tests.support.pictures import saved
from tests.support.ports import eventually
from tests.support.served import Wire, post
from tests.support.server import serving

PREDICT = "/v1/models/colour:predict"
RED, GREEN, BLUE = (saved(np.full((8, 8, 3), 255 * row, np.uint8)) for row in np.eye(3))


def publish_colours(store):
    weights = np.tile(np.eye(3, dtype=np.float32), (2, 2, 1, 1))
    steps = [
        Scale(np.float32([1 / 255]), np.float32([0])),
        Convolution(weights, np.zeros(3, np.float32), (1, 1), "valid"),
        Reshape((3,)),
        Softmax(),
    ]
    output = Classification("colour", ("red", "green", "blue"))
    description = Description(input=ImageInput(2, 2, 3), output=output, predictor=Chain(steps))
    publish(store, "colour", description, np.arange(24, dtype=np.uint8).reshape(2, 2, 2, 3))


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("store"))
    publish_colours(store)
    with serving(store, workers=2) as server:
        server.store = store
        yield server


def test_a_file_may_be_raw_in_a_form_or_base64(server):
    assert server.post(PREDICT, data=BLUE).json()["predictions"] == ["blue"]
    form = server.post(PREDICT, files=[("file", RED), ("file", GREEN)])
    assert form.json()["predictions"] == ["red", "green"]
    with_lines = base64.encodebytes(RED).decode()
    url_safe = base64.urlsafe_b64encode(BLUE).decode().rstrip("=")
    reply = server.predict("colour", [{"b64": with_lines}, {"image_bytes": {"b64": url_safe}}])
    assert reply.json()["predictions"] == ["red", "blue"]
    from_canvas = {"b64": f"data:image/png;base64,{base64.b64encode(GREEN).decode()}"}
    assert server.predict("colour", [from_canvas]).json()["predictions"] == ["green"]
    assert server.predict("colour", []).json()["predictions"] == []


@pytest.mark.parametrize(
    ("instance", "code"),
    [([1], "invalid_row"), ({"b64": "é!"}, "invalid_value"), ({"b64": "AAAA"}, "invalid_image")],
)
def test_a_bad_file_names_its_row(server, instance, code):
    error = server.predict("colour", [{"b64": base64.b64encode(RED).decode()}, instance]).json()
    assert (error["code"], error["row"]) == (code, 1)


def test_a_plain_file_gets_one_answer_on_the_queue_and_on_the_loop(server):
    plain = saved(np.full((2, 2, 3), (0, 200, 0), np.uint8))
    first = server.post(PREDICT, files={"file": plain}).json()
    assert first["predictions"] == ["green"]
    for _ in range(2):
        assert server.post(PREDICT, data=plain).json() == first
        assert server.predict("colour", [{"b64": base64.b64encode(plain).decode()}]).json() == first


def test_the_client_sends_many_files_together_and_counts_their_rows(server):
    client, files = milliner.Client(server.url), [RED, GREEN, BLUE] * 43
    answer = client.predict("colour", files)
    assert answer.predictions == ["red", "green", "blue"] * 43
    assert answer.probabilities[-1] == pytest.approx(
        client.predict("colour", BLUE).probabilities[0]
    )
    with pytest.raises(milliner.ServerError, match="Row 70") as refusal:
        client.predict("colour", [*files[:70], b"text", RED])
    assert refusal.value.row == 70


def test_forms_are_checked(server):
    assert server.post(PREDICT, files={"picture": RED}).json()["field"] == "file"
    assert server.post(PREDICT, files=[("file", RED)] * 65).status_code == 413
    assert server.post(PREDICT, files=[("other", RED)] * 300).status_code == 413
    cut = server.post(PREDICT, data=b"--x\r\n", headers={"Content-Type": "multipart/form-data"})
    assert cut.status_code == 400


def test_both_workers_predict_reload_and_predict(server):
    def workers_with(version):
        # Connections that stay open are spread over the workers.
        with ExitStack() as open_:
            wires = [open_.enter_context(Wire(server, post(RED, path=PREDICT))) for _ in range(6)]
            assert all(wire.reply()[1]["predictions"] == ["red"] for wire in wires)
        return {line["pid"] for line in server.events("request") if line["version"] == version}

    eventually(lambda: len(workers_with(1)) == 2)
    publish_colours(server.store)
    eventually(lambda: len(workers_with(2)) == 2)
