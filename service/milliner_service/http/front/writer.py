"""Sends a connection's replies, one at a time, and counts what its client has yet to read."""

import asyncio
from collections import deque
from collections.abc import Callable
from time import perf_counter

from milliner_service.codecs.json_writing import Pieces
from milliner_service.errors import Unavailable
from milliner_service.http.front.front import Front
from milliner_service.http.front.half_close import HalfClosed
from milliner_service.http.messages import Reply, Request

_PIECE = 256 * 1024
# What a transport may keep of a reply before that is counted.
_UNCOUNTED = 16 * 1024
# A reader that falls this far behind this pace gives way when memory is short.
_MOST_SECONDS_BEHIND, _BYTES_A_SECOND = 10, 256 * 1024


class ResponseWriter:
    def __init__(
        self, front: Front, transport: asyncio.Transport, sent: Callable[[], None]
    ) -> None:
        """`sent` is called when the transport can take the next reply."""
        self._front, self._budget, self._transport = front, front.plane.budget, transport
        self._sent, self.is_paused = sent, False
        transport.set_write_buffer_limits(_UNCOUNTED)
        # The request whose reply is on its way, what is left of that, and when it will be slow.
        self.sending: Request | None = None
        self._unsent: deque[memoryview] = deque()
        self._due = 0.0
        # A small reply that is in the outbox, and its request.
        self._whole = b""
        self._answered: Request | None = None
        self.half_closed: HalfClosed | None = None

    def send(self, request: Request, reply: Reply, is_last: bool) -> None:
        """Records the request, and releases its memory, even if the connection has gone."""
        responder, has_body = self._front.responder, request.route.method != "HEAD"
        if is_large := has_body and len(reply.body) > _PIECE:
            try:
                self._budget.hold_reply(request, len(reply.body))
            except Unavailable as error:
                reply, is_large = responder.refusal(request, error), False
        head, body = responder.head(request, reply, is_last), reply.body
        if self._transport.is_closing():
            self._budget.release(request)
            return
        if is_large:
            self._transport.write(self._without_bytes_sent_early(head))
            self._begin(request, body.take() if isinstance(body, Pieces) else [body])
            return
        if request.holds_memory:
            self._budget.release(request)
        # Only a large body is in pieces.
        self._whole = head + body if has_body else head  # type: ignore[operator]
        self._answered = request
        self._front.outbox.add(self)

    def send_head(self, request: Request, reply: Reply) -> None:
        """Of a stream, which then writes by itself."""
        head = self._front.responder.head(request, reply, last=True)
        if not self._transport.is_closing():
            self._transport.write(self._without_bytes_sent_early(head))
        if self.half_closed:
            self.half_closed.stop()

    def invite_body(self) -> None:
        self._transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")

    def resume(self) -> None:
        self.is_paused = False
        self._front.loop.call_soon(self._pump)

    def watch_for_leaving(self) -> None:
        """For a client that has shut its side."""
        self.half_closed = HalfClosed(self._transport, lambda: self.sending is None)

    def close(self) -> None:
        if self.half_closed:
            self.half_closed.stop()
        self.sending = self.half_closed = None
        self._unsent.clear()
        # It refers back to this object, which would leave both to the collector.
        del self._sent

    def write_whole(self) -> None:
        transport, whole = self._transport, self._whole
        if not transport.is_closing():
            transport.write(self._without_bytes_sent_early(whole) if self.half_closed else whole)

    def _without_bytes_sent_early(self, reply: bytes) -> bytes:
        return self.half_closed.rest_of(reply) if self.half_closed else reply

    def finish_whole(self) -> None:
        request, whole = self._answered, self._whole
        self._answered, self._whole = None, b""
        if request is None or self._transport.is_closing():
            return
        if not self.is_paused:
            self._sent()
            return
        try:
            self._budget.hold(request, len(whole))
        except Unavailable:
            self._transport.abort()
        else:
            self._begin(request, [])

    def _begin(self, request: Request, parts: list[bytes | memoryview]) -> None:
        self.sending, self._due = request, perf_counter() + _MOST_SECONDS_BEHIND
        self._unsent.extend(memoryview(part) for part in parts if part)
        self._pump()

    def _pump(self) -> None:
        """Write one piece. However quickly the client reads, others get their turn between."""
        if (request := self.sending) is None or self._transport.is_closing():
            return
        if not (self._unsent or self.is_paused):
            self.sending = None
            self._budget.release(request)
            self._sent()
            return
        if not self.is_paused:
            self._transport.write(self._next_piece())
        if not self.is_paused:
            self._front.loop.call_soon(self._pump)
        self._budget.may_give_way(request, self._due, lambda _: self._transport.abort())

    def _next_piece(self) -> memoryview:
        """Each part is freed once it has been sent, so that no one moment frees them all."""
        part = self._unsent.popleft()
        if len(part) > _PIECE:
            self._unsent.appendleft(part[_PIECE:])
        earned = min(len(part), _PIECE) / _BYTES_A_SECOND
        self._due = min(self._due + earned, perf_counter() + _MOST_SECONDS_BEHIND)
        return part[:_PIECE]
