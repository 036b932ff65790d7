"""The Realtime API's events: the client's -> commands, and a session's -> the server's."""

import itertools
import secrets
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Struct

from milliner_models.errors import InvalidInput
from milliner_models.runtimes.speech.turns import Delta, SpeechStarted, TurnEnded
from milliner_service.codecs.openai.common import Json, findings, logprobs, usage
from milliner_service.codecs.openai.session import LOGPROBS, Session
from milliner_service.core.live_session import Clear, Event

UPDATE = "session.update"
APPEND, COMMIT, CLEAR = (f"input_audio_buffer.{verb}" for verb in ("append", "commit", "clear"))
_TRANSCRIPTION = "conversation.item.input_audio_transcription"


class ClientEvent(Struct):
    type: str
    event_id: str | None = None
    audio: bytes | None = None
    session: dict[str, Any] | None = None

    def checked(self) -> "ClientEvent":
        if self.type not in (UPDATE, APPEND, COMMIT, CLEAR):
            raise InvalidInput(
                f"This server only transcribes, so it takes {UPDATE}, {APPEND}, {COMMIT} and "
                f"{CLEAR}, and not {self.type[:60]!r}.",
                code="invalid_event",
                field="type",
            )
        needed = {UPDATE: "session", APPEND: "audio"}.get(self.type)
        if needed and getattr(self, needed) is None:
            raise InvalidInput(f"{self.type} needs `{needed}`.", code="invalid_event", field=needed)
        return self


_DECODER = msgspec.json.Decoder(ClientEvent)


def read_event(message: bytes) -> ClientEvent:
    try:
        return _DECODER.decode(message)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        problem = f"An event is a JSON object with a `type`, and any sound is base64: {error}."
        raise InvalidInput(problem[:300], code="invalid_event") from None


class EventWriter:
    """Each turn is an item, which is named before its first event."""

    def __init__(self, expires_at: int) -> None:
        self._name, self._expires_at = secrets.token_hex(8), expires_at
        self._events, self._items = itertools.count(1), itertools.count(1)
        self._previous_item: str | None = None
        self._item, self._has_started = self._new_item(), False

    def encode(self, event: Json) -> bytes:
        return msgspec.json.encode({"event_id": f"event_{self._name}{next(self._events)}"} | event)

    def session(self, verb: str, session: Session, version: int | None) -> Json:
        """`version`, of the model, is our own."""
        about = {
            "id": f"sess_{self._name}",
            "object": "realtime.transcription_session",
            "expires_at": self._expires_at,
            "version": version,
        }
        shown = msgspec.to_builtins(session)
        if session.audio.input.format.type != "audio/pcm":
            del shown["audio"]["input"]["format"]["rate"]
        return {"type": f"session.{verb}", "session": about | shown}

    def events(self, event: Event, session: Session) -> Iterator[Json]:
        item: Json = {"item_id": self._item}
        content, with_logprobs = item | {"content_index": 0}, LOGPROBS in (session.include or ())
        match event:
            case SpeechStarted(start) if turns := session.audio.input.turn_detection:
                self._has_started = True
                begins = max(round(1000 * start) - turns.prefix_padding_ms, 0)
                yield {"type": "input_audio_buffer.speech_started", "audio_start_ms": begins} | item
            case Delta(text, segment):
                more = logprobs(segment) if with_logprobs else {}
                yield {"type": f"{_TRANSCRIPTION}.delta", "delta": text} | content | more
            case TurnEnded(end, transcript):
                if self._has_started:
                    ends = round(1000 * end)
                    yield {"type": "input_audio_buffer.speech_stopped", "audio_end_ms": ends} | item
                order: Json = {"previous_item_id": self._previous_item}
                yield {"type": "input_audio_buffer.committed"} | item | order
                message = {"item": self._message(transcript.text)} | order
                yield {"type": "conversation.item.added"} | message
                yield {"type": "conversation.item.done"} | message
                more = logprobs(*transcript.segments) if with_logprobs else {}
                yield {
                    "type": f"{_TRANSCRIPTION}.completed",
                    "transcript": transcript.text,
                    "usage": usage(transcript),
                    **content,
                    **findings(transcript),
                    **more,
                }
                self._previous_item, self._item = self._item, self._new_item()
                self._has_started = False
            case Clear():
                self._item, self._has_started = self._new_item(), False
                yield {"type": "input_audio_buffer.cleared"}

    def _new_item(self) -> str:
        return f"item_{self._name}{next(self._items)}"

    def _message(self, text: str) -> Json:
        return {
            "id": self._item,
            "object": "realtime.item",
            "type": "message",
            "role": "user",
            "status": "completed",
            "content": [{"type": "input_audio", "transcript": text}],
        }
