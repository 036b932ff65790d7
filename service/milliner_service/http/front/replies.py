"""A reply's head, and its record in the metrics and the log."""

import itertools
import os
import re
import secrets
import time
from email.utils import formatdate
from http import HTTPStatus

from milliner_service.http.front.gate import Gate
from milliner_service.http.messages import Call, Reply
from milliner_service.http.views import Service
from milliner_service.telemetry.logs import LogWriter, timestamp

_PLAIN_ID = re.compile(rb"[A-Za-z0-9_.:=-]{1,128}")
_NO_LENGTH = (204, 304)


class Replier:
    def __init__(self, service: Service, gate: Gate, writer: LogWriter) -> None:
        self._catalog, self._metrics = service.catalog, service.metrics
        self._shared_with = gate.shared_with if service.settings.allow_origin else None
        self._write = None if service.settings.no_access_log else writer.lines.append
        self._ids = map(f"{secrets.token_hex(6)}-%x".__mod__, itertools.count(1))
        self.next_second()

    def next_second(self) -> None:
        now = time.time()
        self._starts: dict[tuple[int, str | None], str] = {}
        self._date = formatdate(now, usegmt=True)
        self._line_start = (
            f'{{"time":"{timestamp(now)}","level":"info","event":"request","pid":{os.getpid()}'
        )

    def id_of(self, call: Call) -> str:
        """The caller's or its proxy's id for the request if that is plain text, else a new one."""
        if not call.id:
            given = call.headers.get(b"x-request-id")
            call.id = given.decode() if given and _PLAIN_ID.fullmatch(given) else next(self._ids)
        return call.id

    def head(self, call: Call, reply: Reply, last: bool) -> bytes:
        """Records the call too, so that whoever has a reply also finds it counted."""
        self.record(call, reply)
        kind = reply.status, reply.content_type
        head = f"{self._starts.get(kind) or self._start(*kind)}x-request-id: {call.id}\r\n"
        if reply.status not in _NO_LENGTH:
            head += f"content-length: {len(reply.body)}\r\n"
        if reply.headers or self._shared_with:
            shared = self._shared_with(call) if self._shared_with else ()
            head += "".join(f"{name}: {value}\r\n" for name, value in (*reply.headers, *shared))
        ending = "connection: close\r\n\r\n" if last else "connection: keep-alive\r\n\r\n"
        return (head + ending).encode("latin-1", "replace")

    def record(self, call: Call, reply: Reply) -> None:
        target, served, status = call.target, call.served, str(reply.status)
        if served:
            model, version = served.name, served.version_text
        else:
            model, version = target.name if target.name in self._catalog.models else "", ""
        seconds, request_id = time.perf_counter() - call.started, self.id_of(call)
        self._metrics.count_request(model or "", version, target.route, status, reply.code, seconds)
        for warning in call.warnings:
            self._metrics.count_warning(model or "", version, warning.code)
        if self._write:
            # Nothing here is the caller's own text, so nothing needs escaping.
            self._write(
                f'{self._line_start},"request_id":"{request_id}","client":"{call.client}",'
                f'"key":"{call.key.name if call.key else ""}","method":"{target.method}",'
                f'"route":"{target.route}","model":"{model}","version":{version or "null"},'
                f'"status":{status},"code":"{reply.code}","microseconds":{int(seconds * 1e6)}}}\n'
            )

    def _start(self, status: int, content_type: str | None) -> str:
        start = f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\ndate: {self._date}\r\n"
        if content_type:
            start += f"content-type: {content_type}\r\nx-content-type-options: nosniff\r\n"
        self._starts[status, content_type] = start
        return start
