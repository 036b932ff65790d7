"""What the exported file does for an app that has no Milliner code."""

import io
import json

import numpy as np
import onnxruntime
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from milliner_models.engines.onnx.export import to_onnx
from milliner_models.inputs.media.pictures import decode_picture
from milliner_models.spec.description import Description
from milliner_models.spec.schema import Classification, Column, ImageInput, Regression, TableInput
from milliner_models.steps.activations import Softmax
from milliner_models.steps.combine import Chain
from milliner_models.steps.dense import Dense
from tests.support.pictures import DIGITS, drawn, echoing, saved, stripes

INK = ImageInput(28, 28, 1, "ink")
INPUTS = [ImageInput(24, 24, 3, "crop"), ImageInput(10, 16, 1, "crop"), ImageInput(20, 12, 3)]


def session_of(description):
    return onnxruntime.InferenceSession(to_onnx(description))


@pytest.fixture(scope="module")
def prepare():
    sessions = {input: session_of(echoing(input)) for input in [*INPUTS, INK]}

    def run(input, *pictures):
        (pixels,) = sessions[input].run(None, {"image": np.stack(pictures)})
        return pixels.reshape(-1, *input.shape)

    return run


@settings(max_examples=40)
@given(input=st.sampled_from(INPUTS), size=st.tuples(st.integers(1, 300), st.integers(1, 300)))
def test_a_picture_of_any_size_is_prepared_as_the_server_does(prepare, input, size):
    pictures = [np.asarray(stripes(upright, 0, 16).resize(size)) for upright in (0, 1)]
    expected = [decode_picture(saved(picture), input) for picture in pictures]
    assert np.abs(prepare(input, *pictures) - expected).mean() < 2


@pytest.mark.parametrize("input", [*INPUTS, INK])
def test_prepared_pixels_pass_as_they_are(prepare, input):
    pixels = np.random.default_rng(0).integers(256, size=(2, *input.shape), dtype=np.uint8)
    assert np.array_equal(prepare(input, *pixels), pixels)


def test_a_grey_model_takes_one_channel_or_three(prepare):
    grey = np.asarray(stripes(True, 0).convert("L"))[..., None]
    assert np.array_equal(prepare(INPUTS[1], grey), prepare(INPUTS[1], grey.repeat(3, axis=2)))
    with pytest.raises(Exception, match="Expand"):
        prepare(INPUTS[1], grey.repeat(4, axis=2))


@pytest.mark.parametrize(
    "style",
    [
        {"ink": "white", "paper": "navy", "pen": 50},
        {"place": (250, 10), "size": 80, "pen": 5},
        {"canvas": (700, 900), "size": 600, "pen": 3},
    ],
)
def test_a_drawing_is_centred_as_the_server_does(prepare, style):
    files = [drawn(digit, **style) for digit in DIGITS]
    found = prepare(INK, *(np.asarray(Image.open(io.BytesIO(file)))[..., :3] for file in files))
    assert np.abs(found - [decode_picture(file, INK) for file in files]).mean(axis=(1, 2)).max() < 2
    assert not prepare(INK, np.full((40, 50, 3), 200, np.uint8)).any()


def test_the_file_states_its_own_size():
    about = session_of(echoing(INK)).get_modelmeta().custom_metadata_map
    assert json.loads(about["milliner.image"]).items() >= {"height": 28, "fit": "ink"}.items()


@pytest.mark.parametrize(
    ("output", "twin"),
    [
        (Regression("y", spread=1.0), [-1, 0.25, 2]),
        (Classification("y", (False, True), positive=1, threshold=0.9), [0, 0, 1]),
        (Classification("y", (0.5, 1.5), positive=1, threshold=0.9), [0.5, 0.5, 1.5]),
    ],
)
def test_an_iphone_can_read_every_answer(output, twin):
    weights = np.array([[1.0]] if output.width == 1 else [[-1.0, 1.0]], np.float32)
    layer = Dense(weights, np.zeros(output.width, np.float32))
    predictor = layer if output.width == 1 else Chain([layer, Softmax()])
    table = TableInput((Column("x", "number"),))
    session = session_of(Description(input=table, output=output, predictor=predictor))
    first, *_, last = session.run(None, {"numbers": np.float32([[-1], [0.25], [2]])})
    assert session.get_outputs()[-1].name == "prediction_float32"
    assert last.dtype == np.float32 and last.tolist() == first.tolist() == twin
