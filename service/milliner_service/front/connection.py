"""One HTTP/1.1 connection. llhttp parses; this buffers, keeps order and keeps time."""

from __future__ import annotations

import asyncio
from collections import deque
from time import perf_counter
from typing import TYPE_CHECKING, Any

import httptools

from milliner_models.errors import MillinerError, TooLarge
from milliner_service.errors import Unavailable
from milliner_service.messages import BadHttp, Call, Reply
from milliner_service.settings import IDLE_SECONDS, MAX_HEAD_BYTES

if TYPE_CHECKING:
    from milliner_service.front.dispatch import Front
    from milliner_service.plane.queues import Job, Queue

# A body up to this size is always taken in, whatever else the worker holds.
SMALL_BODY = 64 * 1024
# Slower than any working network. An upload that averages less has stalled, in effect.
_LEAST_BYTES_A_SECOND = 50
_LINGER_SECONDS = 120
_PIECE = 256 * 1024


class Connection(asyncio.Protocol):
    """Times are in the front's ticks, which stand still if the whole process does."""

    transport: asyncio.Transport

    def __init__(self, front: Front) -> None:
        self._front, self._parser = front, httptools.HttpRequestParser(self)
        self._limit = front.settings.max_body_bytes
        # The request that is arriving: when it began, its bytes so far, and its parts.
        self._began: int | None = front.tick
        self._received = 0
        self._url = b""
        self._headers: dict[bytes, bytes] = {}
        self._call: Call | None = None
        self._body: bytes | bytearray = b""
        self._replay = b""
        # Whole requests, of which the first is being answered.
        self.calls: deque[Call] = deque()
        self.waiting: tuple[Queue, Job] | None = None
        self._unsent: memoryview | None = None
        self._held = 0
        self.last_active = front.tick
        self._deaf = self._blocked = self._paused = self._closing = self.left = False

    def connection_made(self, transport: Any) -> None:
        self.transport = transport
        self._peer = (transport.get_extra_info("peername") or [""])[0]
        self._client = self._front.proxies.client(self._peer, b"")
        self._front.welcome(self)

    def data_received(self, data: bytes) -> None:
        self.last_active = self._front.tick
        if self._deaf:
            return
        if self._began is None:
            self._began = self.last_active
        self._received += len(data)
        try:
            self._parser.feed_data(data)
        except httptools.HttpParserUpgrade as upgrade:
            return self._decline_upgrade(data[upgrade.args[0] :])
        except httptools.HttpParserCallbackError as error:
            return self._give_up(error.__context__ or error)
        except httptools.HttpParserError as error:
            return self._give_up(BadHttp(400, "invalid_http", f"This is not valid HTTP: {error}."))
        # The parser keeps an unfinished header or chunk line to itself, however long.
        if self._received > MAX_HEAD_BYTES:
            if self._call is None:
                self._give_up(_head_too_large())
            elif self._received > 8 * len(self._body) + 2 * SMALL_BODY + _PIECE:
                self._give_up(BadHttp(400, "invalid_http", "The body is nearly all framing."))

    def on_url(self, part: bytes) -> None:
        self._url += part

    def on_header(self, name: bytes, value: bytes) -> None:
        name, headers = name.lower(), self._headers
        headers[name] = b"%b, %b" % (headers[name], value) if name in headers else value

    def on_headers_complete(self) -> None:
        parser, front, headers = self._parser, self._front, self._headers
        url, self._url, self._headers = self._url, b"", {}
        if self._received > MAX_HEAD_BYTES:
            if sum(map(len, headers)) + sum(map(len, headers.values())) > MAX_HEAD_BYTES:
                raise _head_too_large()
        if b"upgrade" in headers and parser.should_upgrade():
            lines = (b"%b: %b\r\n" % pair for pair in headers.items() if pair[0] != b"upgrade")
            self._replay = b"%b %b HTTP/1.1\r\n%b\r\n" % (parser.get_method(), url, b"".join(lines))
            return
        forwarded = headers.get(b"x-forwarded-for")
        call = self._call = Call(
            front.target(parser.get_method(), url),
            headers,
            front.proxies.client(self._peer, forwarded[-512:]) if forwarded else self._client,
            perf_counter(),
            parser.should_keep_alive(),
        )
        front.admit(call)
        size = int(headers.get(b"content-length", 0))
        if size > self._limit and not call.early:
            raise self._too_large()
        expects = b"expect" in headers
        if call.early and (expects or size > SMALL_BODY or b"transfer-encoding" in headers):
            raise _Answered
        if b"transfer-encoding" in headers and headers[b"transfer-encoding"].lower() != b"chunked":
            raise BadHttp(400, "invalid_http", "Only the chunked transfer encoding is supported.")
        if expects and not self.calls and parser.get_http_version() == "1.1":
            self.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")

    def on_body(self, part: bytes) -> None:
        body = self._body
        size = len(body) + len(part)
        if size > self._limit:
            raise self._too_large()
        if size > SMALL_BODY:
            self.hold(len(part))
        if not body:
            self._body = part
        elif isinstance(body, bytes):
            self._body = bytearray().join((body, part))
        else:
            body += part

    def on_message_complete(self) -> None:
        if (call := self._call) is None:
            return
        call.body = bytes(self._body)
        self._call, self._body, self._began, self._received = None, b"", None, 0
        if self._headers:  # trailers, which count for nothing
            self._headers = {}
        self._enqueue(call)

    def hold(self, size: int) -> None:
        """Count memory against the worker's allowance for bodies, until all is answered."""
        self._held += size
        self._front.held += size
        if self._front.held > self._front.max_held:
            raise Unavailable("The server holds too many large requests. Try again shortly.", 2)

    def send(self, head: bytes, body: bytes | memoryview, last: bool) -> None:
        """The reply to the first of `calls`."""
        self.waiting, self._closing = None, last
        if self.transport.is_closing():
            return
        if len(body) <= _PIECE:
            self.transport.write(head + body)
        else:
            self.transport.write(head)
            self._unsent = memoryview(body)
        if self._blocked or self._unsent:
            self._unsent = self._unsent or memoryview(b"")
            self._pump()
        else:
            self._sent()

    def pause_writing(self) -> None:
        self._blocked, self.last_active = True, self._front.tick

    def resume_writing(self) -> None:
        self._blocked = False
        if self._unsent is not None:
            self._front.loop.call_soon(self._pump)

    def eof_received(self) -> bool:
        """A client that only shuts its own side still gets any answer that needs no waiting."""
        self.left = self._deaf = True
        self.drop_waiting()
        return bool(self.calls) and not self._front.secure

    def connection_lost(self, _: Exception | None) -> None:
        self.left = True
        self.drop_waiting()
        self._release()
        self._front.connections.discard(self)
        # The parser refers back to this object, which would leave both to the collector.
        del self._parser
        self._body, self._unsent = b"", None

    def drop_waiting(self) -> None:
        if self.waiting and self.waiting[0].withdraw(self.waiting[1]):
            self._front.abandon(self.calls[0])
            self.waiting = None
            self.transport.close()

    def check_time(self, tick: int, draining: bool) -> None:
        quiet, patience = tick - self.last_active, self._front.settings.stall_timeout
        if self._unsent is not None or self.transport.is_closing():
            # A piece may take a slow network a long time, with no sign of progress.
            if quiet > 4 * patience:
                self.transport.abort()
        elif self.calls:
            self.last_active = tick
            if self._began is not None:
                self._began = tick
        elif self._began is None:
            if quiet > (1 if draining else IDLE_SECONDS):
                self.transport.close()
        elif self._deaf:
            if quiet > (1 if draining else patience) or tick - self._began > _LINGER_SECONDS:
                self.transport.abort()
        elif not self._received:
            if quiet > (1 if draining else patience):
                self.transport.close()
        elif max(quiet, tick - self._began - len(self._body) / _LEAST_BYTES_A_SECOND) > patience:
            self._give_up(BadHttp(408, "request_timeout", "The request stopped arriving."))

    def _enqueue(self, call: Call) -> None:
        self.calls.append(call)
        if len(self.calls) == 1:
            self._front.start(self, call)
        elif not self._paused:
            self._paused = True
            self.transport.pause_reading()

    def _pump(self) -> None:
        while self._unsent and not self._blocked and not self.transport.is_closing():
            piece, self._unsent = self._unsent[:_PIECE], self._unsent[_PIECE:]
            self.transport.write(piece)
        if self._unsent is not None and not self._blocked and not self.transport.is_closing():
            self._unsent = None
            self._sent()

    def _sent(self) -> None:
        calls, self.last_active = self.calls, self._front.tick
        calls.popleft()
        if self._closing or (self.left and not calls):
            self._close()
        elif calls:
            self._front.loop.call_soon(self._front.start, self, calls[0])
        if self._held and not calls and self._call is None:
            self._release()
        if self._paused and len(calls) < 2 and not self.transport.is_closing():
            self._paused = False
            self.transport.resume_reading()

    def _close(self) -> None:
        """Closing on unread bytes would reset the connection, and the reply could be lost."""
        unread = self._began is not None or bool(self.calls)
        self.calls.clear()
        self._deaf, self._call, self._body, self._began = True, None, b"", self._front.tick
        if self.left or not unread:
            self.transport.close()
        elif self.transport.can_write_eof():
            self.transport.write_eof()

    def _give_up(self, reason: BaseException) -> None:
        """Answer the request that is arriving, and read no other."""
        call = self._call or Call(self._front.no_target, {}, self._client, perf_counter(), False)
        call.keep_alive, call.early = False, call.early or self._front.refusal(call, reason)
        self._deaf, self._call, self._body, self._began = True, None, b"", self._front.tick
        self._enqueue(call)

    def _decline_upgrade(self, rest: bytes) -> None:
        """Java's client offers HTTP/2 on a plain POST, and the parser then skips the body."""
        head, self._replay, self._received = self._replay, b"", 0
        self._parser = httptools.HttpRequestParser(self)
        self._front.loop.call_soon(self._resume_with, head + rest)
        self.transport.pause_reading()

    def _resume_with(self, data: bytes) -> None:
        if not self.transport.is_closing():
            self.transport.resume_reading()
            self._paused = False
            self.data_received(data)

    def _release(self) -> None:
        self._front.held -= self._held
        self._held = 0

    def _too_large(self) -> MillinerError:
        return TooLarge(f"The body is over the limit of {self._limit:,} bytes.")


class _Answered(Exception):
    """Stops the parser: the request has its answer, and its body is not worth reading."""


def _head_too_large() -> BadHttp:
    return BadHttp(431, "too_large", f"The headers are over the limit of {MAX_HEAD_BYTES:,} bytes.")
