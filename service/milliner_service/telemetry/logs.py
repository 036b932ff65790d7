"""Logs: a JSON object a line, on standard error. They hold no inputs and no keys."""

import json
import logging
import os
import select
import stat
import threading
import time
import traceback
from collections import deque
from datetime import UTC, datetime

log = logging.getLogger("milliner")

_STDERR = 2
_MAX_WAITING_LINES = 50_000


def timestamp(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%SZ}"


def log_fault(error: BaseException, event: str, **fields: object) -> None:
    """Says where, but leaves out the exception's message, which may quote an input."""
    where = [f"{f.filename}:{f.lineno} {f.name}" for f in traceback.extract_tb(error.__traceback__)]
    log.error(event, extra={"fields": {**fields, "fault": type(error).__name__, "where": where}})


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": timestamp(record.created),
            "level": record.levelname.lower(),
            "event": record.getMessage(),
            "pid": record.process,
            **getattr(record, "fields", {}),
        }
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return json.dumps(line, separators=(",", ":"))


class LogWriter(logging.Handler):
    """Writes from a thread of its own, so that a slow reader costs old lines, not replies."""

    def __init__(self) -> None:
        super().__init__()
        self.setFormatter(JsonFormatter())
        self.lines: deque[str] = deque(maxlen=_MAX_WAITING_LINES)
        # Workers share the descriptor, and a pipe keeps only short writes in one piece.
        self._most = 1 << 16 if stat.S_ISREG(os.fstat(_STDERR).st_mode) else select.PIPE_BUF
        self._stopping = False
        self.thread = threading.Thread(target=self._run, name="logs", daemon=True)
        self.thread.start()

    def emit(self, record: logging.LogRecord) -> None:
        self.lines.append(self.format(record) + "\n")

    def stop(self) -> None:
        self._stopping = True
        self.thread.join(1)

    def _run(self) -> None:
        while not self._stopping:
            time.sleep(0.02)
            self._write()
        self._write()

    def _write(self) -> None:
        take = self.lines.popleft
        text, start = "".join([take() for _ in range(len(self.lines))]).encode(), 0
        while start < len(text):
            end = text.rfind(b"\n", start, start + self._most) + 1 or len(text)
            try:
                start += os.write(_STDERR, text[start:end])
            except OSError:
                return
