"""The observer that keeps a share of the requests, and deletes them when their days are up."""

import contextlib
import random
import threading
import time
from queue import Empty, SimpleQueue
from typing import NamedTuple

from msgspec import structs

from milliner_models.errors import MillinerError
from milliner_models.journal.counts import DAY
from milliner_models.journal.journal import Journal
from milliner_models.journal.kept import expire, keep
from milliner_models.runtimes.runtime import Decoded
from milliner_models.runtimes.sound import Sounds
from milliner_models.runtimes.speech import Recordings
from milliner_models.spec.batch import Batch, Outputs
from milliner_service.core.context import RequestContext
from milliner_service.core.model_version import ModelVersion
from milliner_service.recording.examples import examples_in
from milliner_service.recording.losses import Losses
from milliner_service.settings import KEEP_DAYS, MIB, Settings
from milliner_service.telemetry.logs import log_fault

_MOST_WAITING_BYTES, _REQUEST_BYTES = 64 * MIB, 4096
_AT_ONCE = 64
_EXPIRY_SECONDS = 3600


class _Answered(NamedTuple):
    request: RequestContext
    model: ModelVersion
    examples: Decoded
    outputs: Outputs
    size: int


class Keeping:
    def __init__(self, journal: Journal, losses: Losses, settings: Settings) -> None:
        self._journal, self._losses, self._days = journal, losses, settings.keep_days
        self._share = settings.keep_requests / 100
        self._waiting: SimpleQueue[_Answered | None] = SimpleQueue()
        # Each has one writer, and their difference is what waits.
        self._handed_bytes = self._written_bytes = 0
        self._has_failed = False
        self._writer = threading.Thread(None, self._write, "keeping", daemon=True)
        self._writer.start()
        # Even with none to keep, since an earlier server may have kept some.
        threading.Thread(None, self._expire, "expiry", daemon=True).start()

    def observe(
        self, request: RequestContext, model: ModelVersion, examples: Decoded, outputs: Outputs
    ) -> None:
        # A live session's turn comes without its sound.
        if random.random() >= self._share or (type(examples) is Recordings and not examples.clips):
            return
        size = _REQUEST_BYTES + len(request.body) + _size(examples)
        if self._handed_bytes - self._written_bytes > _MOST_WAITING_BYTES:
            self._losses.count_on_loop(model.name, "requests")
            return
        self._handed_bytes += size
        # A copy, since the transport empties the request itself.
        self._waiting.put(_Answered(structs.replace(request), model, examples, outputs, size))

    def close(self, deadline: float) -> None:
        self._waiting.put(None)
        self._writer.join(deadline - time.monotonic())

    def _write(self) -> None:
        is_open = True
        while is_open:
            some = [self._waiting.get()]
            with contextlib.suppress(Empty):
                while len(some) < _AT_ONCE:
                    some.append(self._waiting.get_nowait())
            answered, is_open = [each for each in some if each], all(some)
            self._journal.map(self._keep, answered)
            self._written_bytes += sum(each.size for each in answered)
            del some, answered

    def _keep(self, answered: _Answered) -> None:
        request, model, examples, outputs, _ = answered
        try:
            if (found := examples_in(request, model, examples, outputs)).lines:
                keep(self._journal, model.name, found, self._days or KEEP_DAYS)
        except MillinerError as error:
            self._losses.failed(model.name, "requests", error)
        except Exception as error:
            self._losses.count(model.name, "requests")
            if not self._has_failed:
                log_fault(error, "observer_failed", request_id=request.id)
            self._has_failed = True

    def _expire(self) -> None:
        while True:
            try:
                for name in self._journal.names():
                    expire(self._journal, name, self._days)
            except MillinerError as error:
                self._losses.report(error)
            time.sleep(max(min(_EXPIRY_SECONDS, (self._days or KEEP_DAYS) * DAY / 10), 1))


def _size(examples: Decoded) -> int:
    if isinstance(examples, Batch):
        return int(examples.values.nbytes)
    clips = examples[0] if isinstance(examples, Recordings | Sounds) else ()
    return sum(len(clip) if isinstance(clip, bytes) else int(clip.nbytes) for clip in clips)
