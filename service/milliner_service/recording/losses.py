"""What does not reach the journal is counted, and its cause is logged once."""

import asyncio
import contextlib
from typing import Literal, TypeAlias

from milliner_models.errors import MillinerError
from milliner_service.telemetry.logs import log
from milliner_service.telemetry.metrics import Metrics

Lost: TypeAlias = Literal["writes", "rows", "requests", "shadow_rows"]


class Losses:
    """Any thread may call it."""

    def __init__(self, metrics: Metrics) -> None:
        self._metrics, self._loop, self._is_failing = metrics, asyncio.get_running_loop(), False

    def count(self, name: str, what: Lost, count: int = 1) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(self.count_on_loop, name, what, count)

    def count_on_loop(self, name: str, what: Lost, count: int = 1) -> None:
        self._metrics.count_dropped(name, what, count)

    def failed(self, name: str, what: Lost, error: MillinerError) -> None:
        self.count(name, what)
        self.report(error)

    def report(self, error: MillinerError) -> None:
        if not self._is_failing:
            log.warning("journal_unwritable", extra={"fields": {"error": str(error)}})
        self._is_failing = True

    def written(self) -> None:
        if self._is_failing:
            log.info("journal_writable")
        self._is_failing = False
