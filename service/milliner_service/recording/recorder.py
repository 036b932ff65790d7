"""The parts that use the journal, put together for one worker."""

import time

from milliner_models.journal.journal import Journal
from milliner_service.core.catalog import Catalog
from milliner_service.core.observers import Observer
from milliner_service.core.rate_limit import RateLimiter
from milliner_service.recording.counting import Counting
from milliner_service.recording.feedback import FeedbackIntake
from milliner_service.recording.gauges import Gauges
from milliner_service.recording.keeping import Keeping
from milliner_service.recording.losses import Losses
from milliner_service.settings import Settings
from milliner_service.telemetry.metrics import Metrics

_CLOSING_SECONDS = 1.5


class Recorder:
    def __init__(
        self, settings: Settings, catalog: Catalog, metrics: Metrics, limiter: RateLimiter
    ) -> None:
        journal, losses = Journal(catalog.store, settings.journal), Losses(metrics)
        self.counting, self._keeping = Counting(journal, losses), Keeping(journal, losses, settings)
        self.feedback = FeedbackIntake(journal, losses, limiter, settings)
        self.gauges = Gauges(journal, catalog)
        self.observers: list[Observer] = [self._keeping.observe] if settings.keep_requests else []

    def close(self) -> None:
        deadline = time.monotonic() + _CLOSING_SECONDS
        self.counting.close(deadline)
        self._keeping.close(deadline)
