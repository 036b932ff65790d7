import base64
import socket
import typing

import numpy as np
import openai
import pytest
from openai.types import AudioModel

import milliner
from milliner_client.bodies import form_body
from milliner_models.runtimes.speech.spelling import words
from milliner_models.spec.predictions import Notice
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


def depth_is(server, jobs):
    return f'milliner_queue_depth{{model="whisper"}} {jobs}' in server.get("/metrics").text


def checked(answer):
    """The SDK takes whatever comes, so this holds it to the SDK's own types."""
    return type(answer).model_validate(answer.model_dump())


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
    long = encode(np.resize(clip("ast-conf-extended")[0], 900 * RATE))
    with socket.create_connection(("127.0.0.1", server.port)) as caller:
        head = f"POST {PREDICT} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(long)}\r\n\r\n"
        caller.sendall(head.encode() + long)
        eventually(lambda: depth_is(server, 1))
        assert words(*server.post(PREDICT, data=memo).json()["predictions"]) == SAID
        assert depth_is(server, 1)
    eventually(lambda: depth_is(server, 0))
    eventually(lambda: any(event["status"] == 499 for event in server.events("request")))


def test_transcribe_against_a_server(server, memo, tmp_path):
    (tmp_path / "memo.m4a").write_bytes(memo)
    command = ["transcribe", tmp_path / "memo.m4a", "--url", server.url]
    assert words(succeed(*command)["text"]) == SAID
    assert "'xx'" in fail(*command, "--language", "xx")


def test_the_sdk_gets_json_and_text(create):
    answer = create(prompt="A call.", temperature=0.2)
    assert (words(answer.text), answer.usage.seconds) == (SAID, 3)
    assert create(model="whisper", response_format="text") == f"{answer.text}\n"


def test_the_sdk_gets_verbose_json(create):
    answer = create(response_format="verbose_json", timestamp_granularities=["segment"])
    (segment,) = checked(answer).segments
    assert (answer.language, words(segment.text)) == ("english", SAID)
    assert 0 <= segment.start < 0.5 < segment.end <= answer.duration < 3


def test_the_sdk_gets_subtitles(create):
    number, times, *text = create(response_format="srt").splitlines()
    assert (number, times[:9], words(" ".join(text))) == ("1", "00:00:00,", SAID)
    assert create(response_format="vtt").startswith("WEBVTT\n\n00:00:00.")


def test_the_sdk_gets_a_stream(create):
    delta, done = map(checked, create(stream=True, include=["logprobs"]))
    assert delta.delta == done.text and words(done.text) == SAID
    assert "".join(token.token for token in done.logprobs).strip() == done.text


def test_a_stream_gives_each_stretch_in_order_and_stops_when_its_caller_leaves(server, create):
    stems = ["ast-vm-msgsaved", "ast-conf-onlyone", "ast-conf-kicked"]
    once = np.concatenate([np.r_[clip(stem)[0], np.zeros(2 * RATE)] for stem in stems])
    with create(file=("long.wav", encode(np.tile(once, 60))), stream=True) as events:
        for stem, event in zip(stems, events, strict=False):
            assert words(event.delta) == words(clip(stem)[1])
        assert depth_is(server, 1)
    eventually(lambda: depth_is(server, 0))


def test_a_stream_has_no_chunks_for_http_1_0(server, memo):
    form = form_body(memo, {"stream": "true"})
    head = f"POST /v1/audio/transcriptions HTTP/1.0\r\nContent-Type: {form.content_type}\r\n"
    head += f"Host: localhost\r\nContent-Length: {len(form.content)}\r\n\r\n"
    with socket.create_connection(("127.0.0.1", server.port)) as caller:
        caller.sendall(head.encode() + form.content)
        caller.shutdown(socket.SHUT_WR)
        head, _, body = caller.makefile("rb").read().partition(b"\r\n\r\n")
    assert head.startswith(b"HTTP/1.1 200") and body.startswith(b"data: ")
    assert body.count(b"\n\n") == 2


def test_the_sdk_gets_words(create):
    answer = checked(create(response_format="verbose_json", timestamp_granularities=["word"]))
    assert [word.word.lower() for word in answer.words] == SAID
    times = [time for word in answer.words for time in (word.start, word.end)]
    assert times == sorted(times) and times[-1] <= answer.duration


@pytest.mark.parametrize("model", typing.get_args(AudioModel))
def test_each_of_openais_names_is_the_default_model(create, model):
    answer = checked(create(model=model, languages=["xx", "en", "de"]))
    assert (words(answer.text), answer.languages[0].code) == (SAID, "en")


def test_the_sdk_lists_models(server):
    with openai.OpenAI(base_url=f"{server.url}/v1", api_key="unused") as client:
        (listed,) = map(checked, client.models.list())
        assert listed.id == checked(client.models.retrieve("whisper")).id == "whisper"


def test_terms_and_warnings_pass_through_every_door(server, create):
    named = encode(clip("ls-3005-163389-0003")[0])
    assert "Sherburn" not in server.post(PREDICT, data=named).text
    with milliner.Client(server.url) as client:
        texts = [
            server.post(PREDICT, data=named, params={"terms": "Acme,Sherburn"}).text,
            server.post(PREDICT, files={"file": named}, data={"prompt": "Sherburn"}).text,
            create(file=named, keywords=["Sherburn"]).text,
            create(file=named, prompt="They have gone to see Sherburn at last.").text,
            *client.predict(
                "whisper", named, terms=["Sherburn", "x" * 99, *map(str, range(900))]
            ).predictions,
        ]
        assert all("Sherburn" in text for text in texts)
        answer = client.predict("whisper", [named, encode(noise(1, 0.1))])
    assert answer.warnings == [Notice(1, "audio", "no_speech")]
    heard, silent = answer.recordings
    assert heard["language"] == "en" and 0.4 < heard["confidence"] < 1 and heard["duration"] > 3
    assert heard["segments"][0]["text"] == answer.predictions[0]
    assert silent == {"language": None, "duration": 1, "confidence": None, "segments": []}
    subtitles = server.post(
        "/v1/audio/transcriptions",
        files={"file": encode(noise(1, 0.1))},
        data={"response_format": "srt"},
    )
    assert subtitles.headers["x-warnings"] == "no_speech"


@pytest.mark.parametrize(
    ("options", "status", "code", "param"),
    [
        ({"file": ("a.wav", b"not a recording")}, 400, "invalid_audio", None),
        ({"file": ("a.wav", b"not a recording"), "stream": True}, 400, "invalid_audio", None),
        ({"keywords": ["x" * 101]}, 400, "invalid_input", "terms"),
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
