"""Prometheus metrics. Each worker counts in its own slot, and a scrape adds all the slots up.

prometheus_client's own counters for several processes would add a tenth to the cost of a small
request, so it is given the totals through a collector.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple, TypeAlias

import numpy as np
from prometheus_client import generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector

from milliner_models.spec.arrays import Array
from milliner_service.telemetry.shared_memory import (
    FREE,
    MAX_SERIES,
    WIDTH,
    WorkerSlot,
    WorkerSlots,
)

_BOUNDS = (0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60)
_BUCKETS = [*map(str, _BOUNDS), "+Inf"]
# A request's row holds a count for each bucket, and then the sum of seconds.
_SUM = len(_BUCKETS)
# Once a slot is this full, further versions are counted together.
_CROWDED = MAX_SERIES - 1024
_OF_THE_MOMENT = ("queue", "sessions")

_Labels: TypeAlias = tuple[str, ...]

# Each metric but the histogram: its kind, the labels that follow `model`, and its meaning.
_SIMPLE: dict[str, tuple[type[CounterMetricFamily | GaugeMetricFamily], _Labels, str]] = {
    "requests_total": (CounterMetricFamily, ("version", "route", "status"), "Requests answered."),
    "errors_total": (
        CounterMetricFamily,
        ("version", "code"),
        "Requests refused or failed, by error code.",
    ),
    "warnings_total": (CounterMetricFamily, ("version", "code"), "Warnings in replies, by code."),
    "queue_depth": (GaugeMetricFamily, (), "Jobs waiting or running on a model's queue."),
    "live_sessions": (GaugeMetricFamily, (), "Live speech sessions that are open."),
    "live_turns_total": (CounterMetricFamily, ("version",), "Turns transcribed in live sessions."),
    "live_seconds_total": (CounterMetricFamily, ("version",), "The length of those turns."),
    "version_loaded": (
        GaugeMetricFamily,
        ("version",),
        "1 for a labelled version that is serving, 0 for a broken one.",
    ),
    "store_fault": (
        GaugeMetricFamily,
        ("code",),
        "1 while a part of the store cannot be followed.",
    ),
    "journal_dropped_total": (CounterMetricFamily, ("what",), "What did not reach the journal."),
}
# Gauges of the journal's latest day: the labels that follow `model` and `version`, and the meaning.
_OF_THE_JOURNAL: dict[str, tuple[_Labels, str]] = {
    "drift": (("kind", "name"), "The size of a change from training (Cohen's h), or 0 for none."),
    "answer_share": (("class",), "The share of the rows that got this answer."),
    "answer_mean": ((), "About the mean of the amounts predicted."),
    "confidence_mean": (
        (),
        "About the answers' mean probability, or the intervals' width.",
    ),
    "unfamiliar_share": (("name",), "The share of the inputs that were unlike training's."),
    "shadow_agreement": ((), "The share of the rows that a shadow answered as live did."),
    "feedback_rows": ((), "The rows of feedback that are scored."),
    "feedback_complaints": ((), "The rows that were reported only for being wrong."),
    "feedback_error": ((), "The share of them that is wrong, or the mean absolute error."),
    "training_error": ((), "The same in the version's test."),
}
_SIMPLE |= {
    name: (GaugeMetricFamily, ("version", *labels), meaning)
    for name, (labels, meaning) in _OF_THE_JOURNAL.items()
}


class Sample(NamedTuple):
    name: str
    labels: _Labels
    value: float


class Metrics:
    """Only the event loop's thread counts. A row's name is its kind and then its labels."""

    def __init__(self, slots: WorkerSlots, slot: WorkerSlot) -> None:
        self._slots, self._slot, self._cells = slots, slot, slot.cells
        self._places = dict(iter(slot))
        for name, place in self._places.items():
            if name[0] in _OF_THE_MOMENT:
                self._cells[place] = 0

    def count_request(
        self, model: str, version: str, route: str, status: str, code: str, seconds: float
    ) -> None:
        name = ("request", model, version, route, status, code)
        if (place := self._places.get(name)) is None:
            place = self._place(name)
        cells = self._cells
        cells[place + bisect_left(_BOUNDS, seconds)] += 1
        cells[place + _SUM] += seconds

    def count_warning(self, model: str, version: str, code: str) -> None:
        self._cells[self._place(("warning", model, version, code))] += 1

    def count_dropped(self, model: str, what: str, count: int) -> None:
        self._cells[self._place(("dropped", model, "", what))] += count

    def count_error(self, model: str, version: str, code: str) -> None:
        """For one within a live session. A request's own is counted with the request."""
        self._cells[self._place(("error", model, version, code))] += 1

    def count_session(self, model: str, change: int) -> None:
        self._cells[self._place(("sessions", model, ""))] += change

    def count_turn(self, model: str, version: str, seconds: float) -> None:
        place = self._place(("turns", model, version))
        self._cells[place] += 1
        self._cells[place + 1] += seconds

    def set_depth(self, model: str, depth: int) -> None:
        self._cells[self._place(("queue", model, ""))] = depth

    def scrape(
        self,
        loaded: Mapping[tuple[str, int], bool],
        faults: Mapping[str, str],
        shown: Callable[[str], bool],
        samples: Iterable[Sample] = (),
    ) -> bytes:
        """The `shown` models' metrics. `loaded` says whether each labelled version is serving."""
        return generate_latest(_Totals(self._slots, loaded, faults, shown, samples))

    def _place(self, name: tuple[str, ...]) -> int:
        if name not in self._places and len(self._slot) >= _CROWDED:
            name = (name[0], "other", "other", *name[3:])
        if name not in self._places:
            self._places[name] = self._slot.add(name)
        return self._places[name]


class _Totals(Collector):
    """The sums over all the slots at one moment."""

    def __init__(
        self,
        slots: WorkerSlots,
        loaded: Mapping[tuple[str, int], bool],
        faults: Mapping[str, str],
        shown: Callable[[str], bool],
        samples: Iterable[Sample],
    ) -> None:
        # By a metric's name and then by the values of its labels.
        self._sums: dict[str, dict[_Labels, float]] = {name: defaultdict(float) for name in _SIMPLE}
        self._latencies: dict[_Labels, Array] = defaultdict(lambda: np.zeros(WIDTH))
        for (model, version), serving in loaded.items():
            if shown(model):
                self._sums["version_loaded"][model, str(version)] = serving
        self._sums["store_fault"].update(dict.fromkeys(faults.items(), 1))
        for sample in samples:
            if shown(sample.labels[0]):
                self._sums[sample.name][sample.labels] = sample.value
        for slot in slots:
            for name, place in slot:
                # A dead worker's counts stand, but its queues and sessions are gone.
                if shown(name[1]) and (name[0] not in _OF_THE_MOMENT or slot.state != FREE):
                    self._add(name, np.array(slot.cells[place : place + WIDTH]))

    def collect(self) -> Iterator[Metric]:
        for name, (kind, labels, meaning) in _SIMPLE.items():
            family = kind(f"milliner_{name}", meaning, labels=["model", *labels])
            for values, total in self._sums[name].items():
                family.add_metric(values, total)
            yield family
        latency = HistogramMetricFamily(
            "milliner_request_seconds",
            "From a request's headers to its reply.",
            labels=["model", "version", "route"],
        )
        for values, row in self._latencies.items():
            buckets = zip(_BUCKETS, row[:_SUM].cumsum().tolist(), strict=True)
            latency.add_metric(values, list(buckets), row[_SUM])
        yield latency

    def _add(self, name: tuple[str, ...], row: Array) -> None:
        match name:
            case ("queue", model, _):
                self._sums["queue_depth"][model,] += row[0]
            case ("sessions", model, _):
                self._sums["live_sessions"][model,] += row[0]
            case ("turns", model, version):
                self._sums["live_turns_total"][model, version] += row[0]
                self._sums["live_seconds_total"][model, version] += row[1]
            case ("error", model, version, code):
                self._sums["errors_total"][model, version, code] += row[0]
            case ("dropped", model, _, what):
                self._sums["journal_dropped_total"][model, what] += row[0]
            case ("warning", model, version, code):
                self._sums["warnings_total"][model, version, code] += row[0]
            case ("request", model, version, route, status, code):
                count = row[:_SUM].sum()
                self._sums["requests_total"][model, version, route, status] += count
                self._latencies[model, version, route] += row
                if code:
                    self._sums["errors_total"][model, version, code] += count
