"""A WebSocket's handshake and messages. websockets does the protocol, and this its I/O."""

import asyncio
from abc import abstractmethod
from collections.abc import Sequence

from websockets.datastructures import Headers as HandshakeHeaders
from websockets.frames import CloseCode, Frame, Opcode
from websockets.http11 import Request as Handshake
from websockets.protocol import State
from websockets.server import ServerProtocol

from milliner_service.http.error_replies import BadHttp
from milliner_service.http.messages import Headers, Request, Stream

# A client that leaves this much unread is gone, in effect.
_MOST_UNSENT_BYTES = 1 << 20
# Load balancers close a connection on which the server is silent for a minute.
_PING_SECONDS = 20
_CLOSING_SECONDS = 3
_DATA = (Opcode.TEXT, Opcode.BINARY, Opcode.CONT)


def handshake(request: Request, subprotocol: str) -> Headers:
    """The headers that accept it. `subprotocol` is chosen if it is offered, and never another."""

    def select(_: ServerProtocol, offered: Sequence[str]) -> str | None:
        return subprotocol if subprotocol in offered else None

    # The front takes this header off every request, since it declines every other upgrade.
    headers = HandshakeHeaders(Upgrade="websocket")
    for name in (b"connection", *(n for n in request.headers if n.startswith(b"sec-websocket-"))):
        value = request.headers.get(name, b"")
        if value.isascii() and value.decode().isprintable():
            headers[name.decode()] = value.decode()
    protocol = ServerProtocol(select_subprotocol=select)  # type: ignore[arg-type]
    response = protocol.accept(Handshake(request.route.path, headers))
    if response.status_code != 101 or request.route.method != "GET":
        message = "This route takes a WebSocket, and a proxy must pass the Upgrade header on."
        raise BadHttp(426, "websocket_needed", message, [("upgrade", "websocket")])
    return [pair for pair in response.headers.raw_items() if pair[0].lower() != "date"]


class WebSocket(Stream):
    def __init__(self, most_message_bytes: int) -> None:
        self._protocol = ServerProtocol(state=State.OPEN, max_size=most_message_bytes)
        self._fragments: list[bytes] = []
        # The size of what has arrived of the next message.
        self.arriving_bytes = 0
        self._seconds = self._closing_seconds = 0

    @property
    def is_open(self) -> bool:
        return self._protocol.state is State.OPEN and not self._transport.is_closing()

    @abstractmethod
    def on_message(self, message: bytes) -> None: ...

    def open(self, transport: asyncio.Transport) -> None:
        self._transport = transport

    def receive(self, data: bytes) -> None:
        self.arriving_bytes += len(data)
        self._protocol.receive_data(data)
        for frame in self._protocol.events_received():
            assert isinstance(frame, Frame)
            if frame.opcode in _DATA and frame.data:
                self._fragments.append(bytes(frame.data))
            if frame.opcode in _DATA and frame.fin and self.is_open:
                message, self._fragments, self.arriving_bytes = b"".join(self._fragments), [], 0
                self.on_message(message)
        self._flush()

    def send(self, *messages: bytes) -> None:
        for message in messages if self.is_open else ():
            self._protocol.send_text(message)
        self._flush()

    def close(self, code: CloseCode, reason: str) -> None:
        if self.is_open:
            self._protocol.send_close(code, reason)
            self.set_reading(True)
            self._flush()

    def set_reading(self, reading: bool) -> None:
        if reading != self._transport.is_reading() and not self._transport.is_closing():
            (self._transport.resume_reading if reading else self._transport.pause_reading)()

    def next_second(self, draining: bool) -> None:
        self._seconds += 1
        self._closing_seconds += not self.is_open
        if self._closing_seconds > _CLOSING_SECONDS:
            self._transport.abort()
        elif self.is_open and self._seconds % _PING_SECONDS == 0:
            self._protocol.send_ping(b"")
            self._flush()

    def _flush(self) -> None:
        pieces, transport = self._protocol.data_to_send(), self._transport
        if not pieces or transport.is_closing():
            return
        transport.write(b"".join(pieces))
        if transport.get_write_buffer_size() > _MOST_UNSENT_BYTES:
            transport.abort()
        # An empty piece stands for the end. Closing on unread bytes could lose the last frame.
        elif not pieces[-1]:
            (transport.write_eof if transport.can_write_eof() else transport.close)()
