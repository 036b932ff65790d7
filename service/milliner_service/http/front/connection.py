"""One HTTP/1.1 connection. llhttp parses; this buffers, keeps order and keeps time."""

import asyncio
import io
from collections import deque
from time import perf_counter
from typing import Any

import httptools

from milliner_models.errors import MillinerError, TooLarge
from milliner_service.core.memory_budget import TINY_BUFFER
from milliner_service.errors import Cancelled, Unavailable
from milliner_service.http.front import validation
from milliner_service.http.front.front import Front
from milliner_service.http.front.half_close import HalfClosed
from milliner_service.http.front.unsent import PIECE, Unsent
from milliner_service.http.messages import NO_ROUTE, BadHttp, Reply, Request, Route
from milliner_service.settings import IDLE_SECONDS, MAX_HEAD_BYTES, MAX_HEADERS, SMALL_BODY

# Slower than any working network. An upload that averages less has stalled, in effect.
_LEAST_BYTES_A_SECOND = 50
# An upload that has taken this long gives way when memory is short.
_SLOW_UPLOAD_SECONDS = 2
_LINGER_SECONDS = 120
# The parser cannot be stopped, so it gets this much at a time, or the rest of a body. Otherwise
# one read could become thousands of requests.
_PARSED_AT_ONCE, _TURN_SECONDS = 8192, 0.001
# After a read this large, the loop would go on reading the same socket for megabytes.
_FULL_READ = 250_000
# What a transport may keep of a reply before that is counted.
_UNCOUNTED_UNSENT = 16 * 1024
_REQUEST_OVERHEAD = 512
# The status under which nginx, too, logs a request whose client has left.
_CLIENT_CLOSED = 499
_CONTINUE = b"HTTP/1.1 100 Continue\r\n\r\n"


class Connection(asyncio.Protocol):
    """Times are in the pool's ticks."""

    _transport: asyncio.Transport

    def __init__(self, front: Front) -> None:
        self._front, self._parser = front, httptools.HttpRequestParser(self)
        self._pool, self._budget = front.pool, front.plane.budget
        self.last_active, self.holds_memory = front.pool.tick, False
        # What has been read and not yet parsed, and whether any more must wait its turn there.
        self._unparsed: bytes | memoryview = b""
        self._is_behind = False
        # The request that is arriving: when it began, its bytes so far, and its parts.
        self._arriving_since: int | None = front.pool.tick
        self._received = 0
        self._head_may_be_large = self._owes_continue = False
        self._url = self._replay = self._valid_host = b""
        self._headers: dict[bytes, bytes] = {}
        self._arriving: Request | None = None
        # Its body, unless that is thrown away; and the body's size so far, as stated, and at most.
        self._body: io.BytesIO | None = None
        self._body_size = self._stated_size = self._limit = 0
        # Whole requests. The first is being answered, and may be waiting on a queue.
        self._requests: deque[Request] = deque()
        # Set while a reply is being written, or waits for the client to read it.
        self._unsent: Unsent | None = None
        self._reading_paused = self._writing_paused = False
        # Whether input is thrown away, and whether the last reply has been given.
        self._ignoring_input = self._closing = False
        self._half_closed: HalfClosed | None = None

    @property
    def is_busy(self) -> bool:
        return bool(self._requests)

    def connection_made(self, transport: Any) -> None:
        self._transport = transport
        transport.set_write_buffer_limits(_UNCOUNTED_UNSENT)
        self._peer = (transport.get_extra_info("peername") or [""])[0]
        self._client = self._front.proxies.client(self._peer, b"")
        self._pool.add(self)

    def data_received(self, data: bytes) -> None:
        self.last_active = self._pool.tick
        if self._ignoring_input:
            return
        if len(data) <= _PARSED_AT_ONCE and not self._is_behind:
            self._parse(data)
            if self._received or self._headers or self._is_behind:
                self._catch_up()
            return
        self._unparsed = memoryview(bytes(self._unparsed) + data)
        self._catch_up(0 if len(data) >= _FULL_READ else _TURN_SECONDS)

    def on_url(self, part: bytes) -> None:
        self._url += part

    def on_header(self, name: bytes, value: bytes) -> None:
        name, headers = name.lower(), self._headers
        if name in headers:
            value = b"%b, %b" % (headers[name], value)
            if len(value) > MAX_HEAD_BYTES:
                raise validation.head_too_large()
        headers[name] = value

    def on_headers_complete(self) -> None:
        parser, front, headers = self._parser, self._front, self._headers
        url, self._url, self._headers = self._url, b"", {}
        if self._ignoring_input:
            raise _StopParsing
        if self._head_may_be_large or len(headers) > MAX_HEADERS:
            validation.check_size(headers)
        if b"upgrade" in headers and parser.should_upgrade():
            self._replay = self._without_upgrade(url, headers)
            return
        route, keep_alive = (
            front.dispatcher.match(parser.get_method(), url),
            parser.should_keep_alive(),
        )
        request = self._new_request(route, headers, keep_alive)
        self._arriving, self._arriving_since = request, self.last_active
        # Nearly every request has the host of the one before it, and a URL that is only a path.
        host, framing = headers.get(b"host"), headers.get(b"transfer-encoding")
        if not (host and host == self._valid_host and keep_alive and url[0] == 47) or framing:
            self._validate(url, headers)
        self._limit = front.settings.max_body_bytes if route.takes_body else SMALL_BODY
        try:
            request.early_reply = front.access.admit(request)
        except MillinerError as error:
            request.early_reply = front.responder.refusal(request, error)
        self._stated_size = size = int(headers.get(b"content-length", 0))
        if request.early_reply:
            if framing or size > SMALL_BODY or b"expect" in headers:
                raise _StopParsing
        elif route.takes_body:
            self._body = io.BytesIO()
        if size > self._limit:
            raise self._too_large()
        if b"expect" in headers and parser.get_http_version() == "1.1":
            self._owes_continue = True
            self._invite_body()

    def on_body(self, part: bytes) -> None:
        self._body_size += len(part)
        if self._body_size > self._limit:
            raise self._too_large()
        if self._body is not None:
            self._body.write(part)

    def on_message_complete(self) -> None:
        if (request := self._arriving) is not None:
            if self._body is not None:
                request.body, self._body = self._body.getvalue(), None
            self._arriving = self._arriving_since = None
            self._received = self._body_size = self._stated_size = 0
            self._headers.clear()  # Any that came after the body are trailers, which are ignored.
            if self.holds_memory:
                self._budget.release(self)
                self._is_behind = True
            self._enqueue(request)

    def pause_writing(self) -> None:
        self._writing_paused, self.last_active = True, self._pool.tick

    def resume_writing(self) -> None:
        self._writing_paused = False
        self._front.loop.call_soon(self._pump)

    def eof_received(self) -> bool:
        """A client that only shuts its own side still gets its replies, except over TLS."""
        self._stop_listening()
        if not self._requests or self._front.settings.certificate:
            return False
        self._half_closed = HalfClosed(self._transport, lambda: self._unsent is None)
        return True

    def connection_lost(self, _: Exception | None) -> None:
        self._stop_listening()
        if self._half_closed:
            self._half_closed.stop()
        self._half_closed = None
        self._forget_requests(keep=1 if self._unsent is None else 0)
        self._unsent = None
        if self._requests:
            self._front.plane.cancel(self._requests[0])
        self._pool.remove(self)
        # The parser refers back to this object, which would leave both to the collector.
        del self._parser

    def abort(self, _: Exception | None = None) -> None:
        self._transport.abort()

    def check_time(self, tick: int, draining: bool) -> None:
        """Close the connection, or refuse its request, if it has made no progress for too long."""
        quiet, timeout = tick - self.last_active, self._front.settings.stall_timeout
        since = self._arriving_since
        if self._half_closed:
            self._half_closed.check()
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
        elif self._ignoring_input or not (self._received or self._arriving or self._url):
            if quiet > (1 if draining else timeout) or tick - since > _LINGER_SECONDS:
                self._transport.close()
        elif max(quiet, tick - since - self._body_size / _LEAST_BYTES_A_SECOND) > timeout:
            self._refuse_arriving(BadHttp(408, "request_timeout", "The request stopped arriving."))

    def _parse(self, data: bytes | memoryview) -> None:
        if self._arriving_since is None:
            self._arriving_since = self._pool.tick
        self._received += len(data)
        self._head_may_be_large = self._received > MAX_HEAD_BYTES - _PARSED_AT_ONCE
        try:
            self._parser.feed_data(data)
        except httptools.HttpParserUpgrade as upgrade:
            self._decline_upgrade(data[upgrade.args[0] :])
        except httptools.HttpParserCallbackError as error:
            self._refuse_arriving(error.__context__ or error)
        except httptools.HttpParserError as error:
            self._refuse_arriving(validation.not_http(str(error)))
        # The parser keeps an unfinished header or chunk line to itself, however long it grows.
        if self._received > MAX_HEAD_BYTES:
            if self._arriving is None:
                self._refuse_arriving(validation.head_too_large())
            elif self._received > 8 * self._body_size + PIECE:
                self._refuse_arriving(validation.not_http("the body is nearly all framing"))

    def _catch_up(self, seconds: float = _TURN_SECONDS) -> None:
        """Parse what has been read, for one turn, and no further ahead than the next request."""
        requests, turn_ends, is_over = self._requests, perf_counter() + seconds, False
        while self._unparsed and len(requests) < 2 and not is_over:
            size = max(_PARSED_AT_ONCE, self._stated_size - self._body_size)
            data, self._unparsed = self._unparsed[:size], self._unparsed[size:] or b""
            self._parse(data)
            is_over = perf_counter() > turn_ends
        if is_over:
            self._front.loop.call_soon(self._catch_up)
        self._is_behind = bool(self._unparsed) or len(requests) > 1
        self._set_reading(not (self._unparsed or is_over))
        if len(self._headers) > MAX_HEADERS:
            self._refuse_arriving(validation.head_too_large())
        elif self._headers and self._arriving_since is None:
            self._arriving_since = self._pool.tick
        self._count_buffers()

    def _count_buffers(self) -> None:
        """All that has been read, but for the request that is being answered."""
        unparsed, arriving = self._unparsed, self._arriving
        size = self._received + len(self._headers) * validation.HEADER_OVERHEAD
        size += len(unparsed.obj) if isinstance(unparsed, memoryview) else 0  # type: ignore[arg-type]
        if arriving:
            # Framing is not kept, and neither is the body of a request that takes none.
            size += _size_of(arriving) + (self._body_size if self._body else 0) - self._received
        if len(self._requests) > 1:
            size += sum(map(_size_of, self._requests)) - _size_of(self._requests[0])
        if size <= TINY_BUFFER or self._transport.is_closing():
            if self.holds_memory:
                self._budget.release(self)
            return
        is_new = not self.holds_memory
        try:
            self._budget.hold(self, size)
        except Unavailable as error:
            self._give_way(error)
            return
        if is_new:
            self._budget.may_give_way(self, perf_counter() + _SLOW_UPLOAD_SECONDS, self._give_way)

    def _give_way(self, error: Unavailable) -> None:
        if len(self._requests) > 1:
            self.abort()
        else:
            self._refuse_arriving(error)

    def _validate(self, url: bytes, headers: dict[bytes, bytes]) -> None:
        version = self._parser.get_http_version()
        validation.check_version(version)
        host = validation.checked_host(headers.get(b"host"), url, version)
        self._valid_host = headers[b"host"] = host
        if (framing := headers.get(b"transfer-encoding")) is not None:
            validation.check_framing(framing, version)

    def _invite_body(self) -> None:
        """An interim reply, too, must follow the replies to earlier requests."""
        if self._arriving and not self._requests:
            self._owes_continue = False
            if b"expect" in self._arriving.headers:
                self._transport.write(_CONTINUE)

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
            self._is_behind = True

    def _dispatch_next(self) -> None:
        if self._requests and not self._transport.is_closing():
            request = self._requests[0]
            if self._is_behind:
                # The connection stops counting the request before the data plane begins to.
                self._catch_up()
            self._front.dispatcher.dispatch(request, self._respond)

    def _respond(self, outcome: Reply | BaseException) -> None:
        """Answer the first of the requests."""
        request, responder = self._requests[0], self._front.responder
        if isinstance(outcome, Reply):
            reply = outcome
        elif isinstance(outcome, Cancelled):
            self._budget.release(request)
            responder.record(request, Reply(b"", _CLIENT_CLOSED, code=outcome.code))
            self._transport.close()
            return
        else:
            reply = responder.refusal(request, outcome)
            # Its frames hold the request's data, and it is in a cycle with them.
            outcome.__traceback__ = outcome.__context__ = outcome.__cause__ = None
        if is_large := len(reply.body) > PIECE and request.route.method != "HEAD":
            try:
                self._budget.hold_reply(request, len(reply.body))
            except Unavailable as error:
                reply, is_large = responder.refusal(request, error), False
        if request.holds_memory and (not is_large or self._transport.is_closing()):
            self._budget.release(request)
        self._closing, request.body = self._pool.draining or not request.keep_alive, b""
        head = responder.head(request, reply, self._closing)
        if self._transport.is_closing():
            return
        if self._half_closed:
            head = self._half_closed.rest_of(head)
        if is_large:
            self._transport.write(head)
            self._unsent = Unsent(reply.body)
            self._pump()
            return
        # A body is in pieces only if it is large.
        whole = head if request.route.method == "HEAD" else head + reply.body  # type: ignore[operator]
        self._transport.write(whole)
        if self._writing_paused:
            self._await_reader(request, len(whole))
        else:
            self._sent()

    def _await_reader(self, request: Request, size: int) -> None:
        """The transport has all of a small reply, and cannot send it yet."""
        self._unsent = Unsent(b"")
        try:
            self._budget.hold(request, size)
        except Unavailable:
            self.abort()
        else:
            self._budget.may_give_way(request, self._unsent.due, self.abort)

    def _set_reading(self, reading: bool) -> None:
        if reading == self._reading_paused and not self._transport.is_closing():
            self._reading_paused = not reading
            (self._transport.resume_reading if reading else self._transport.pause_reading)()

    def _pump(self) -> None:
        """Write one piece. However quickly the client reads, others get their turn between."""
        unsent = self._unsent
        if unsent is None or self._transport.is_closing():
            return
        if not self._writing_paused:
            if not (piece := unsent.next_piece()):
                self._unsent = None
                self._budget.release(self._requests[0])
                self._sent()
                return
            self._transport.write(piece)
            if not self._writing_paused:
                self._front.loop.call_soon(self._pump)
        self._budget.may_give_way(self._requests[0], unsent.due, self.abort)

    def _sent(self) -> None:
        requests, self.last_active = self._requests, self._pool.tick
        requests.popleft()
        if self._closing or (self._half_closed and not requests):
            self._close()
        elif requests:
            self._front.loop.call_soon(self._dispatch_next)
        elif self._owes_continue:
            self._invite_body()

    def _close(self) -> None:
        """Closing on unread bytes would reset the connection, and the reply could be lost."""
        unread = self._arriving_since is not None or bool(self._requests or self._unparsed)
        self._forget_requests(keep=0)
        self._stop_listening()
        if self._half_closed or not unread:
            self._transport.close()
        elif self._transport.can_write_eof():
            self._transport.write_eof()

    def _stop_listening(self) -> None:
        self._ignoring_input, self._arriving, self._arriving_since = True, None, self._pool.tick
        self._body, self._unparsed, self._received, self._headers = None, b"", 0, {}
        self._set_reading(True)
        if len(self._requests) < 2:
            self._budget.release(self)

    def _forget_requests(self, keep: int) -> None:
        self._budget.release(self)
        while len(self._requests) > keep:
            self._budget.release(self._requests.pop())

    def _without_upgrade(self, url: bytes, headers: dict[bytes, bytes]) -> bytes:
        method, version = self._parser.get_method(), self._parser.get_http_version().encode()
        lines = (b"%b: %b\r\n" % pair for pair in headers.items() if pair[0] != b"upgrade")
        return b"%b %b HTTP/%b\r\n%b\r\n" % (method, url, version, b"".join(lines))

    def _decline_upgrade(self, rest: bytes | memoryview) -> None:
        """Java's client offers HTTP/2 on a plain POST, and the parser then skips the body.

        So a new parser gets the same head without the offer, ahead of all that followed it.
        """
        if not self._ignoring_input:
            self._unparsed = memoryview(b"".join([self._replay, rest, self._unparsed]))
            self._replay, self._received, self._is_behind = b"", 0, True
            self._parser = httptools.HttpRequestParser(self)

    def _too_large(self) -> TooLarge:
        return TooLarge(f"The body is over the limit of {self._limit:,} bytes.")


class _StopParsing(Exception):
    """Stops the parser: the answer is settled, and what follows is not worth reading."""


def _size_of(request: Request) -> int:
    head = validation.size_of(request.headers) + len(request.headers) * validation.HEADER_OVERHEAD
    return _REQUEST_OVERHEAD + head + len(request.body)
