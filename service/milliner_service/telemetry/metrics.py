"""Prometheus metrics. Each worker counts in its own slot, and a scrape adds all the slots up."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from itertools import accumulate

from milliner_service.telemetry.shared_memory import FREE, MAX_SERIES, WIDTH, Board, Slot

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_BOUNDS = (0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60)
# A request's row holds a count for each bucket, one for slower calls, and the sum of seconds.
_SUM = len(_BOUNDS) + 1
# Once a slot is this full, further versions are counted together.
_CROWDED = MAX_SERIES - 1024

_FAMILIES = {
    "requests_total": ("counter", "Requests answered."),
    "errors_total": ("counter", "Requests refused or failed, by error code."),
    "request_seconds": ("histogram", "From a request's headers to its reply."),
    "warnings_total": ("counter", "Warnings in replies, by code."),
    "queue_depth": ("gauge", "Jobs waiting or running on a model's queue."),
    "version_loaded": ("gauge", "1 for a labelled version that is serving, 0 for a broken one."),
}


class Metrics:
    """Only the event loop's thread counts."""

    def __init__(self, board: Board, slot: Slot) -> None:
        self._board, self._slot, self._cells = board, slot, slot.cells
        self._places = dict(iter(slot))
        for name, place in self._places.items():
            if name[0] == "queue":
                self._cells[place] = 0

    def count_request(
        self, model: str, version: str, route: str, status: str, code: str, seconds: float
    ) -> None:
        name = ("request", model, version, route, status, code)
        place, cells = self._places.get(name) or self._place(name), self._cells
        cells[place + bisect_left(_BOUNDS, seconds)] += 1
        cells[place + _SUM] += seconds

    def count_warning(self, model: str, version: str, code: str) -> None:
        self._cells[self._place(("warning", model, version, code))] += 1

    def set_depth(self, model: str, depth: int) -> None:
        self._cells[self._place(("queue", model, ""))] = depth

    def _place(self, name: tuple[str, ...]) -> int:
        if name not in self._places and len(self._slot) >= _CROWDED:
            name = (name[0], "other", "other", *name[3:])
        if name not in self._places:
            self._places[name] = self._slot.add(name)
        return self._places[name]

    def render(self, loaded: Mapping[tuple[str, int], bool], shown: Callable[[str], bool]) -> bytes:
        """The `shown` models' metrics. Labels are checked names or ours, and need no escaping."""
        samples: dict[str, dict[str, float]] = {family: defaultdict(float) for family in _FAMILIES}
        for (model, number), serving in loaded.items():
            if shown(model):
                samples["version_loaded"][f'{{model="{model}",version="{number}"}}'] = serving
        for slot in self._board.slots:
            for name, place in slot:
                if shown(name[1]) and (name[0] != "queue" or slot.state != FREE):
                    for family, sample, value in _samples(name, slot.cells[place : place + WIDTH]):
                        samples[family][sample] += value
        lines = []
        for family, (kind, meaning) in _FAMILIES.items():
            lines += [f"# HELP milliner_{family} {meaning}", f"# TYPE milliner_{family} {kind}"]
            lines += [f"milliner_{family}{s} {value:.15g}" for s, value in samples[family].items()]
        return "\n".join([*lines, ""]).encode()


def _samples(name: tuple[str, ...], row: Iterable[float]) -> Iterable[tuple[str, str, float]]:
    (kind, model, version, *rest), cells = name, list(row)
    labels = f'model="{model}",version="{version}"'
    if kind == "queue":
        yield "queue_depth", f'{{model="{model}"}}', cells[0]
    elif kind == "warning":
        yield "warnings_total", f'{{{labels},code="{rest[0]}"}}', cells[0]
    else:
        (route, status, code), counts = rest, list(accumulate(cells[:_SUM]))
        if code:
            yield "errors_total", f'{{{labels},code="{code}"}}', counts[-1]
        labels += f',route="{route}"'
        yield "requests_total", f'{{{labels},status="{status}"}}', counts[-1]
        for bound, count in zip([*_BOUNDS, "+Inf"], counts, strict=True):
            yield "request_seconds", f'_bucket{{{labels},le="{bound}"}}', count
        yield "request_seconds", f"_sum{{{labels}}}", cells[_SUM]
        yield "request_seconds", f"_count{{{labels}}}", counts[-1]
