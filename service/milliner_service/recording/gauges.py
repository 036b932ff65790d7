"""What the journal's latest day says of each served version, for Prometheus.

It is the whole journal's, so every worker of every replica gives the same values.
"""

import contextlib
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

from milliner_models.errors import MillinerError
from milliner_models.journal.counts import HourCounts, read_counts, series_of
from milliner_models.journal.drift import find_drift
from milliner_models.journal.examples import Example
from milliner_models.journal.feedback import read_feedback
from milliner_models.journal.histograms import typical_value
from milliner_models.journal.journal import Journal
from milliner_models.journal.labels import error_of
from milliner_models.journal.profile import score_at_training
from milliner_models.journal.sifting import sifted
from milliner_models.spec.schema import Classification
from milliner_service.core.catalog import Catalog
from milliner_service.core.model_version import ModelVersion
from milliner_service.recording.tally import Binning
from milliner_service.telemetry.metrics import Sample

# The journal is read at most this often, and for at most a twentieth of the time.
_FOLDER_SECONDS, _BUCKET_SECONDS, _PAUSE_FACTOR = 1, 600, 20
# A scrape waits this long for a reading, and then takes the one before.
_PATIENCE_SECONDS = 1
_ERRORS_AT_TRAINING = {"accuracy": (1, -1), "label_accuracy": (1, -1), "mae": (0, 1)}


class Gauges:
    def __init__(self, journal: Journal, catalog: Catalog) -> None:
        self._journal, self._catalog = journal, catalog
        self._reader, self._lock = ThreadPoolExecutor(1, "gauges"), threading.Lock()
        self._reading: Future[None] | None = None
        self._samples: list[Sample] = []
        self._due = 0.0

    def samples(self) -> list[Sample]:
        with self._lock:
            is_reading = self._reading is not None and not self._reading.done()
            if is_reading or time.monotonic() < self._due:
                return self._samples
            reading = self._reading = self._reader.submit(self._read)
        with contextlib.suppress(TimeoutError):
            reading.result(_PATIENCE_SECONDS)
        return self._samples

    def _read(self) -> None:
        started, samples = time.monotonic(), list[Sample]()
        since = datetime.now(UTC) - timedelta(hours=23)
        for name, routing in self._catalog.models.items():
            with contextlib.suppress(MillinerError):
                lines = read_counts(self._journal, name, since)
                feedback = read_feedback(self._journal, name, since)
                for model in routing.versions.values():
                    own = [line for line in lines if line.is_of(model.manifest)]
                    samples += [*_of_counts(model, own), *_of_feedback(model, feedback)]
        self._journal.notes.clear()
        now = time.monotonic()
        least = _BUCKET_SECONDS if self._journal.is_remote else _FOLDER_SECONDS
        self._samples, self._due = samples, now + max(least, _PAUSE_FACTOR * (now - started))


def _of_counts(model: ModelVersion, lines: list[HourCounts]) -> Iterator[Sample]:
    if not lines:
        return
    manifest, version = model.manifest, (model.name, model.version_text)
    shadowed = [line for line in lines if line.is_shadow]
    if rows := sum(line.rows + line.failed for line in shadowed):
        yield Sample("shadow_agreement", version, sum(line.agreed for line in shadowed) / rows)
    profile = model.prepared(Binning).profile
    series = series_of([line for line in lines if not line.is_shadow] or lines, manifest, profile)
    if not (rows := int(series.rows.sum())):
        return
    sizes = {drift.signal: drift.change.size for drift in find_drift(profile, series)}
    for place, (signal, counts) in enumerate(zip(profile.signals, series.since(0), strict=True)):
        if signal.references and signal.kind != "confidence":
            yield Sample("drift", (*version, signal.kind, signal.name), sizes.get(place, 0))
        if signal.kind == "unfamiliar":
            yield Sample("unfamiliar_share", (*version, signal.name), counts[0] / rows)
        elif signal.kind == "answer" and signal.codes is not None:
            output = manifest.output
            names = (
                [output.classes[c] for c in signal.codes]
                if isinstance(output, Classification)
                else [signal.name]
            )
            for name, count in zip(names, counts, strict=False):
                yield Sample("answer_share", (*version, str(name)), count / rows)
        elif signal.kind != "column" and (mean := typical_value(signal, counts)) is not None:
            yield Sample(f"{signal.kind}_mean", version, mean)


def _of_feedback(model: ModelVersion, feedback: list[Example]) -> Iterator[Sample]:
    manifest, version = model.manifest, (model.name, model.version_text)
    if not (own := [n for n in sifted(feedback, manifest.output)[0] if n.is_of(manifest)]):
        return
    scored = [line for line in own if not line.is_complaint]
    yield Sample("feedback_rows", version, len(scored))
    yield Sample("feedback_complaints", version, len(own) - len(scored))
    errors = [error_of(manifest.output, line.prediction, line.label) for line in scored]
    if weight := sum(weight for _, weight in errors):
        yield Sample("feedback_error", version, sum(error for error, _ in errors) / weight)
    for name, estimate in (score_at_training(manifest) or {}).get("metrics", {}).items():
        if name in _ERRORS_AT_TRAINING:
            base, sign = _ERRORS_AT_TRAINING[name]
            yield Sample("training_error", version, base + sign * estimate["value"])
