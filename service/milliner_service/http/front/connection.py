"""One HTTP/1.1 connection. It has a reader and a writer, and itself keeps order and time."""

import asyncio
from collections import deque
from time import perf_counter
from typing import Any

from milliner_service.core.memory_budget import TINY_BUFFER
from milliner_service.errors import Cancelled, Unavailable
from milliner_service.http.error_replies import BadHttp
from milliner_service.http.front.front import Front
from milliner_service.http.front.reader import PARSED_AT_ONCE, RequestReader, size_of
from milliner_service.http.front.writer import ResponseWriter
from milliner_service.http.messages import Reply, Request, Stream, StreamReply
from milliner_service.settings import IDLE_SECONDS

# Slower than any working network. An upload that averages less has stalled, in effect.
_LEAST_BYTES_A_SECOND = 50
# An upload that has taken this long gives way when memory is short.
_SLOW_UPLOAD_SECONDS = 2
_LINGER_SECONDS = 120
# How long one connection's bytes are parsed before the others get a turn.
_TURN_SECONDS = 0.001
# After a read this large, the loop would go on reading the same socket for megabytes.
_FULL_READ = 250_000
# The status under which nginx, too, logs a request whose client has left.
_CLIENT_CLOSED = 499


class Connection(asyncio.Protocol):
    """Times are in the pool's ticks."""

    _transport: asyncio.Transport
    _reader: RequestReader
    _writer: ResponseWriter

    def __init__(self, front: Front) -> None:
        self._front, self._pool, self._budget = front, front.pool, front.plane.budget
        self.last_active, self.holds_memory = front.pool.tick, False
        # Whole requests. The first is being answered, and may be waiting on a queue.
        self._requests: deque[Request] = deque()
        # Whether new input must go through `_catch_up`, and whether the socket is being left alone.
        self._is_behind = self._reading_paused = False
        # A request that has yet to be asked for its body.
        self._uninvited: Request | None = None
        self._is_last_reply = False
        self._stream: Stream | None = None

    @property
    def is_busy(self) -> bool:
        return bool(self._requests or self._stream)

    def connection_made(self, transport: Any) -> None:
        self._transport, peer = transport, (transport.get_extra_info("peername") or [""])[0]
        self._reader = RequestReader(self._front, peer, self._enqueue, self._invite)
        self._writer = ResponseWriter(self._front, transport, self._sent)
        self._pool.add(self)

    def data_received(self, data: bytes) -> None:
        self.last_active, reader = self._pool.tick, self._reader
        if reader.is_stopped:
            if self._stream:
                self._stream.receive(data)
            return
        if len(data) > PARSED_AT_ONCE or self._is_behind:
            reader.add_unparsed(data)
            self._catch_up(0 if len(data) >= _FULL_READ else _TURN_SECONDS)
        elif reader.parse(data) or self._is_behind:
            self._catch_up()

    def pause_writing(self) -> None:
        self._writer.is_paused, self.last_active = True, self._pool.tick

    def resume_writing(self) -> None:
        self._writer.resume()

    def eof_received(self) -> bool:
        """A client that only shuts its own side still gets its replies, except over TLS."""
        self._stop_reading()
        if not self._requests or self._front.settings.certificate:
            return False
        self._writer.watch_for_leaving()
        return True

    def connection_lost(self, _: Exception | None) -> None:
        # A request that is with the data plane stays, to be recorded when that has done with it.
        self._forget_requests(keep=0 if self._writer.sending else 1)
        self._reader.close()
        self._writer.close()
        self._pool.remove(self)
        if self._requests:
            self._front.plane.cancel(self._requests[0])
        if stream := self._stream:
            self._stream = None
            stream.lose()

    def abort(self) -> None:
        self._transport.abort()

    def check_time(self, tick: int, draining: bool) -> None:
        """Close the connection, or refuse its request, if it has made no progress for too long."""
        if self._stream and not self._transport.is_closing():
            self.last_active = tick
            self._stream.next_second(draining)
            return
        quiet, timeout = tick - self.last_active, self._front.settings.stall_timeout
        reader, since = self._reader, self._reader.since
        if self._writer.half_closed:
            self._writer.half_closed.check()
        if self._writer.sending or self._transport.is_closing():
            # The kernel's buffers hide a slow reader's progress for a long time.
            if quiet > 4 * timeout:
                self._transport.abort()
        elif self._requests:
            # The client is waiting for the server, which does not count against it.
            self.last_active, reader.since = tick, None if since is None else tick
        elif since is None:
            if quiet > (1 if draining else IDLE_SECONDS):
                self._transport.close()
        elif not reader.has_begun:
            if quiet > (1 if draining else timeout) or tick - since > _LINGER_SECONDS:
                self._transport.close()
        elif max(quiet, tick - since - reader.body_size / _LEAST_BYTES_A_SECOND) > timeout:
            reader.refuse(BadHttp(408, "request_timeout", "The request stopped arriving."))

    # Input: how far ahead it is read, and the memory that it holds.

    def _catch_up(self, seconds: float = _TURN_SECONDS) -> None:
        """Parse what has been read, for one turn, and no further ahead than the next request."""
        reader, turn_ends, is_over = self._reader, perf_counter() + seconds, False
        while reader.unparsed and len(self._requests) < 2 and not is_over:
            reader.parse_more()
            is_over = perf_counter() > turn_ends
        if is_over:
            self._front.loop.call_soon(self._catch_up)
        self._is_behind = bool(reader.unparsed) or len(self._requests) > 1
        self._set_reading(not (reader.unparsed or is_over))
        self._count_input()

    def _set_reading(self, reading: bool) -> None:
        if reading == self._reading_paused and not self._transport.is_closing():
            self._reading_paused = not reading
            (self._transport.resume_reading if reading else self._transport.pause_reading)()

    def _stop_reading(self) -> None:
        """Whatever else comes is thrown away."""
        self._reader.stop()
        self._catch_up()

    def _count_input(self) -> None:
        """All that has been read, but for the request that is being answered."""
        size, was_counted = self._reader.held_bytes(), self.holds_memory
        if len(self._requests) > 1:
            size += sum(map(size_of, self._requests)) - size_of(self._requests[0])
        if size <= TINY_BUFFER or self._transport.is_closing():
            if was_counted:
                self._budget.release(self)
            return
        try:
            self._budget.hold(self, size)
        except Unavailable as error:
            self._give_way(error)
            return
        if not was_counted:
            self._budget.may_give_way(self, perf_counter() + _SLOW_UPLOAD_SECONDS, self._give_way)

    def _give_way(self, error: Unavailable) -> None:
        if len(self._requests) > 1:
            self._transport.abort()
        else:
            self._reader.refuse(error)
            self._set_reading(True)

    # Order: each request is dispatched once the reply before it has been sent.

    def _enqueue(self, request: Request) -> None:
        if self.holds_memory:
            # The data plane counts the request from here on, and `_catch_up` the rest.
            self._budget.release(self)
            self._is_behind = True
        self._requests.append(request)
        if len(self._requests) == 1:
            self._front.dispatcher.dispatch(request, self._respond)
        else:
            self._is_behind = True

    def _invite(self) -> None:
        """An interim reply, too, must follow the replies to earlier requests."""
        self._uninvited = self._reader.arriving if self._requests else None
        if not self._requests:
            self._writer.invite_body()

    def _dispatch_next(self) -> None:
        if self._is_behind:
            self._catch_up()
        if self._requests and not self._transport.is_closing():
            self._front.dispatcher.dispatch(self._requests[0], self._respond)

    def _respond(self, outcome: Reply | BaseException) -> None:
        """Answer the first of the requests."""
        request = self._requests[0]
        if type(outcome) is Reply:
            reply = outcome
        elif isinstance(outcome, StreamReply):
            self._hand_over(outcome)
            return
        elif isinstance(outcome, Cancelled):
            self._budget.release(request)
            self._front.responder.record(request, Reply(b"", _CLIENT_CLOSED, code=outcome.code))
            self._transport.close()
            return
        else:
            assert isinstance(outcome, BaseException)
            reply = self._front.responder.refusal(request, outcome)
            # Its frames hold the request's data, and it is in a cycle with them.
            outcome.__traceback__ = outcome.__context__ = outcome.__cause__ = None
        self._is_last_reply, request.body = self._pool.draining or not request.keep_alive, b""
        self._writer.send(request, reply, self._is_last_reply)

    def _hand_over(self, reply: StreamReply) -> None:
        """No further request is read."""
        self._writer.send_head(self._requests.popleft(), reply)
        if self._transport.is_closing():
            reply.stream.lose()
            return
        self._forget_requests(keep=0)
        self._stop_reading()
        self._stream = reply.stream
        reply.stream.open(self._transport)

    def _sent(self) -> None:
        requests, self.last_active = self._requests, self._pool.tick
        requests.popleft()
        if self._is_last_reply or (self._writer.half_closed and not requests):
            self._close()
        elif requests:
            self._front.loop.call_soon(self._dispatch_next)
        elif self._uninvited:
            if self._uninvited is self._reader.arriving:
                self._writer.invite_body()
            self._uninvited = None

    def _close(self) -> None:
        """Closing on unread bytes would reset the connection, and the reply could be lost."""
        unread = self._reader.since is not None or bool(self._requests or self._reader.unparsed)
        self._forget_requests(keep=0)
        self._stop_reading()
        if self._writer.half_closed or not unread:
            self._transport.close()
        elif self._transport.can_write_eof():
            self._transport.write_eof()

    def _forget_requests(self, keep: int) -> None:
        self._budget.release(self)
        while len(self._requests) > keep:
            self._budget.release(self._requests.pop())
