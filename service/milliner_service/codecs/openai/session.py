"""The settings of a Realtime transcription session, as its client sends and is shown them."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from milliner_models.errors import InvalidInput
from milliner_models.inputs.media.raw_audio import A_LAW, MU_LAW, PCM, RawFormat
from milliner_models.spec.hints import Hints, make_hints

LOGPROBS = "item.input_audio_transcription.logprobs"
_CODECS = {"audio/pcm": PCM, "audio/pcmu": MU_LAW, "audio/pcma": A_LAW}
_G711_RATE = 8000
# At OpenAI these detect no turns, so a client that names one expects to commit by itself.
_WITHOUT_TURNS = ("gpt-live-transcribe", "gpt-realtime-whisper")
# A shorter silence is the closure of a p or a t.
_LEAST_SILENCE_SECONDS = 0.2

_Milliseconds = Annotated[int, Meta(ge=0, le=60_000)]


class _Format(Struct, frozen=True):
    type: Literal["audio/pcm", "audio/pcmu", "audio/pcma"] = "audio/pcm"
    rate: int = 24_000


class _Transcription(Struct, frozen=True):
    model: str | None = None
    language: str | None = None
    languages: list[str] | None = None
    prompt: str | None = None
    keywords: list[str] | None = None


class _TurnDetection(Struct, frozen=True):
    type: Literal["server_vad", "semantic_vad"] = "server_vad"
    threshold: float = 0.5
    prefix_padding_ms: _Milliseconds = 300
    silence_duration_ms: _Milliseconds = 500


class _Input(Struct, frozen=True):
    format: _Format = _Format()
    transcription: _Transcription | None = None
    turn_detection: _TurnDetection | None = _TurnDetection()


class _Audio(Struct, frozen=True):
    input: _Input = _Input()


class Session(Struct, frozen=True):
    type: Literal["transcription"] = "transcription"
    audio: _Audio = _Audio()
    include: list[Literal["item.input_audio_transcription.logprobs"]] | None = None

    @property
    def model(self) -> str | None:
        return self._transcription.model

    @property
    def hints(self) -> Hints:
        given = self._transcription
        return make_hints(given.languages or given.language, given.keywords, given.prompt)

    @property
    def format(self) -> RawFormat:
        given = self.audio.input.format
        codec = _CODECS[given.type]
        return RawFormat(codec, given.rate if codec == PCM else _G711_RATE).checked()

    @property
    def silence(self) -> float | None:
        turns = self.audio.input.turn_detection
        return max(turns.silence_duration_ms / 1000, _LEAST_SILENCE_SECONDS) if turns else None

    @property
    def _transcription(self) -> _Transcription:
        return self.audio.input.transcription or _Transcription()

    def updated(self, changes: dict[str, Any]) -> "Session":
        """What the changes leave out stays as it is, and what means nothing here is ignored."""
        if changes.get("type", self.type) != self.type:
            message = "This server only transcribes: the session's type must be 'transcription'."
            raise InvalidInput(message, code="invalid_value", field="session.type")
        try:
            session = msgspec.convert(_merged(msgspec.to_builtins(self), changes), Session)
        except msgspec.ValidationError as error:
            problem, _, place = str(error).partition(" - at `$")
            field = f"session{place.rstrip('`')}"
            raise InvalidInput(
                f"{field}: {problem[:200]}.", code="invalid_value", field=field
            ) from None
        given = changes.get("audio", {}).get("input", {})
        is_switch = session.model != self.model and session.model in _WITHOUT_TURNS
        if is_switch and "turn_detection" not in given:
            return session.updated({"audio": {"input": {"turn_detection": None}}})
        # Each of the two ways to give a language replaces the other.
        named = given.get("transcription") or {}
        if "language" in named and "languages" not in named:
            return session.updated({"audio": {"input": {"transcription": {"languages": None}}}})
        return session

    def naming(self, model: str | None) -> "Session":
        return self.updated({"audio": {"input": {"transcription": {"model": model}}}})


def _merged(old: Any, new: Any) -> Any:
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    return old | {key: _merged(old.get(key), value) for key, value in new.items()}
