"""A transcript -> the replies of `/v1/audio/transcriptions`."""

import re
import zlib
from typing import NamedTuple

import orjson

from milliner_models.errors import InvalidInput
from milliner_models.runtimes.speech.languages import ENGLISH_NAMES
from milliner_models.runtimes.speech.subtitles import to_srt, to_vtt
from milliner_models.runtimes.speech.transcript import Segment, Transcript
from milliner_service.codecs.openai.common import Json, findings, logprobs, usage

# Each response format, and its content type.
FORMATS = {
    "json": "application/json",
    "text": "text/plain; charset=utf-8",
    "verbose_json": "application/json",
    "srt": "text/plain; charset=utf-8",
    "vtt": "text/vtt; charset=utf-8",
}
# OpenAI gives a word without the marks around it.
_MARKS = re.compile(r"^[^\w$€£#]+|[.,;:!?…\"”’»)。，、！？]+$")


class Writer(NamedTuple):
    format: str
    with_words: bool
    with_logprobs: bool

    def checked(self) -> "Writer":
        if self.format not in FORMATS:
            message = (
                f"The response format {self.format[:40]!r} is not one of {', '.join(FORMATS)}."
            )
            raise InvalidInput(message, field="response_format")
        if self.with_words and self.format != "verbose_json":
            message = "The times of words need the response format verbose_json."
            raise InvalidInput(message, field="timestamp_granularities")
        return self

    def whole(self, transcript: Transcript) -> bytes:
        match self.format:
            case "text":
                return f"{transcript.text}\n".encode()
            case "srt":
                return to_srt(transcript).encode()
            case "vtt":
                return to_vtt(transcript).encode()
        more = self._verbose(transcript) if self.format == "verbose_json" else {}
        return orjson.dumps(self._summary(transcript) | {"usage": usage(transcript)} | more)

    def delta(self, text: str, segment: Segment) -> Json:
        return {"type": "transcript.text.delta", "delta": text} | self._logprobs(segment)

    def done(self, transcript: Transcript) -> Json:
        return {"type": "transcript.text.done"} | self._summary(transcript)

    def _summary(self, transcript: Transcript) -> Json:
        return (
            {"text": transcript.text} | findings(transcript) | self._logprobs(*transcript.segments)
        )

    def _logprobs(self, *segments: Segment) -> Json:
        return logprobs(*segments) if self.with_logprobs else {}

    def _verbose(self, transcript: Transcript) -> Json:
        language = transcript.language or "unknown"
        verbose: Json = {
            "task": "transcribe",
            "language": ENGLISH_NAMES.get(language, language),
            "duration": transcript.duration,
            "segments": [_segment(*numbered) for numbered in enumerate(transcript.segments)],
        }
        if self.with_words:
            verbose["words"] = [
                {
                    "word": _MARKS.sub("", word.word) or word.word,
                    "start": word.start,
                    "end": word.end,
                }
                for word in transcript.words
            ]
        return verbose


def _segment(number: int, segment: Segment) -> Json:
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
