"""One HTTP/1.1 connection. llhttp parses; this buffers, keeps order and keeps time."""

import asyncio
import io
from collections import deque
from time import perf_counter
from typing import Any

import httptools

from milliner_models.errors import MillinerError, TooLarge
from milliner_service.core.memory_budget import SMALL_BODY
from milliner_service.errors import Cancelled
from milliner_service.http.front.front import Front
from milliner_service.http.messages import NO_ROUTE, BadHttp, Reply, Request, Route
from milliner_service.settings import IDLE_SECONDS, MAX_HEAD_BYTES

# Slower than any working network. An upload that averages less has stalled, in effect.
_LEAST_BYTES_A_SECOND = 50
_LINGER_SECONDS = 120
_PIECE = 256 * 1024
# The status under which nginx, too, logs a request whose client has left.
_CLIENT_CLOSED = 499


class Connection(asyncio.Protocol):
    """Times are in the pool's ticks."""

    _transport: asyncio.Transport

    def __init__(self, front: Front) -> None:
        self._front, self._parser = front, httptools.HttpRequestParser(self)
        self._pool, self._budget = front.pool, front.plane.budget
        self.last_active = front.pool.tick
        # The request that is arriving: when it began, its bytes so far, and its parts.
        self._arriving_since: int | None = front.pool.tick
        self._received = self._limit = 0
        self._head_may_be_large = False
        self._url = self._replay = b""
        self._headers: dict[bytes, bytes] = {}
        self._arriving: Request | None = None
        self._body = io.BytesIO()
        # Whole requests. The first is being answered, and may be waiting on a queue.
        self._requests: deque[Request] = deque()
        # Set while a reply is being written, or waits for the client to read it.
        self._unsent: memoryview | None = None
        self._reading_paused = self._writing_paused = False
        # Whether input is thrown away, whether the last reply has been given, and whether the
        # client has shut its side.
        self._ignoring_input = self._closing = self._client_left = False

    @property
    def is_busy(self) -> bool:
        return bool(self._requests)

    def connection_made(self, transport: Any) -> None:
        self._transport = transport
        self._peer = (transport.get_extra_info("peername") or [""])[0]
        self._client = self._front.proxies.client(self._peer, b"")
        self._pool.add(self)

    def data_received(self, data: bytes) -> None:
        self.last_active = self._pool.tick
        if self._ignoring_input:
            return
        if self._arriving_since is None:
            self._arriving_since = self.last_active
        self._received += len(data)
        self._head_may_be_large = self._received > MAX_HEAD_BYTES
        try:
            self._parser.feed_data(data)
        except httptools.HttpParserUpgrade as upgrade:
            self._decline_upgrade(data[upgrade.args[0] :])
        except httptools.HttpParserCallbackError as error:
            self._refuse_arriving(error.__context__ or error)
        except httptools.HttpParserError as error:
            self._refuse_arriving(_not_http(str(error)))
        # The parser keeps an unfinished header or chunk line to itself, however long it grows.
        if self._received > MAX_HEAD_BYTES:
            if self._arriving is None:
                self._refuse_arriving(_head_too_large())
            elif self._received > 8 * self._body.tell() + _PIECE:
                self._refuse_arriving(_not_http("the body is nearly all framing"))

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
        if self._ignoring_input:
            raise _StopParsing
        if self._head_may_be_large and _size_of(headers) > MAX_HEAD_BYTES:
            raise _head_too_large()
        if b"upgrade" in headers and parser.should_upgrade():
            lines = (b"%b: %b\r\n" % pair for pair in headers.items() if pair[0] != b"upgrade")
            self._replay = b"%b %b HTTP/1.1\r\n%b\r\n" % (parser.get_method(), url, b"".join(lines))
            return
        route = front.dispatcher.match(parser.get_method(), url)
        request = self._new_request(route, headers, parser.should_keep_alive())
        self._arriving, self._arriving_since = request, self.last_active
        # A route that needs no key takes no upload.
        self._limit = front.settings.max_body_bytes if route.options.scopes else SMALL_BODY
        try:
            request.early_reply = front.access.admit(request)
        except MillinerError as error:
            request.early_reply = front.responder.refusal(request, error)
        size, framing = int(headers.get(b"content-length", 0)), headers.get(b"transfer-encoding")
        if request.early_reply and (framing or size > SMALL_BODY or b"expect" in headers):
            raise _StopParsing
        if size > self._limit:
            raise self._too_large()
        if framing and framing.strip().lower() != b"chunked":
            raise _not_http("the only transfer encoding that is taken is chunked")
        if b"expect" in headers and not self._requests and parser.get_http_version() == "1.1":
            self._transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")

    def on_body(self, part: bytes) -> None:
        size = self._body.tell() + len(part)
        if size > self._limit:
            raise self._too_large()
        if size > SMALL_BODY and self._arriving:
            self._budget.hold_upload(self._arriving, size, self._refuse_arriving)
        self._body.write(part)

    def on_message_complete(self) -> None:
        if (request := self._arriving) is not None:
            request.body, self._body = self._body.getvalue(), io.BytesIO()
            self._arriving, self._arriving_since, self._received = None, None, 0
            self._headers.clear()  # Any that came after the body are trailers, which are ignored.
            if request.held:
                self._budget.end_upload(request)
            self._enqueue(request)

    def pause_writing(self) -> None:
        self._writing_paused, self.last_active = True, self._pool.tick

    def resume_writing(self) -> None:
        self._writing_paused = False
        self._front.loop.call_soon(self._pump)

    def eof_received(self) -> bool:
        """A client that only shuts its own side still gets any answer that needs no waiting."""
        self._client_left = True
        self._stop_listening()
        self._cancel_requests()
        return bool(self._requests) and not self._front.settings.certificate

    def connection_lost(self, _: Exception | None) -> None:
        self._client_left, self._unsent = True, None
        self._stop_listening()
        self._cancel_requests()
        self._forget_requests(keep=1)
        self._pool.remove(self)
        # The parser refers back to this object, which would leave both to the collector.
        del self._parser

    def abort(self) -> None:
        self._transport.abort()

    def check_time(self, tick: int, draining: bool) -> None:
        """Close the connection, or refuse its request, if it has made no progress for too long."""
        quiet, timeout = tick - self.last_active, self._front.settings.stall_timeout
        since = self._arriving_since
        if self._unsent is not None or self._transport.is_closing():
            # The kernel's buffers hide a slow reader's progress for a long time.
            if quiet > 4 * timeout:
                self._transport.abort()
        elif self._requests:
            # The client is waiting for the server, which does not count against it.
            self.last_active, self._arriving_since = tick, None if since is None else tick
        elif since is None:
            if quiet > (1 if draining else IDLE_SECONDS):
                self._transport.close()
        elif self._ignoring_input or not (self._received or self._arriving):
            if quiet > (1 if draining else timeout) or tick - since > _LINGER_SECONDS:
                self._transport.close()
        elif max(quiet, tick - since - self._body.tell() / _LEAST_BYTES_A_SECOND) > timeout:
            self._refuse_arriving(BadHttp(408, "request_timeout", "The request stopped arriving."))

    def _new_request(self, route: Route, headers: dict[bytes, bytes], keep_alive: bool) -> Request:
        front, forwarded = self._front, headers.get(b"x-forwarded-for")
        return Request(
            front.responder.request_id(headers.get(b"x-request-id")),
            front.proxies.client(self._peer, forwarded[-512:]) if forwarded else self._client,
            perf_counter(),
            headers.get(b"x-device-id"),
            b"",
            route=route,
            headers=headers,
            keep_alive=keep_alive,
        )

    def _refuse_arriving(self, reason: BaseException) -> None:
        """Refuse the request that is arriving, and read no other."""
        if not self._ignoring_input:
            request = self._arriving or self._new_request(NO_ROUTE, {}, False)
            request.keep_alive = False
            if request.early_reply is None:
                request.early_reply = self._front.responder.refusal(request, reason)
            self._stop_listening()
            self._enqueue(request)

    def _enqueue(self, request: Request) -> None:
        self._requests.append(request)
        if len(self._requests) == 1:
            self._front.dispatcher.dispatch(request, self._respond)
        else:
            self._set_reading(False)

    def _respond(self, outcome: Reply | BaseException) -> None:
        """Answer the first of the requests."""
        request, responder = self._requests[0], self._front.responder
        if request.held:
            self._budget.release(request)
        if isinstance(outcome, Reply):
            reply = outcome
        elif isinstance(outcome, Cancelled):
            responder.record(request, Reply(b"", _CLIENT_CLOSED, code=outcome.code))
            self._transport.close()
            return
        else:
            reply = responder.refusal(request, outcome)
            # Its frames hold the request's data, and it is in a cycle with them.
            outcome.__traceback__ = outcome.__context__ = outcome.__cause__ = None
        self._closing, request.body = self._pool.draining or not request.keep_alive, b""
        head = responder.head(request, reply, self._closing)
        if not self._transport.is_closing():
            self._send(head, b"" if request.route.method == "HEAD" else reply.body)

    def _send(self, head: bytes, body: bytes | memoryview) -> None:
        whole = len(body) <= _PIECE
        self._transport.write(head + body if whole else head)
        if whole and not self._writing_paused:
            self._sent()
        else:
            self._unsent = memoryview(b"" if whole else body)
            self._pump()

    def _cancel_requests(self) -> None:
        for request in list(self._requests):
            self._front.plane.cancel(request)

    def _set_reading(self, reading: bool) -> None:
        if reading == self._reading_paused and not self._transport.is_closing():
            self._reading_paused = not reading
            (self._transport.resume_reading if reading else self._transport.pause_reading)()

    def _pump(self) -> None:
        while not (self._unsent is None or self._writing_paused or self._transport.is_closing()):
            if self._unsent:
                piece, self._unsent = self._unsent[:_PIECE], self._unsent[_PIECE:]
                self._transport.write(piece)
            else:
                self._unsent = None
                self._sent()

    def _sent(self) -> None:
        requests, self.last_active = self._requests, self._pool.tick
        requests.popleft()
        if self._closing or (self._client_left and not requests):
            self._close()
        elif requests:
            self._front.loop.call_soon(self._front.dispatcher.dispatch, requests[0], self._respond)
        if self._reading_paused and len(requests) < 2:
            self._set_reading(True)

    def _close(self) -> None:
        """Closing on unread bytes would reset the connection, and the reply could be lost."""
        unread = self._arriving_since is not None or bool(self._requests)
        self._forget_requests(keep=0)
        self._stop_listening()
        if self._client_left or not unread:
            self._transport.close()
        elif self._transport.can_write_eof():
            self._transport.write_eof()

    def _stop_listening(self) -> None:
        if self._arriving:
            self._budget.release(self._arriving)
        self._ignoring_input, self._arriving, self._arriving_since = True, None, self._pool.tick
        self._body = io.BytesIO()

    def _forget_requests(self, keep: int) -> None:
        while len(self._requests) > keep:
            self._budget.release(self._requests.pop())

    def _decline_upgrade(self, rest: bytes) -> None:
        """Java's client offers HTTP/2 on a plain POST, and the parser then skips the body."""
        head, self._replay, self._received = self._replay, b"", 0
        self._parser = httptools.HttpRequestParser(self)
        self._set_reading(False)
        self._front.loop.call_soon(self._read_again, head + rest)

    def _read_again(self, data: bytes) -> None:
        self._set_reading(len(self._requests) < 2)
        self.data_received(data)

    def _too_large(self) -> TooLarge:
        return TooLarge(f"The body is over the limit of {self._limit:,} bytes.")


class _StopParsing(Exception):
    """Stops the parser: the answer is settled, and what follows is not worth reading."""


def _size_of(headers: dict[bytes, bytes]) -> int:
    return sum(len(name) + len(value) + 4 for name, value in headers.items())


def _head_too_large() -> BadHttp:
    return BadHttp(431, "too_large", f"The headers are over the limit of {MAX_HEAD_BYTES:,} bytes.")


def _not_http(problem: str) -> BadHttp:
    return BadHttp(400, "invalid_http", f"The request is not valid HTTP/1.1: {problem}.")
