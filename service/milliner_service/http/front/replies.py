"""A reply's head, and its record in the metrics and the log."""

import itertools
import os
import re
import secrets
import time
from email.utils import formatdate
from http import HTTPStatus

from milliner_models.spec.headers import REQUEST_ID
from milliner_service.http.error_replies import error_reply, public_error
from milliner_service.http.front.access import AccessControl
from milliner_service.http.messages import Reply, Request, StreamReply
from milliner_service.http.views import Service
from milliner_service.telemetry.logs import LogWriter, timestamp

_PLAIN_ID = re.compile(REQUEST_ID.encode())
_NO_LENGTH = (204, 304)
_CLOSE, _KEEP_ALIVE = "connection: close\r\n", "connection: keep-alive\r\n"
_STATUS_TEXTS = [*map(str, range(600))]


class Responder:
    def __init__(self, service: Service, access: AccessControl, writer: LogWriter) -> None:
        self._catalog, self._metrics = service.plane.catalog, service.metrics
        self._cors_headers = access.cors_headers if service.settings.allow_origin else None
        self._write = None if service.settings.no_access_log else writer.lines.append
        self._ids = map(f"{secrets.token_hex(6)}-%x".__mod__, itertools.count(1))
        self.next_second()

    def next_second(self) -> None:
        now = time.time()
        self._first_lines: dict[tuple[int, str | None], str] = {}
        self._date = formatdate(now, usegmt=True)
        self._line_start = (
            f'{{"time":"{timestamp(now)}","level":"info","event":"request","pid":{os.getpid()}'
        )

    def request_id(self, given: bytes | None) -> str:
        """The caller's or its proxy's id for the request if that is plain text, else a new one."""
        return given.decode() if given and _PLAIN_ID.fullmatch(given) else next(self._ids)

    def refusal(self, request: Request, error: BaseException) -> Reply:
        return error_reply(public_error(error, request.id), request.route.options)

    def head(self, request: Request, reply: Reply, last: bool) -> bytes:
        """Records the request too, so that whoever has a reply also finds it counted."""
        self.record(request, reply)
        status = reply.status
        kind = status, reply.content_type
        first_lines = self._first_lines.get(kind) or self._write_first_lines(*kind)
        has_length = status not in _NO_LENGTH and type(reply) is not StreamReply
        others = f"content-length: {len(reply.body)}\r\n" if has_length else ""
        if reply.headers or self._cors_headers:
            cors = self._cors_headers(request) if self._cors_headers else ()
            others += "".join(f"{name}: {value}\r\n" for name, value in (*reply.headers, *cors))
        # A switch of protocols has its own `connection` header.
        ending = "" if status == 101 else _CLOSE if last else _KEEP_ALIVE
        head = f"{first_lines}x-request-id: {request.id}\r\n{others}{ending}\r\n"
        return head.encode("latin-1", "replace")

    def record(self, request: Request, reply: Reply) -> None:
        route, chosen, status = request.route, request.model, _STATUS_TEXTS[reply.status]
        if chosen:
            model, version = chosen.name, chosen.version_text
        else:
            model, version = route.name if route.name in self._catalog.models else "", ""
        seconds = time.perf_counter() - request.started
        self._metrics.count_request(
            model or "", version, route.endpoint, status, reply.code, seconds
        )
        if self._write:
            # Nothing here is the caller's own text, so nothing needs escaping.
            self._write(
                f'{self._line_start},"request_id":"{request.id}","client":"{request.client}",'
                f'"key":"{request.key.name}","method":"{route.method}",'
                f'"route":"{route.endpoint}","model":"{model}","version":{version or "null"},'
                f'"status":{status},"code":"{reply.code}","microseconds":{int(seconds * 1e6)}}}\n'
            )

    def _write_first_lines(self, status: int, content_type: str | None) -> str:
        start = f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\ndate: {self._date}\r\n"
        if content_type:
            start += f"content-type: {content_type}\r\nx-content-type-options: nosniff\r\n"
        self._first_lines[status, content_type] = start
        return start
