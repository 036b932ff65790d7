"""Takes feedback: within the caller's quota, and onto the disk before it is acknowledged."""

import json
import time
from typing import Any, NamedTuple

import msgspec

from milliner_models.errors import NotFound, StoreUnavailable, TooLarge
from milliner_models.journal.examples import Examples
from milliner_models.journal.feedback import is_recorded, labelled, request_ids, write_feedback
from milliner_models.journal.journal import Journal, digest
from milliner_models.journal.kept import KeptRequests
from milliner_models.journal.labels import read_labels
from milliner_service.core.context import RequestContext
from milliner_service.core.model_version import ModelVersion
from milliner_service.core.rate_limit import RateLimiter
from milliner_service.errors import Unavailable
from milliner_service.recording.examples import device_of
from milliner_service.recording.losses import Losses
from milliner_service.settings import Settings

# A large example counts against the quota as a row for each so many bytes.
_ROW_BYTES = 256 * 1024
# Whichever worker answered a request may still be writing it.
_PAUSES = (0.05, 0.3)
_RETRY_SECONDS = 30


class Said(NamedTuple):
    """What a caller says of some examples."""

    labels: Any
    is_complaint: bool


class FeedbackIntake:
    """Its methods wait for the journal, so they run on a queue of their own."""

    def __init__(
        self, journal: Journal, losses: Losses, limiter: RateLimiter, settings: Settings
    ) -> None:
        self._journal, self._losses, self._limiter = journal, losses, limiter
        self._pauses = _PAUSES if settings.keep_requests else ()

    def of_examples(
        self, request: RequestContext, model: ModelVersion, found: Examples, said: Said, salt: bytes
    ) -> int:
        """The same examples from one device are the same feedback, unless `salt` differs.

        So a user can change an answer. Callers with no id may be many, and each answer counts.
        """
        asked = [line.instance for line in found.lines], None if request.device else said.labels
        content = json.dumps(asked, sort_keys=True).encode()
        about = digest(request.device or b"", salt, content, *found.contents)
        ids = [f"{about}-{line.row}" for line in found.lines]
        return self._record(request, model, found, ids, said, request_id=None)

    def of_request(
        self, request: RequestContext, model: ModelVersion, request_id: str, said: Said
    ) -> int:
        found = self._kept(model.name, request_id, device_of(request))
        return self._record(request, model, found, request_ids(found), said)

    def _kept(self, name: str, request_id: str, device: str | None) -> Examples:
        pauses = list(self._pauses)
        while True:
            try:
                return KeptRequests(self._journal, name).find(request_id, device)
            except StoreUnavailable as error:
                raise self._unavailable(error) from None
            except NotFound:
                if not pauses:
                    raise
                time.sleep(pauses.pop(0))

    def _record(
        self,
        request: RequestContext,
        model: ModelVersion,
        found: Examples,
        ids: list[str],
        said: Said,
        **fields: Any,
    ) -> int:
        labels = read_labels(model.name, model.manifest.output, said.labels, len(ids))
        found = labelled(found, ids, labels, is_complaint=said.is_complaint, **fields)
        try:
            if is_recorded(self._journal, model.name, found):
                # Written again all the same, since the first may not have reached the disk yet.
                write_feedback(self._journal, model.name, found)
                return len(ids)
            cost = self._spend(request, found)
            try:
                write_feedback(self._journal, model.name, found)
            except StoreUnavailable:
                self._spend_rows(request, -cost)
                raise
        except StoreUnavailable as error:
            raise self._unavailable(error) from None
        return len(ids)

    def _spend(self, request: RequestContext, found: Examples) -> int:
        size = len(msgspec.json.encode(found.lines)) + sum(map(len, found.contents))
        cost, key = max(len(found.lines), size // _ROW_BYTES), request.key
        most = key.feedback_quota if request.device else key.feedback_address_quota
        if most and cost > most:
            raise TooLarge(
                f"This is as much feedback as {cost:,} rows, and this key allows {most:,} a day "
                f"from one {'device' if request.device else 'address'}.",
                code="feedback_quota",
            )
        self._spend_rows(request, cost)
        return cost

    def _spend_rows(self, request: RequestContext, rows: int) -> None:
        if spend := self._limiter.feedback_spender(request.key):
            spend(request.client, request.device, rows)

    def _unavailable(self, error: StoreUnavailable) -> Unavailable:
        """Its own message says where the journal is, which is no caller's business."""
        self._losses.report(error)
        message = "The server's journal is out of reach, so the feedback was not taken."
        return Unavailable(message, _RETRY_SECONDS, code="journal_unavailable")
