"""Server-sent events, for the answer to one request."""

import asyncio

import orjson

from milliner_models.errors import MillinerError
from milliner_service.core.data_plane import DataPlane, Done
from milliner_service.core.inference import Inference
from milliner_service.errors import Cancelled
from milliner_service.http.error_replies import error_body, public_error
from milliner_service.http.messages import Reply, Request, Stream, StreamReply

# nginx would otherwise gather the events.
_HEADERS = [("cache-control", "no-cache"), ("x-accel-buffering", "no")]


class EventStream(Stream):
    """The head waits for the first event, so that an early refusal has its own status."""

    def __init__(self, plane: DataPlane, request: Request) -> None:
        self._plane, self._request = plane, request
        self._transport: asyncio.Transport | None = None
        self._done: Done[Reply] | None = None

    def start(self, inference: Inference[object], done: Done[Reply]) -> None:
        """The inference's reply is the last event."""
        self._done, self._loop = done, asyncio.get_running_loop()
        self._plane.infer(inference, self._finish)

    def send(self, event: object) -> None:
        """From the job's thread."""
        self._loop.call_soon_threadsafe(self._write, event)

    def open(self, transport: asyncio.Transport) -> None:
        self._transport = transport

    def lose(self) -> None:
        self._plane.cancel(self._request)

    def _write(self, event: object) -> None:
        if done := self._done:
            self._done, framing = None, [("transfer-encoding", "chunked")]
            headers = _HEADERS + framing * self._request.takes_chunks
            done(StreamReply(b"", 200, "text/event-stream; charset=utf-8", headers, stream=self))
        self._write_chunk(b"data: %b\n\n" % orjson.dumps(event))

    def _write_chunk(self, chunk: bytes) -> None:
        """In chunks, so that a client can tell a stream that was cut from one that ended."""
        if self._transport and not self._transport.is_closing():
            is_chunked = self._request.takes_chunks
            self._transport.write(b"%x\r\n%b\r\n" % (len(chunk), chunk) if is_chunked else chunk)

    def _finish(self, outcome: object) -> None:
        if isinstance(outcome, BaseException) and self._done:
            self._done(outcome)
            return
        if isinstance(outcome, BaseException) and not isinstance(outcome, Cancelled):
            error: MillinerError = public_error(outcome, self._request.id)
            self._write(error_body(error, self._request.route.options))
        elif not isinstance(outcome, Cancelled):
            self._write(outcome)
        self._write_chunk(b"")
        self._plane.budget.release(self._request)
        if self._transport:
            self._transport.close()
