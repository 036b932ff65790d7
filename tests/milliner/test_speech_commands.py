import json
import shutil
import subprocess
import sys

import pytest

import milliner
from milliner_models.importers.source import ModelSource
from milliner_models.runtimes.speech.spelling import words
from milliner_models.store import Store
from tests.support import tiny
from tests.support.commands import fail, run, succeed
from tests.support.recordings import encode, noise
from tests.support.speech import SOURCES, clip, store_with

FILES = ("config.json", "generation_config.json", "tokenizer.json", "model.safetensors")


@pytest.fixture
def store(tmp_path_factory):
    return store_with(tmp_path_factory, "whisper").location


@pytest.fixture
def memo(tmp_path):
    samples, said = clip("ast-conf-extended")
    (tmp_path / "memo.m4a").write_bytes(encode(samples, "m4a"))
    return tmp_path / "memo.m4a", words(said)


@pytest.fixture
def folder(store, tmp_path):
    (tmp_path / "downloaded").mkdir()
    for file in FILES:
        (tmp_path / "downloaded" / file).symlink_to(ModelSource(SOURCES["whisper"]).path(file))
    return tmp_path / "downloaded"


def test_a_folder_imports_and_then_needs_neither_it_nor_the_building_libraries(
    folder, memo, tmp_path
):
    succeed("import", folder, "--name", "mine", "--store", tmp_path / "store")
    shutil.rmtree(folder)
    command = [sys.executable, "-X", "importtime", "-m", "milliner", "transcribe", "-"]
    command += ["--store", tmp_path / "store"]
    finished = subprocess.run(command, input=memo[0].read_bytes(), capture_output=True, check=True)
    assert words(finished.stdout.decode()) == memo[1]
    imported = set(finished.stderr.decode().split())
    assert "onnxruntime" in imported and not {"onnx", "huggingface_hub", "polars"} & imported


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        ("model.safetensors", "version https://git-lfs", "cannot be read"),
        ("tokenizer.json", "{", "cannot be read"),
        ("generation_config.json", "{}", "has no 'no_timestamps_token_id'"),
        ("config.json", json.dumps({"model_type": "moonshine"}), "has no onnx/encoder_model.onnx"),
    ],
)
def test_a_faulty_folder_is_named_and_stores_nothing(folder, tmp_path, file, content, cause):
    (folder / file).unlink()
    (folder / file).write_text(content)
    assert cause in fail("import", folder, "--name", "mine", "--store", tmp_path / "store")
    assert Store(tmp_path / "store").names() == []


def test_transcribe(store, memo):
    result = succeed("transcribe", memo[0], "--store", store, "--language", "en")
    assert (result["model"], result["version"], words(result["text"])) == ("whisper", 1, memo[1])


def test_transcribe_says_when_nobody_speaks(store, tmp_path):
    (tmp_path / "quiet.wav").write_bytes(encode(noise(1, 0.001)))
    assert run("transcribe", tmp_path / "quiet.wav", "--store", store) == (
        0,
        "\n",
        "No speech was heard.\n",
    )


def test_transcribe_needs_a_speech_model(tmp_path):
    (memo := tmp_path / "memo.wav").touch()
    tiny.publish(Store(tmp_path / "store"))
    assert "milliner import hf:" in fail("transcribe", memo, "--store", tmp_path / "store")
    assert "table" in fail("transcribe", memo, "--name", "m", "--store", tmp_path / "store")


def test_evaluate(store, memo, tmp_path):
    (tmp_path / "transcripts.tsv").write_text("memo.m4a\tThe conference has been cancelled.\n")
    score = succeed("evaluate", "whisper", tmp_path, "--store", store)
    assert score == {"word_error_rate": 0.2, "errors": 1, "words": 5, "clips": 1}


def test_the_python_api(store, memo):
    model = milliner.load("whisper", store=store)
    assert [words(text) for text in model.predict(memo[0]).predictions] == [memo[1]]
