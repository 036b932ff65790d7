"""Text as it is heard: of a file by server-sent events, and of live sound by a WebSocket."""

import contextlib
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING
from urllib.parse import urlencode

import msgspec
from msgspec import Struct

from milliner_client.bodies import form_body, hint_fields
from milliner_client.errors import ServerUnreachable
from milliner_client.transport import OpenAiError, Transport, decoded
from milliner_models.spec.hints import Hints
from milliner_models.spec.predictions import Notice

if TYPE_CHECKING:
    from websockets.sync.client import ClientConnection

_COMPLETED = "conversation.item.input_audio_transcription.completed"
# The most sound in one event, which keeps it within any server's limit.
_MOST_BYTES = 48_000


class Heard(Struct, frozen=True):
    """`text` is all that `on_text` was given, joined. `warnings` are codes."""

    text: str
    languages: list[str]
    warnings: list[str]


class _Language(Struct):
    code: str


class _Event(Struct):
    type: str = ""
    delta: str = ""
    text: str = ""
    transcript: str = ""
    languages: list[_Language] = []
    warnings: list[Notice] = []
    error: OpenAiError | None = None

    def heard(self) -> Heard:
        codes = [language.code for language in self.languages], [w.code for w in self.warnings]
        return Heard(self.text or self.transcript, *codes)


def stream_file(
    transport: Transport,
    query: Mapping[str, object],
    name: str,
    content: bytes,
    hints: Hints,
    on_text: Callable[[str], object],
) -> Heard:
    fields = {"model": name, "stream": "true", "language": ",".join(hints.languages)}
    body = form_body(content, fields | hint_fields(hints))
    lines = transport.lines(
        f"/v1/audio/transcriptions?{urlencode(query)}", body.content, body.headers()
    )
    events = (line.removeprefix(b"data:") for line in lines if line.startswith(b"data:"))
    with contextlib.closing(lines):
        return _follow(events, "transcript.text.done", on_text)


def stream_live(
    transport: Transport,
    query: Mapping[str, object],
    pieces: Iterable[bytes],
    sample_rate: int,
    hints: Hints,
    on_text: Callable[[str], object],
) -> Heard:
    """The pieces are taken in another thread, since a microphone's keep their taker waiting."""
    failures: list[BaseException] = []

    def send_all(socket: "ClientConnection") -> None:
        try:
            # A commit needs some sound, and the source may have none.
            _append(socket, bytes(2))
            for piece in pieces:
                if not _append(socket, bytes(piece)):
                    return
            _send(socket, {"type": "input_audio_buffer.commit"})
        except BaseException as error:
            failures.append(error)
            socket.close()

    heard = {"languages": hints.languages, "keywords": hints.terms, "prompt": hints.prompt}
    format = {"type": "audio/pcm", "rate": sample_rate}
    settings = {"format": format, "transcription": heard, "turn_detection": None}
    with transport.websocket(f"/v1/realtime?{urlencode(query)}") as socket:
        _send(socket, {"type": "session.update", "session": {"audio": {"input": settings}}})
        events = _messages(socket)
        _follow(events, "session.updated", on_text)
        sender = threading.Thread(None, send_all, "sound", [socket], daemon=True)
        sender.start()
        try:
            whole = _follow(events, _COMPLETED, on_text)
            # A server that must end a session commits by itself, and says why after that.
            _send(socket, {"type": "input_audio_buffer.clear"})
            _follow(events, "input_audio_buffer.cleared", on_text)
        except ServerUnreachable:
            if failures:
                raise failures[0] from None
            raise
    return whole


def _append(socket: "ClientConnection", sound: bytes) -> bool:
    parts = (sound[start : start + _MOST_BYTES] for start in range(0, len(sound), _MOST_BYTES))
    return all(
        _send(socket, {"type": "input_audio_buffer.append", "audio": part}) for part in parts
    )


def _send(socket: "ClientConnection", event: dict[str, object]) -> bool:
    """False once the socket has closed. The reason is among the server's events."""
    from websockets.exceptions import ConnectionClosed

    try:
        socket.send(msgspec.json.encode(event), text=True)
    except ConnectionClosed:
        return False
    return True


def _messages(socket: "ClientConnection") -> Iterator[bytes]:
    from websockets.exceptions import ConnectionClosed

    with contextlib.suppress(ConnectionClosed):
        while True:
            yield socket.recv(decode=False)


def _follow(messages: Iterable[bytes], last: str, on_text: Callable[[str], object]) -> Heard:
    for message in messages:
        event = decoded(message, _Event)
        if event.error:
            raise event.error.raised()
        if event.delta:
            on_text(event.delta)
        if event.type == last:
            return event.heard()
    raise ServerUnreachable("The connection was lost before the transcript was complete.")
