"""What the file route and live sessions word alike."""

import math
import re
from collections.abc import Collection

from milliner_models.errors import MillinerError
from milliner_models.runtimes.speech.default import default_speech_model
from milliner_models.runtimes.speech.transcript import Segment, Transcript
from milliner_models.spec.answer_warnings import AUDIO

Json = dict[str, object]

_OPENAI_MODEL = re.compile(r"whisper-1|gpt-.*(transcribe|realtime).*")
_ERROR_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


def model_name(given: str | None, speech_models: Collection[str]) -> str:
    """OpenAI's own names mean the default model, unless a model here has that name."""
    if not given or (_OPENAI_MODEL.fullmatch(given) and given not in speech_models):
        return default_speech_model(speech_models)
    return given


def error_details(error: MillinerError, status: int) -> Json:
    kind = "server_error" if status >= 500 else _ERROR_TYPES.get(status, "invalid_request_error")
    return {"message": str(error), "type": kind, "param": error.field, "code": error.code}


def usage(transcript: Transcript) -> Json:
    return {"type": "duration", "seconds": math.ceil(transcript.duration)}


def findings(transcript: Transcript) -> Json:
    """`warnings` is our own, and as in a reply to `:predict`."""
    return {
        "languages": [{"code": code} for code in transcript.languages],
        "warnings": [{"row": 0, "field": AUDIO, "code": code} for code in transcript.warnings],
    }


def logprobs(*segments: Segment) -> Json:
    return {
        "logprobs": [
            {"token": spelling.decode(errors="replace"), "bytes": [*spelling], "logprob": value}
            for segment in segments
            for spelling, value in segment.log_probabilities
        ]
    }
