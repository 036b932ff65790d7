"""OpenAI's transcription routes, as its SDKs call them."""

from collections.abc import Callable
from functools import partial

import flask

from milliner_models.errors import InvalidInput, MillinerError
from milliner_models.runtimes.runtime import Decoded
from milliner_models.runtimes.speech.model import WHOLE, Recordings
from milliner_models.runtimes.speech.transcript import Transcript
from milliner_models.spec.batch import Outputs
from milliner_models.spec.headers import WARNINGS
from milliner_service.codecs.openai.common import error_details, model_name
from milliner_service.codecs.openai.transcriptions import FORMATS, Writer
from milliner_service.codecs.v1.files import hints_in, read_form
from milliner_service.core.inference import Inference
from milliner_service.core.model_version import ModelVersion
from milliner_service.core.voice import check_is_speech, speech_models_for
from milliner_service.http.messages import OnLoop, Reply, secret_of
from milliner_service.http.streams.events import EventStream
from milliner_service.http.streams.realtime import RealtimeSocket
from milliner_service.http.streams.websocket import handshake
from milliner_service.http.views import current_request, current_service, route_options

blueprint = flask.Blueprint("openai", __name__)


def _error_body(error: MillinerError, status: int) -> object:
    return {"error": error_details(error, status)}


class _Transcribe(Inference[object]):
    """The form is decoded in the view, since it names the model."""

    recordings: Recordings
    write: Callable[[Transcript], object]

    def input_bytes(self) -> int:
        return sum(map(len, self.recordings.clips))

    def decode(self, model: ModelVersion) -> Recordings:
        check_is_speech(model)
        # A shadow is given the same request, and must not write to its stream.
        is_asked = model is self.request.model
        return self.recordings if is_asked else self.recordings._replace(on_segment=None)

    def encode(self, model: ModelVersion, examples: Decoded, outputs: Outputs) -> object:
        return self.write(outputs[WHOLE][0])


@blueprint.post("/v1/audio/transcriptions")
@route_options(error_body=_error_body)
def transcriptions() -> Inference[object] | OnLoop:
    request, plane = current_request(), current_service().plane
    form, files = read_form(request.body, flask.request.content_type or "")
    if len(files) != 1:
        message = "Send a multipart form with one recording in a field called 'file'."
        raise InvalidInput(message, code="invalid_body", field="file")
    writer = Writer(
        form.get("response_format") or "json",
        with_words="word" in form.getlist("timestamp_granularities[]"),
        with_logprobs="logprobs" in form.getlist("include[]"),
    ).checked()
    request.body, recordings = b"", Recordings(files, hints_in(form))
    name = model_name(form.get("model"), speech_models_for(plane.catalog, request.key))
    transcribe = partial(_Transcribe, request, name, _version())
    if form.get("stream", "").lower() != "true":
        return transcribe(recordings, partial(_reply, writer))
    stream = EventStream(plane, request)
    recordings = recordings._replace(on_segment=lambda *read: stream.send(writer.delta(*read)))
    return OnLoop(partial(stream.start, transcribe(recordings, writer.done)))


@blueprint.get("/v1/realtime")
@route_options(error_body=_error_body, is_websocket=True)
def realtime() -> OnLoop:
    request, query = current_request(), flask.request.args
    headers = handshake(request, "realtime")
    socket = RealtimeSocket(current_service(), request, secret_of(request), _version())
    return OnLoop(partial(socket.start, query.get("model"), headers))


def _version() -> int | str | None:
    """OpenAI's models have no versions, so the URL names ours."""
    given = flask.request.args.get("version", "")
    return int(given) if given.isascii() and given.isdigit() else given or None


def _reply(writer: Writer, transcript: Transcript) -> Reply:
    """Plain text and subtitles have no other place for the warnings."""
    headers = [(WARNINGS, ", ".join(transcript.warnings))] if transcript.warnings else []
    return Reply(writer.whole(transcript), 200, FORMATS[writer.format], headers)
