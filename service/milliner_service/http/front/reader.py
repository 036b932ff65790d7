"""A connection's bytes -> whole requests. llhttp parses, and calls the `on_` methods."""

import io
from collections.abc import Callable
from time import perf_counter

import httptools

from milliner_models.errors import MillinerError, TooLarge
from milliner_service.http.front import validation
from milliner_service.http.front.front import Front
from milliner_service.http.messages import NO_ROUTE, Request, Route
from milliner_service.settings import MAX_HEAD_BYTES, MAX_HEADERS, SMALL_BODY

# The parser cannot be stopped, so it gets this much at a time, or the rest of a body. Otherwise
# one read could become thousands of requests.
PARSED_AT_ONCE = 8192
# A chunked body may have this much framing, beyond seven bytes for each of its own.
_SPARE_FRAMING = 256 * 1024
# What Python spends on a request and on a header, beyond their bytes.
_REQUEST_OVERHEAD, _HEADER_OVERHEAD = 512, 128
_SLASH = ord("/")


class RequestReader:
    """A request that is refused is delivered too, with its `early_reply`."""

    def __init__(
        self,
        front: Front,
        peer: str,
        deliver: Callable[[Request], None],
        invite: Callable[[], None],
    ) -> None:
        """`invite` is called for a request that expects to be asked for its body."""
        self._front, self._peer, self._deliver, self._invite = front, peer, deliver, invite
        self._client, self._parser = (
            front.proxies.client(peer, b""),
            httptools.HttpRequestParser(self),
        )
        # What has been read and not yet parsed, and whether all further input is thrown away.
        self.unparsed: bytes | memoryview = b""
        self.is_stopped = False
        # The tick at which the arriving request began, or None between requests.
        self.since: int | None = front.pool.tick
        # Its bytes so far, and the parts of its head; and the request itself, once that is whole.
        self._received, self._url = 0, b""
        self._headers: dict[bytes, bytes] = {}
        self.arriving: Request | None = None
        # Its body, unless that is thrown away; and the body's size so far, as stated, and at most.
        self._body: io.BytesIO | None = None
        self.body_size = self._stated_size = self._limit = 0
        self._replay = self._valid_host = b""

    @property
    def has_begun(self) -> bool:
        """An empty line, which some clients send after a body, is not a request."""
        return bool(self._received > len(b"\r\n") or self._url or self.arriving)

    def parse(self, data: bytes | memoryview) -> bool:
        """Takes `PARSED_AT_ONCE` at most. Says whether any of it is still held."""
        if self.since is None:
            self.since = self._front.pool.tick
        self._received += len(data)
        try:
            self._parser.feed_data(data)
        except httptools.HttpParserUpgrade as upgrade:
            self._decline_upgrade(data[upgrade.args[0] :])
            return True
        except httptools.HttpParserCallbackError as error:
            self.refuse(error.__context__ or error)
        except httptools.HttpParserError as error:
            self.refuse(validation.not_http(str(error)))
        if not (self._received or self._url):
            return False
        self._check_unfinished()
        return True

    def add_unparsed(self, data: bytes) -> None:
        self.unparsed = memoryview(bytes(self.unparsed) + data)

    def parse_more(self) -> None:
        size = max(PARSED_AT_ONCE, self._stated_size - self.body_size)
        data, self.unparsed = self.unparsed[:size], self.unparsed[size:] or b""
        self.parse(data)

    def held_bytes(self) -> int:
        size = len(self._headers) * _HEADER_OVERHEAD
        if isinstance(self.unparsed, memoryview):
            size += memoryview(self.unparsed.obj).nbytes
        if self.arriving is None:
            return size + self._received
        return size + size_of(self.arriving) + (self.body_size if self._body else 0)

    def refuse(self, reason: BaseException) -> None:
        """Refuse the request that is arriving, and read no other."""
        if not self.is_stopped:
            request = self.arriving or self._new_request(NO_ROUTE, {}, False)
            request.keep_alive = False
            if request.early_reply is None:
                request.early_reply = self._front.responder.refusal(request, reason)
            self.stop()
            self._deliver(request)

    def stop(self) -> None:
        self.is_stopped, self.arriving, self.since = True, None, self._front.pool.tick
        self.unparsed, self._received, self._url, self._headers, self._body = b"", 0, b"", {}, None

    def close(self) -> None:
        """These refer back to this object, which would leave them all to the collector."""
        self.stop()
        del self._parser, self._deliver, self._invite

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
        if self.is_stopped:
            raise _StopParsing
        if self._received > MAX_HEAD_BYTES - PARSED_AT_ONCE or len(headers) > MAX_HEADERS:
            validation.check_size(headers)
        if b"upgrade" in headers and parser.should_upgrade():
            self._replay = self._without_upgrade(url, headers)
            return
        route = front.dispatcher.match(parser.get_method(), url)
        request = self._new_request(route, headers, parser.should_keep_alive())
        self.arriving, self.since = request, front.pool.tick
        # Nearly every request has the host of the one before it, and a URL that is only a path.
        host, framing = headers.get(b"host"), headers.get(b"transfer-encoding")
        is_usual = host and host == self._valid_host and url[0] == _SLASH and request.keep_alive
        if not is_usual or framing is not None:
            version = parser.get_http_version()
            self._valid_host = validation.check_head(url, version, headers)
            request.takes_chunks = version != "1.0"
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
            self._invite()

    def on_body(self, part: bytes) -> None:
        self.body_size += len(part)
        if self.body_size > self._limit:
            raise self._too_large()
        if self._body is not None:
            self._body.write(part)

    def on_message_complete(self) -> None:
        if (request := self.arriving) is not None:
            if self._body is not None:
                request.body, self._body = self._body.getvalue(), None
            self.arriving = self.since = None
            self._received = self.body_size = self._stated_size = 0
            self._headers.clear()  # Any that came after the body are trailers, which are ignored.
            self._deliver(request)

    def _check_unfinished(self) -> None:
        """The parser keeps an unfinished header or chunk line to itself, however long it grows."""
        if self.since is None:
            self.since = self._front.pool.tick
        if len(self._headers) > MAX_HEADERS or (
            self.arriving is None and self._received > MAX_HEAD_BYTES
        ):
            self.refuse(validation.head_too_large())
        elif self._received > 8 * self.body_size + _SPARE_FRAMING:
            self.refuse(validation.not_http("the body is nearly all framing"))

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

    def _without_upgrade(self, url: bytes, headers: dict[bytes, bytes]) -> bytes:
        method, version = self._parser.get_method(), self._parser.get_http_version().encode()
        lines = (b"%b: %b\r\n" % pair for pair in headers.items() if pair[0] != b"upgrade")
        return b"%b %b HTTP/%b\r\n%b\r\n" % (method, url, version, b"".join(lines))

    def _decline_upgrade(self, rest: bytes | memoryview) -> None:
        """Java's client offers HTTP/2 on a plain POST, and the parser then skips the body.

        So a new parser gets the same head without the offer, ahead of all that followed it.
        A WebSocket's route knows its handshake by the other headers.
        """
        if not self.is_stopped:
            self.unparsed = memoryview(b"".join([self._replay, rest, self.unparsed]))
            self._replay, self._received = b"", 0
            self._parser = httptools.HttpRequestParser(self)

    def _too_large(self) -> TooLarge:
        return TooLarge(f"The body is over the limit of {self._limit:,} bytes.")


class _StopParsing(Exception):
    """Stops the parser: the answer is settled, and what follows is not worth reading."""


def size_of(request: Request) -> int:
    head = validation.size_of(request.headers) + len(request.headers) * _HEADER_OVERHEAD
    return _REQUEST_OVERHEAD + head + len(request.body)
