"""Pretrained speech models, imported once a test run, and clips of real speech."""

import functools
import os
import shutil

import numpy as np
import pytest
from filelock import FileLock

from milliner_models.errors import NotFound
from milliner_models.importers.importing import import_model
from milliner_models.importers.source import Unreachable
from milliner_models.inputs.media.audio import decode_audio
from milliner_models.runtimes.speech import load_speech
from milliner_models.runtimes.speech.evaluation import read_transcripts, word_errors
from milliner_models.store import Store
from tests.support.needs import shared_data, unavailable
from tests.support.recordings import encode

SOURCES = {
    "whisper": "hf:openai/whisper-tiny",
    "moonshine": "hf:onnx-community/moonshine-base-ONNX",
}


def store_with(tmp_path_factory, name):
    """A store of this one model, which all the run's processes share. Do not change it."""
    folder = tmp_path_factory.getbasetemp()
    folder = folder.parent if "PYTEST_XDIST_WORKER" in os.environ else folder
    store = Store(folder / f"speech-{name}")
    with FileLock(folder / f"speech-{name}.lock"):
        try:
            if name not in store.names():
                import_model(store, name, SOURCES[name])
        except (NotFound, Unreachable) as error:
            (unavailable if name == "whisper" else pytest.skip)(f"needs a download: {error}")
    return store


def loaded(tmp_path_factory, name):
    return _loaded(store_with(tmp_path_factory, name).location, name)


@functools.cache
def _loaded(location, name):
    store = Store(location)
    return load_speech(store, store.manifest(name), threads=1)


@functools.cache
def clip(stem):
    """The samples of a shared clip, and what is said in it."""
    path, said = next(row for row in read_transcripts(shared_data("speech")) if row[0].stem == stem)
    return decode_audio(path.read_bytes(), 16_000), said


def errors(said, heard):
    return word_errors([(said, heard)]).errors


def pcm(samples, rate=16_000):
    """As a microphone gives them."""
    at_rate = decode_audio(encode(samples), rate)
    return np.rint(at_rate * 32767).astype("<i2").tobytes()


def pieces_of(content, size=3200):
    return [content[start : start + size] for start in range(0, len(content), size)]


def copied_store(tmp_path_factory, name):
    """For keys and a journal. The model's files are linked, since they never change."""
    source, folder = store_with(tmp_path_factory, name).location, tmp_path_factory.mktemp(name)
    return Store(shutil.copytree(source, folder / "store", copy_function=os.link))
