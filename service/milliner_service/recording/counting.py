"""The observer that counts every prediction: it gathers, a thread counts, and another writes."""

import asyncio
import threading
import time
from queue import SimpleQueue

from milliner_models.journal.journal import Journal
from milliner_models.runtimes.runtime import Decoded
from milliner_models.spec.batch import Outputs
from milliner_service.core.model_version import ModelVersion
from milliner_service.recording.hours import Hours
from milliner_service.recording.losses import Losses
from milliner_service.recording.tally import Tally
from milliner_service.settings import MIB
from milliner_service.telemetry.logs import log_fault

_GATHERING_SECONDS, _GATHERED_BYTES = 0.5, 2 * MIB
# Rows that would wait behind this much are dropped.
_MOST_WAITING_BYTES = 32 * MIB
# S3 charges for each write.
_FOLDER_SECONDS, _BUCKET_SECONDS = 1.5, 60


class Counting:
    """Only the event loop's thread calls it."""

    def __init__(self, journal: Journal, losses: Losses) -> None:
        self._hours, self._losses = Hours(journal, losses), losses
        self._loop = asyncio.get_running_loop()
        self._tallies: dict[ModelVersion, Tally] = {}
        self._shadow_tallies: dict[ModelVersion, Tally] = {}
        self._timer: asyncio.TimerHandle | None = None
        self._waiting: SimpleQueue[Tally | None] = SimpleQueue()
        # Each has one writer, and their difference is what waits.
        self._handed_bytes = self._counted_bytes = 0
        self._is_counted = threading.Event()
        pause = _BUCKET_SECONDS if journal.is_remote else _FOLDER_SECONDS
        self._writer = threading.Thread(None, self._write, "journal", [pause], daemon=True)
        self._writer.start()
        threading.Thread(None, self._count, "counting", daemon=True).start()

    def observe(
        self, requests: int, model: ModelVersion, examples: Decoded, outputs: Outputs
    ) -> None:
        tally = self._tallies.get(model) or self._open(model, is_shadow=False)
        tally.add(examples, outputs, requests)
        if tally.size > _GATHERED_BYTES:
            self._hand_over()

    def answered(
        self, shadow: ModelVersion, examples: Decoded, outputs: Outputs, agreed: int
    ) -> None:
        tally = self._shadow_tallies.get(shadow) or self._open(shadow, is_shadow=True)
        tally.add(examples, outputs)
        tally.agreed += agreed

    def missed(self, shadow: ModelVersion, rows: int, has_failed: bool) -> None:
        tally = self._shadow_tallies.get(shadow) or self._open(shadow, is_shadow=True)
        if has_failed:
            tally.failed += rows
        else:
            tally.dropped += rows
            self._losses.count_on_loop(shadow.name, "shadow_rows", rows)

    def close(self, deadline: float) -> None:
        """Write what is left, unless that takes until `deadline`, by `time.monotonic`."""
        self._hand_over()
        self._waiting.put(None)
        self._writer.join(deadline - time.monotonic())

    def _open(self, model: ModelVersion, is_shadow: bool) -> Tally:
        self._timer = self._timer or self._loop.call_later(_GATHERING_SECONDS, self._hand_over)
        tally = Tally(model, is_shadow)
        (self._shadow_tallies if is_shadow else self._tallies)[model] = tally
        # A series that is there from the start shows its first rise.
        for what in ("writes", "rows"):
            self._losses.count_on_loop(model.name, what, 0)
        return tally

    def _hand_over(self) -> None:
        if self._timer:
            self._timer.cancel()
        tallies = [*self._tallies.values(), *self._shadow_tallies.values()]
        self._tallies, self._shadow_tallies, self._timer = {}, {}, None
        is_behind = self._handed_bytes - self._counted_bytes > _MOST_WAITING_BYTES
        for tally in tallies:
            if is_behind:
                self._losses.count_on_loop(tally.manifest.name, "rows", tally.rows)
                tally.drop_rows()
            self._handed_bytes += tally.size
            self._waiting.put(tally)

    def _count(self) -> None:
        has_failed = False
        while tally := self._waiting.get():
            try:
                self._hours.add(tally)
            except Exception as error:
                self._losses.count(tally.manifest.name, "rows", tally.rows)
                if not has_failed:
                    log_fault(error, "observer_failed", model=tally.manifest.name)
                has_failed = True
            self._counted_bytes += tally.size
            del tally
        self._is_counted.set()

    def _write(self, pause: float) -> None:
        while not self._is_counted.wait(pause):
            self._hours.write()
        self._hours.write()
