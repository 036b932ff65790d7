"""What earlier releases stored still opens, whole, and gives the answers that it gave."""

import json
import re

import numpy as np
import onnx
import pytest

import milliner
from milliner_models.engines.engine import faster_engine
from milliner_models.runtimes.described import load_description, load_model
from milliner_models.spec.schema import tag_of
from milliner_models.steps.registry import part_types, step_types
from milliner_models.store import Store
from milliner_models.store.publishing import publish
from tests.support.needs import PENGUINS, ROOT
from tests.support.stored import EXPECTED, EXPECTED_PARTS, STORED, read_expected


@pytest.mark.parametrize("engine", ["native", "onnx"])
@pytest.mark.parametrize("path", EXPECTED, ids=lambda path: "-".join(path.parts[-3:-1]))
def test_a_stored_model_gives_its_answers(path, engine):
    store, manifest, values, prediction, probabilities = read_expected(path)
    assert all(store.read(manifest, file) for file in manifest.files)
    outputs = load_model(store, manifest, engine).run(values)
    np.testing.assert_allclose(outputs.prediction, prediction, rtol=1e-5)
    if probabilities is not None:
        np.testing.assert_allclose(outputs.probabilities, probabilities, atol=1e-5)


@pytest.mark.parametrize("engine", ["native", "onnx"])
@pytest.mark.parametrize("path", EXPECTED_PARTS, ids=lambda path: "-".join(path.parts[-3:-1]))
def test_a_stored_models_parts_give_their_answers(path, engine):
    store, manifest, values, *_ = read_expected(path.with_name("expected.json"))
    outputs = load_model(store, manifest, engine).run(values)
    for field, expected in json.loads(path.read_text()).items():
        np.testing.assert_allclose(outputs[field], expected, rtol=1e-3, atol=1e-3)


def test_a_stored_background_explains():
    model = milliner.load("interval", store=STORED / "0.3.0-answers")
    answer = model.explain([{column.name: column.example for column in model.input.columns}])
    (found,) = answer.explanations
    assert found["base"] == pytest.approx(4202, abs=1)
    assert found["base"] + sum(found["contributions"].values()) == pytest.approx(
        answer.predictions[0]
    )


def test_a_stored_version_still_knows_its_rows():
    assert milliner.evaluate("linear", PENGUINS, store=STORED / "0.1.0").seen_rows == 344


def test_every_step_is_stored_and_documented():
    descriptions = [load_description(*read_expected(path)[:2]) for path in EXPECTED]
    stored = {tag_of(step) for description in descriptions for step in description.walk()}
    ours = {tag for tag, step in step_types().items() if step.__module__.startswith("milliner")}
    assert ours - stored == set()
    page = (ROOT / "docs" / "steps.md").read_text()
    assert (
        ours - set(re.findall(r"\w+", " ".join(re.findall(r"^(?:###|\| `).*", page, re.M))))
        == set()
    )


def test_every_part_is_stored_with_its_answers():
    expected = (read_expected(path.with_name("expected.json")) for path in EXPECTED_PARTS)
    stored = {tag_of(part) for found in expected for part in load_description(*found[:2]).parts}
    ours = {tag for tag, part in part_types().items() if part.__module__.startswith("milliner")}
    assert ours - stored == set()


def test_both_ir_versions_of_model_onnx_are_stored():
    assert {onnx.load(path.parent / "1" / "model.onnx").ir_version for path in EXPECTED} == {10, 12}


def test_a_stored_onnx_file_gives_its_answers():
    assert milliner.load("imported", store=STORED / "0.1.0").predict([[2, 3]]).predictions == [
        [4, 9]
    ]


def test_a_stored_speech_model_gives_its_answer():
    """A tiny Whisper with made-up weights, which says two words whatever it hears."""
    model = milliner.load("speech", store=STORED / "0.1.0")
    assert model.predict(STORED / "0.1.0" / "speech" / "clip.ogg").predictions == ["still reads"]


def test_a_stored_speech_model_of_format_2_gives_its_language_and_words():
    model = milliner.load("two-words", store=STORED / "0.3.0-use")
    answer = model.predict(STORED / "0.1.0" / "speech" / "clip.ogg")
    assert (answer.predictions, answer.recordings[0]["language"]) == (["still reads"], "fr")
    (segment,) = answer.recordings[0]["segments"]
    assert [word["word"] for word in segment["words"]] == ["still", "reads"]


def test_a_model_for_onnxruntime_is_loaded_without_its_description(tmp_path):
    stored = (read_expected(path)[:4] for path in EXPECTED)
    old, manifest, values, prediction = next(
        found for found in stored if faster_engine(load_description(*found[:2])) == "onnx"
    )
    store = Store(tmp_path)
    publish(store, "m", load_description(old, manifest), values)
    (tmp_path / "m" / "1" / "model.json").unlink()
    outputs = load_model(store, store.manifest("m")).run(values)
    np.testing.assert_allclose(outputs.prediction, prediction, rtol=1e-5)


def test_a_stored_schema_keeps_its_units():
    model = milliner.load("units", store=STORED / "0.2.0")
    units = {column.name: column.unit for column in model.input.columns if column.unit}
    assert units == {"bill_length_mm": "mm", "hour": "time of day", "seen_date": "spreadsheet days"}
    row = {column.name: column.example for column in model.input.columns}
    spelt = row | {"bill_length_mm": "39.1 mm", "hour": "9:30", "seen_date": 39_448}
    plain = row | {"bill_length_mm": 39.1, "hour": 34_200, "seen_date": "2008-01-01"}
    assert model.predict(spelt) == model.predict(plain)
