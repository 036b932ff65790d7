import base64
import socket

import numpy as np
import openai
import pytest

from milliner_models.runtimes.speech.evaluation import words
from tests.support.commands import fail, succeed
from tests.support.ports import eventually
from tests.support.recordings import RATE, amr, encode, noise, remux
from tests.support.server import serving
from tests.support.speech import clip, store_with

PREDICT = "/v1/models/whisper:predict"
SAID = words("The conference has been extended.")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    journal = tmp_path_factory.mktemp("journal")
    with serving(store_with(tmp_path_factory, "whisper"), "--journal", journal) as server:
        yield server


@pytest.fixture(scope="module")
def memo():
    return encode(clip("ast-conf-extended")[0], "m4a")


@pytest.fixture(scope="module")
def create(server, memo):
    with openai.OpenAI(base_url=f"{server.url}/v1", api_key="unused") as client:
        usual = {"model": "whisper-1", "file": ("memo.m4a", memo)}
        yield lambda **options: client.audio.transcriptions.create(**usual | options)


def test_predict_takes_a_clip_raw_as_multipart_or_as_base64(server, memo):
    replies = [
        server.post(PREDICT, data=memo),
        server.post(PREDICT, files={"file": memo}, data={"language": "en"}),
        server.predict("whisper", [{"b64": base64.encodebytes(memo).decode()}]),
    ]
    assert [words(*reply.json()["predictions"]) for reply in replies] == [SAID] * 3


def test_amr_in_3gp_is_known_by_its_bytes_whatever_its_name(server):
    content = remux(amr(clip("ast-conf-extended")[0]), "3gp")
    reply = server.post(PREDICT, files={"file": ("a.wav", content, "audio/wav")})
    assert words(*reply.json()["predictions"]) == SAID


def test_predict_refuses_what_it_cannot_use(server, memo):
    header_only = server.post(PREDICT, data=encode(noise(1, 0.1))[:78])
    assert (header_only.status_code, header_only.json()["code"]) == (400, "invalid_audio")
    language = server.post(PREDICT, data=memo, params={"language": "xx"})
    assert (language.status_code, language.json()["field"]) == (400, "language")


def test_a_clip_passes_a_long_recording_which_stops_when_its_caller_leaves(server, memo):
    def depth_is(jobs):
        return f'milliner_queue_depth{{model="whisper"}} {jobs}' in server.get("/metrics").text

    long = encode(np.resize(clip("ast-conf-extended")[0], 900 * RATE))
    with socket.create_connection(("127.0.0.1", server.port)) as caller:
        head = f"POST {PREDICT} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(long)}\r\n\r\n"
        caller.sendall(head.encode() + long)
        eventually(lambda: depth_is(1))
        assert words(*server.post(PREDICT, data=memo).json()["predictions"]) == SAID
        assert depth_is(1)
    eventually(lambda: depth_is(0))
    eventually(lambda: any(event["status"] == 499 for event in server.events("request")))


def test_transcribe_against_a_server(server, memo, tmp_path):
    (tmp_path / "memo.m4a").write_bytes(memo)
    command = ["transcribe", tmp_path / "memo.m4a", "--url", server.url]
    assert words(succeed(*command)["text"]) == SAID
    assert "'xx'" in fail(*command, "--language", "xx")


def test_the_sdk_gets_json_and_text(create):
    answer = create(prompt="Ignored.", temperature=0.2)
    assert (words(answer.text), answer.usage.seconds) == (SAID, 3)
    assert create(model="whisper", response_format="text") == f"{answer.text}\n"


def test_the_sdk_gets_verbose_json(create):
    answer = create(response_format="verbose_json", timestamp_granularities=["segment"])
    type(answer).model_validate(answer.model_dump())
    (segment,) = answer.segments
    assert (answer.language, words(segment.text)) == ("english", SAID)
    assert 0 <= segment.start < 0.5 < segment.end <= answer.duration < 3


def test_the_sdk_gets_subtitles(create):
    number, times, *text = create(response_format="srt").splitlines()
    assert (number, times[:9], words(" ".join(text))) == ("1", "00:00:00,", SAID)
    assert create(response_format="vtt").startswith("WEBVTT\n\n00:00:00.")


def test_the_sdk_gets_a_stream(create):
    delta, done = create(stream=True)
    assert words(delta.delta) == words(done.text) == SAID


@pytest.mark.parametrize(
    ("options", "status", "code", "param"),
    [
        ({"file": ("a.wav", b"not a recording")}, 400, "invalid_audio", None),
        ({"response_format": "diarized_json"}, 400, "invalid_input", "response_format"),
        ({"timestamp_granularities": ["word"]}, 400, "invalid_input", "timestamp_granularities"),
        ({"language": "xx"}, 400, "unknown_language", "language"),
        ({"model": "other"}, 404, "model_not_found", None),
    ],
)
def test_errors_have_openais_shape_and_are_not_sent_again(create, options, status, code, param):
    with pytest.raises(openai.APIStatusError) as caught:
        create(**options)
    error = caught.value
    assert (error.status_code, error.code, error.param) == (status, code, param)
    assert error.type == "invalid_request_error" and error.body["message"].endswith(".")
    assert error.request.headers["x-stainless-retry-count"] == "0"
