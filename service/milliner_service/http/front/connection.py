"""One HTTP/1.1 connection. llhttp parses; this buffers, keeps order and keeps time."""

from __future__ import annotations

import asyncio
import io
from collections import deque
from time import perf_counter
from typing import TYPE_CHECKING, Any

import httptools

from milliner_models.errors import TooLarge
from milliner_service.http.front.allowance import SMALL_BODY
from milliner_service.http.messages import NO_TARGET, BadHttp, Call
from milliner_service.settings import IDLE_SECONDS, MAX_HEAD_BYTES

if TYPE_CHECKING:
    from milliner_service.core.queues import Job, Queue
    from milliner_service.http.front.dispatch import Front

# Slower than any working network. An upload that averages less has stalled, in effect.
_LEAST_BYTES_A_SECOND = 50
_LINGER_SECONDS = 120
_PIECE = 256 * 1024


class Connection(asyncio.Protocol):
    """Times are in the front's ticks, which stand still if the whole process does."""

    transport: asyncio.Transport

    def __init__(self, front: Front) -> None:
        self._front, self._parser = front, httptools.HttpRequestParser(self)
        self.last_active = front.tick
        # The request that is arriving: when it began, its bytes so far, and its parts.
        self._began: int | None = front.tick
        self._received = self._limit = 0
        self._much_read = False
        self._url = self._replay = b""
        self._headers: dict[bytes, bytes] = {}
        self.arriving: Call | None = None
        self._body = io.BytesIO()
        # Whole requests. The first is being answered, and may be waiting on a queue.
        self.calls: deque[Call] = deque()
        self.waiting: tuple[Queue, Job] | None = None
        # Set while a reply is being written, or waits for the client to read it.
        self._unsent: memoryview | None = None
        self._reading_paused = self._writing_paused = False
        # Whether input is thrown away, whether the last reply has been given, and whether the
        # client has shut its side.
        self._deaf = self._closing = self.left = False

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
        self._much_read = self._received > MAX_HEAD_BYTES
        try:
            self._parser.feed_data(data)
        except httptools.HttpParserUpgrade as upgrade:
            self._decline_upgrade(data[upgrade.args[0] :])
        except httptools.HttpParserCallbackError as error:
            self.give_up(error.__context__ or error)
        except httptools.HttpParserError as error:
            self.give_up(_not_http(str(error)))
        # The parser keeps an unfinished header or chunk line to itself, however long it grows.
        if self._received > MAX_HEAD_BYTES:
            if self.arriving is None:
                self.give_up(_head_too_large())
            elif self._received > 8 * self._body.tell() + _PIECE:
                self.give_up(_not_http("the body is nearly all framing"))

    def on_url(self, part: bytes) -> None:
        self._url += part

    def on_header(self, name: bytes, value: bytes) -> None:
        name, headers = name.lower(), self._headers
        if name in headers:
            value = b"%b, %b" % (headers[name], value)
            if len(value) > MAX_HEAD_BYTES:
                raise _head_too_large()
        headers[name] = value

    def on_headers_complete(self) -> None:
        parser, front, headers = self._parser, self._front, self._headers
        url, self._url, self._headers = self._url, b"", {}
        if self._deaf:
            raise _Answered
        if self._much_read and _size_of(headers) > MAX_HEAD_BYTES:
            raise _head_too_large()
        if b"upgrade" in headers and parser.should_upgrade():
            lines = (b"%b: %b\r\n" % pair for pair in headers.items() if pair[0] != b"upgrade")
            self._replay = b"%b %b HTTP/1.1\r\n%b\r\n" % (parser.get_method(), url, b"".join(lines))
            return
        target, forwarded = front.target(parser.get_method(), url), headers.get(b"x-forwarded-for")
        client = front.proxies.client(self._peer, forwarded[-512:]) if forwarded else self._client
        call = Call(target, headers, client, perf_counter(), parser.should_keep_alive())
        self.arriving, self._began = call, self.last_active
        # A route that needs no key takes no upload.
        self._limit = front.settings.max_body_bytes if target.traits.scopes else SMALL_BODY
        front.admit(call)
        size, framing = int(headers.get(b"content-length", 0)), headers.get(b"transfer-encoding")
        if call.early and (framing or size > SMALL_BODY or b"expect" in headers):
            raise _Answered
        if size > self._limit:
            raise self._too_large()
        if framing and framing.strip().lower() != b"chunked":
            raise _not_http("the only transfer encoding that is taken is chunked")
        if b"expect" in headers and not self.calls and parser.get_http_version() == "1.1":
            self.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")

    def on_body(self, part: bytes) -> None:
        size = self._body.tell() + len(part)
        if size > self._limit:
            raise self._too_large()
        if size > SMALL_BODY and self.arriving:
            self._front.allowance.hold(self.arriving, size)
        self._body.write(part)

    def on_message_complete(self) -> None:
        if (call := self.arriving) is not None:
            call.body, self._body = self._body.getvalue(), io.BytesIO()
            self.arriving, self._began, self._received = None, None, 0
            self._headers.clear()  # of trailers, which count for nothing
            self._enqueue(call)

    def give_up(self, reason: BaseException) -> None:
        """Refuse the request that is arriving, and read no other."""
        if not self._deaf:
            call = self.arriving or Call(NO_TARGET, {}, self._client, perf_counter(), False)
            call.keep_alive, call.early = False, call.early or self._front.refusal(call, reason)
            self._stop_listening()
            self._enqueue(call)

    def send(self, head: bytes, body: bytes | memoryview, last: bool) -> None:
        """The reply to the first of `calls`."""
        self.waiting, self._closing = None, last
        if self.transport.is_closing():
            return
        whole = len(body) <= _PIECE
        self.transport.write(head + body if whole else head)
        if whole and not self._writing_paused:
            self._sent()
        else:
            self._unsent = memoryview(b"" if whole else body)
            self._pump()

    def pause_writing(self) -> None:
        self._writing_paused, self.last_active = True, self._front.tick

    def resume_writing(self) -> None:
        self._writing_paused = False
        self._front.loop.call_soon(self._pump)

    def eof_received(self) -> bool:
        """A client that only shuts its own side still gets any answer that needs no waiting."""
        self.left = True
        self._stop_listening()
        self.drop_waiting()
        return bool(self.calls) and not self._front.settings.certificate

    def connection_lost(self, _: Exception | None) -> None:
        self.left, self._unsent = True, None
        self._stop_listening()
        self.drop_waiting()
        self._forget_calls(keep=1)
        self._front.connections.discard(self)
        self._front.on_leaving()
        # The parser refers back to this object, which would leave both to the collector.
        del self._parser

    def drop_waiting(self) -> None:
        if self.waiting and self.waiting[0].withdraw(self.waiting[1]):
            self._front.abandon(self.calls[0])
            self.waiting = None
            self.transport.close()

    def check_time(self, tick: int, draining: bool) -> None:
        quiet, patience = tick - self.last_active, self._front.settings.stall_timeout
        if self._unsent is not None or self.transport.is_closing():
            # The kernel's buffers hide a slow reader's progress for a long time.
            if quiet > 4 * patience:
                self.transport.abort()
        elif self.calls:
            self.last_active, self._began = tick, None if self._began is None else tick
        elif self._began is None:
            if quiet > (1 if draining else IDLE_SECONDS):
                self.transport.close()
        elif self._deaf or not (self._received or self.arriving):
            if quiet > (1 if draining else patience) or tick - self._began > _LINGER_SECONDS:
                self.transport.close()
        elif max(quiet, tick - self._began - self._body.tell() / _LEAST_BYTES_A_SECOND) > patience:
            self.give_up(BadHttp(408, "request_timeout", "The request stopped arriving."))

    def _enqueue(self, call: Call) -> None:
        self.calls.append(call)
        if len(self.calls) == 1:
            self._front.start(self, call)
        else:
            self._set_reading(False)

    def _set_reading(self, reading: bool) -> None:
        if reading == self._reading_paused and not self.transport.is_closing():
            self._reading_paused = not reading
            (self.transport.resume_reading if reading else self.transport.pause_reading)()

    def _pump(self) -> None:
        while not (self._unsent is None or self._writing_paused or self.transport.is_closing()):
            if self._unsent:
                piece, self._unsent = self._unsent[:_PIECE], self._unsent[_PIECE:]
                self.transport.write(piece)
            else:
                self._unsent = None
                self._sent()

    def _sent(self) -> None:
        calls, self.last_active = self.calls, self._front.tick
        calls.popleft()
        if self._closing or (self.left and not calls):
            self._close()
        elif calls:
            self._front.loop.call_soon(self._front.start, self, calls[0])
        if self._reading_paused and len(calls) < 2:
            self._set_reading(True)

    def _close(self) -> None:
        """Closing on unread bytes would reset the connection, and the reply could be lost."""
        unread = self._began is not None or bool(self.calls)
        self._forget_calls(keep=0)
        self._stop_listening()
        if self.left or not unread:
            self.transport.close()
        elif self.transport.can_write_eof():
            self.transport.write_eof()

    def _stop_listening(self) -> None:
        if self.arriving:
            self._front.allowance.release(self.arriving)
        self._deaf, self.arriving, self._began = True, None, self._front.tick
        self._body = io.BytesIO()

    def _forget_calls(self, keep: int) -> None:
        while len(self.calls) > keep:
            self._front.allowance.release(self.calls.pop())

    def _decline_upgrade(self, rest: bytes) -> None:
        """Java's client offers HTTP/2 on a plain POST, and the parser then skips the body."""
        head, self._replay, self._received = self._replay, b"", 0
        self._parser = httptools.HttpRequestParser(self)
        self._set_reading(False)
        self._front.loop.call_soon(self._read_again, head + rest)

    def _read_again(self, data: bytes) -> None:
        self._set_reading(len(self.calls) < 2)
        self.data_received(data)

    def _too_large(self) -> TooLarge:
        return TooLarge(f"The body is over the limit of {self._limit:,} bytes.")


class _Answered(Exception):
    """Stops the parser: the answer is settled, and what follows is not worth reading."""


def _size_of(headers: dict[bytes, bytes]) -> int:
    return sum(len(name) + len(value) + 4 for name, value in headers.items())


def _head_too_large() -> BadHttp:
    return BadHttp(431, "too_large", f"The headers are over the limit of {MAX_HEAD_BYTES:,} bytes.")


def _not_http(problem: str) -> BadHttp:
    return BadHttp(400, "invalid_http", f"The request is not valid HTTP/1.1: {problem}.")
