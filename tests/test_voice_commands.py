"""A model of one text is given spoken commands, through every interface."""

import base64
import csv
import io
import shutil
import subprocess
import sys

import numpy as np
import pytest

import milliner
from milliner_client import Client, ServerUnreachable
from milliner_models.errors import InvalidInput
from milliner_models.inputs.media.audio import decode_audio
from milliner_models.inputs.media.signatures import is_recording
from milliner_models.runtimes.speech.default import voice_model
from milliner_models.runtimes.speech.spelling import words
from milliner_models.store import Store
from milliner_service.core.keys import create_key
from tests.support.commands import fail, run, succeed
from tests.support.recordings import FORMATS, RATE, amr, encode, noise, remux, spoken
from tests.support.server import serving
from tests.support.speech import store_with
from tests.support.voice import commands, train_commands

PREDICT = "/v1/models/commands:predict"
SAID = {"lights": "Turn on the light in the kitchen.", "music": "Please play some music."}
SILENCE = encode(noise(1, 0.001))


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("voice") / "store")
    shutil.copytree(store_with(tmp_path_factory, "whisper").location, store.location)
    train_commands(store)
    rooms = commands().assign(floor=lambda table: table.index % 3)
    train_commands(store, "rooms", rooms)
    return store


@pytest.fixture(scope="module")
def server(store):
    _, secret = create_key(store, "all")
    _, limited = create_key(store, "commands-only", models=("commands",))
    with serving(store) as server:
        server.key, server.limited = secret, {"Authorization": f"Bearer {limited}"}
        server.session.headers["Authorization"] = f"Bearer {secret}"
        yield server


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clips")
    for name, said in SAID.items():
        (folder / f"{name}.ogg").write_bytes(encode(decode_audio(spoken(said), RATE), "ogg"))
    (folder / "silence.wav").write_bytes(SILENCE)
    return sorted(folder.iterdir())


def check(predictions, transcripts):
    """The answer to all the clips."""
    assert predictions[:2] == [*SAID] and transcripts[2] == ""
    assert "kitchen" in words(transcripts[0]) and "music" in words(transcripts[1])


def test_the_reply_is_that_to_the_transcript_however_the_recording_comes(server, clips):
    clip = clips[1].read_bytes()
    encoded = {"b64": base64.b64encode(clip).decode()}
    replies = [
        server.post(PREDICT, data=clip, headers={"Content-Type": "text/plain"}),
        server.post(PREDICT, files={"file": clip}, data={"language": "en"}),
        server.predict("commands/versions/1", [encoded]),
        server.predict("commands", [{"said": encoded}]),
    ]
    (heard,) = replies[0].json()["transcripts"]
    typed = server.predict("commands", [heard]).json()
    assert typed["predictions"] == ["music"] and "transcripts" not in typed
    assert [reply.json() for reply in replies] == [typed | {"transcripts": [heard]}] * 4


def test_several_recordings_fit_the_openapi_document_and_silence_earns_a_warning(server, clips):
    body = {"instances": [{"b64": base64.b64encode(c.read_bytes()).decode()} for c in clips]}
    reply = server.post(PREDICT, json=body).json()
    check(reply["predictions"], reply["transcripts"])
    assert reply["warnings"] == [{"row": 2, "field": "said", "code": "no_speech"}]
    operation = server.get("/openapi.json").json()["paths"][PREDICT]["post"]
    takes, gives = operation["requestBody"]["content"], operation["responses"]["200"]["content"]
    instance = takes["application/json"]["schema"]["properties"]["instances"]["items"]
    assert "b64" in instance["properties"] and not instance["required"]
    assert "multipart/form-data" in takes
    assert "transcripts" in gives["application/json"]["schema"]["properties"]


def test_refusals_name_their_cause(server):
    def code(path=PREDICT, **options):
        reply = server.post(path, **options)
        return reply.status_code, reply.json()["code"]

    assert code(data=SILENCE[:44]) == (400, "invalid_audio")
    assert code(data=b"static", headers={"Content-Type": "audio/wav"}) == (400, "invalid_audio")
    assert code(data=SILENCE, params={"language": "xx"}) == (400, "unknown_language")
    for sent in ({"data": SILENCE}, {"json": {"instances": [{"b64": "AAAA"}]}}):
        assert code("/v1/models/rooms:predict", **sent) == (400, "recording_not_taken")
    assert code(data=SILENCE, headers=server.limited) == (403, "model_not_allowed")


def test_metadata_says_what_takes_recordings_from_this_key(server):
    with Client(server.url, server.key) as client:
        found = {model.name: model.takes_recordings for model in client.models()}
    assert found == {"commands": True, "rooms": False, "whisper": True}
    assert not server.get("/v1/models/commands", headers=server.limited).json()["takes_recordings"]
    assert "transcripts" not in server.get("/openapi.json", headers=server.limited).text


def test_the_client_and_the_python_call_agree(server, store, clips):
    model = milliner.load("commands", store=store.location)
    with Client(server.url, server.key) as client, clips[1].open("rb") as file:
        served = client.predict("commands", clips, language="en")
        stored = model.predict([clips[0], file, SILENCE], language="en")
    for answer in (served, stored):
        check(answer.predictions, answer.transcripts)
        assert [(warning.row, warning.code) for warning in answer.warnings] == [(2, "no_speech")]
    assert model.predict(str(clips[0])).transcripts is None
    with pytest.raises(InvalidInput, match="'said', 'floor'"):
        milliner.load("rooms", store=store.location).predict(clips[0])


def test_the_command_takes_a_folder_a_file_or_its_input(server, store, clips):
    local = ["--store", store.location]
    finished = run("predict", "commands", clips[0].parent, *local)
    rows = list(csv.DictReader(io.StringIO(finished.out)))
    check([row["prediction"] for row in rows], [row["transcript"] for row in rows])
    assert "(first row 2), 'said' has no words" in finished.err
    remote = succeed("predict", "commands", clips[1], "--url", server.url, "--api-key", server.key)
    assert remote["predictions"] == ["music"] and "music" in words(*remote["transcripts"])
    command = [sys.executable, "-m", "milliner", "predict", "rooms", "-", *local]
    piped = subprocess.run(command, input=SILENCE, capture_output=True)
    assert b"Only a model whose one column is a text" in piped.stderr


def test_without_a_speech_model_the_error_says_what_to_do(store, clips, tmp_path):
    shutil.copytree(f"{store.location}/commands", tmp_path / "store" / "commands")
    assert "milliner import" in fail("predict", "commands", clips[0], "--store", tmp_path / "store")
    with serving(tmp_path / "store") as server:
        reply = server.post(PREDICT, data=SILENCE)
        assert (reply.status_code, reply.json()["code"]) == (400, "no_speech_model")
        client = Client(server.url, copies=tmp_path / "copies", retries=0)
        client.download("commands")
    with client, pytest.raises(ServerUnreachable):
        client.predict("commands", SILENCE)
    with pytest.raises(InvalidInput, match="several"):
        voice_model(["a", "b"])


def test_every_format_is_known_for_a_recording_and_no_text_is():
    tone = np.sin(np.arange(2000))
    bare_mp3 = encode(tone, "mp3", {"id3v2_version": "0", "write_xing": "0"})
    recordings = [*(encode(tone, kind) for kind in FORMATS), bare_mp3, amr(tone)]
    assert all(map(is_recording, [*recordings, remux(amr(tone), "3gp")]))
    texts = ["ID3 tags are lost", "OggS", "caffeine", "RIFF", "the ftyp box", ""]
    encodings = ("utf-8", "utf-8-sig", "utf-16", "utf-16-be")
    assert not any(is_recording(text.encode(e)) for text in texts for e in encodings)
