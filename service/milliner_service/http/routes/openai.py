"""OpenAI's transcription route, as its SDKs call it."""

import math
import zlib
from collections.abc import Callable

import flask
import orjson

from milliner_models.errors import InvalidInput, MillinerError
from milliner_models.runtimes.runtime import Decoded
from milliner_models.runtimes.speech import Recordings
from milliner_models.runtimes.speech.default import default_speech_model
from milliner_models.runtimes.speech.languages import ENGLISH_NAMES
from milliner_models.runtimes.speech.subtitles import to_srt, to_vtt
from milliner_models.runtimes.speech.transcript import Segment, Transcript
from milliner_models.spec.batch import Outputs
from milliner_models.spec.schema import SpeechInput
from milliner_service.codecs.v1.files import read_form
from milliner_service.core.inference import Inference
from milliner_service.core.model_version import ModelVersion
from milliner_service.http.messages import Reply, json_reply
from milliner_service.http.views import current_request, route_options, visible_models

blueprint = flask.Blueprint("openai", __name__)

_DEFAULT_MODEL = "whisper-1"
_ERROR_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


def _error_body(error: MillinerError, status: int) -> object:
    kind = "server_error" if status >= 500 else _ERROR_TYPES.get(status, "invalid_request_error")
    return {
        "error": {"message": str(error), "type": kind, "param": error.field, "code": error.code}
    }


class _Transcribe(Inference[Reply]):
    """The form is decoded in the view, since it names the model."""

    recordings: Recordings
    write: Callable[[Transcript], Reply]

    def input_bytes(self) -> int:
        return sum(map(len, self.recordings.clips))

    def decode(self, model: ModelVersion) -> Recordings:
        if not isinstance(model.manifest.input, SpeechInput):
            raise InvalidInput(f"{model.name} is not a speech model.", field="model")
        return self.recordings

    def encode(self, model: ModelVersion, examples: Decoded, outputs: Outputs) -> Reply:
        return self.write(outputs["transcripts"][0])


@blueprint.post("/v1/audio/transcriptions")
@route_options(error_body=_error_body)
def transcriptions() -> Inference[Reply]:
    form, files = read_form(current_request().body, flask.request.content_type or "")
    if len(files) != 1:
        message = "Send a multipart form with one recording in a field called 'file'."
        raise InvalidInput(message, code="invalid_body", field="file")
    if "word" in form.getlist("timestamp_granularities[]"):
        message = "Times are given for segments, not for words."
        raise InvalidInput(message, field="timestamp_granularities")
    write = _writer(form.get("response_format") or "json", form.get("stream", "").lower() == "true")
    current_request().body = b""
    recordings = Recordings(files, form.get("language"))
    return _Transcribe(current_request(), _model_name(form.get("model")), None, recordings, write)


def _model_name(name: str | None) -> str:
    speech = [m.name for m in visible_models() if isinstance(m.manifest.input, SpeechInput)]
    if not name or (name == _DEFAULT_MODEL and name not in speech):
        return default_speech_model(speech)
    return name


def _writer(format: str, stream: bool) -> Callable[[Transcript], Reply]:
    writers: dict[str, Callable[[Transcript], Reply]] = {
        "json": lambda transcript: json_reply(
            {"text": transcript.text, "usage": _usage(transcript)}
        ),
        "text": lambda transcript: _text(f"{transcript.text}\n", "text/plain"),
        "verbose_json": _verbose,
        "srt": lambda transcript: _text(to_srt(transcript), "text/plain"),
        "vtt": lambda transcript: _text(to_vtt(transcript), "text/vtt"),
    }
    if format not in writers:
        message = f"The response format {format[:40]!r} is not one of {', '.join(writers)}."
        raise InvalidInput(message, field="response_format")
    return _events if stream else writers[format]


def _text(text: str, content_type: str) -> Reply:
    return Reply(text.encode(), content_type=f"{content_type}; charset=utf-8")


def _usage(transcript: Transcript) -> dict[str, object]:
    return {"type": "duration", "seconds": math.ceil(transcript.duration)}


def _events(transcript: Transcript) -> Reply:
    """A caller that asks for a stream can read nothing else, so it gets a short one."""
    events = (
        {"type": "transcript.text.delta", "delta": transcript.text},
        {"type": "transcript.text.done", "text": transcript.text},
    )
    return _text(
        "".join(f"data: {orjson.dumps(e).decode()}\n\n" for e in events), "text/event-stream"
    )


def _verbose(transcript: Transcript) -> Reply:
    language = transcript.language or "unknown"
    return json_reply(
        {
            "task": "transcribe",
            "language": ENGLISH_NAMES.get(language, language),
            "duration": transcript.duration,
            "text": transcript.text,
            "segments": [_segment(*numbered) for numbered in enumerate(transcript.segments)],
            "usage": _usage(transcript),
        }
    )


def _segment(number: int, segment: Segment) -> dict[str, object]:
    spelled = segment.text.encode()
    return {
        "id": number,
        "seek": round(segment.start * 100),
        "start": segment.start,
        "end": segment.end,
        # Callers join these with nothing between them.
        "text": f" {segment.text}",
        "tokens": segment.tokens,
        "temperature": 0.0,
        "avg_logprob": segment.mean_log_probability,
        "compression_ratio": len(spelled) / len(zlib.compress(spelled)),
        "no_speech_prob": segment.no_speech_probability,
    }
