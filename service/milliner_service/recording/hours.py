"""A worker's totals for each hour, which it writes again whenever they have grown."""

import secrets
import threading
import time
from collections import Counter
from collections.abc import Callable
from datetime import UTC, datetime

import numpy as np
from msgspec import structs

from milliner_models.errors import MillinerError
from milliner_models.journal.counts import (
    HOUR,
    HourCounts,
    SignalCounts,
    WarningCount,
    write_counts,
)
from milliner_models.journal.journal import Journal
from milliner_models.spec.arrays import Array
from milliner_models.spec.predictions import UNKNOWN_FIELD
from milliner_service.recording.losses import Losses
from milliner_service.recording.tally import Tally

# How long counts wait for a journal that cannot be written.
_MOST_HOURS = 48


class _Total:
    def __init__(self, first: Tally, hour: int) -> None:
        manifest, self._signals = first.manifest, first.binning.signals
        self._line = HourCounts(
            hour=datetime.fromtimestamp(hour, UTC),
            version=manifest.version,
            created=manifest.created,
            is_shadow=first.is_shadow,
        )
        self._cells = np.zeros(sum(signal.cells for signal in self._signals), np.int64)
        # Never empty, since Polars takes a list's type from the first file that it reads.
        self._warnings = Counter({("", UNKNOWN_FIELD): 0})

    def add(self, tally: Tally, cells: Array) -> None:
        for name in ("requests", "rows", "dropped", "agreed", "failed"):
            setattr(self._line, name, getattr(self._line, name) + getattr(tally, name))
        self._cells += cells
        self._warnings.update(tally.warnings)

    def line(self) -> HourCounts:
        cells, end = self._cells.tolist(), 0
        signals = [
            SignalCounts(signal.kind, signal.name, cells[end : (end := end + signal.cells)])
            for signal in self._signals
        ]
        warnings = [WarningCount(*about, count) for about, count in self._warnings.items()]
        return structs.replace(self._line, signals=signals, warnings=warnings)


class Hours:
    """One thread adds, and another writes."""

    def __init__(
        self, journal: Journal, losses: Losses, clock: Callable[[], float] = time.time
    ) -> None:
        self._journal, self._losses, self._clock = journal, losses, clock
        self._writer, self._lock = secrets.token_hex(6), threading.Lock()
        # By model and hour, which make a file, and then by version.
        self._files: dict[tuple[str, int], dict[tuple[int, str, bool], _Total]] = {}
        self._unwritten: set[tuple[str, int]] = set()
        self._hour = 0

    def add(self, tally: Tally) -> None:
        cells, manifest = tally.cells(), tally.manifest
        with self._lock:
            # Never back, since an hour that was forgotten would be written anew with less.
            self._hour = max(self._hour, int(self._clock() // HOUR) * HOUR)
            totals = self._files.setdefault(file := (manifest.name, self._hour), {})
            if (key := (manifest.version, manifest.created, tally.is_shadow)) not in totals:
                totals[key] = _Total(tally, self._hour)
            totals[key].add(tally, cells)
            self._unwritten.add(file)

    def write(self) -> None:
        with self._lock:
            files, self._unwritten = sorted(self._unwritten), set()
        for name, hour in files:
            with self._lock:
                lines = [total.line() for total in self._files[name, hour].values()]
            try:
                write_counts(self._journal, name, self._writer, lines)
                self._losses.written()
            except MillinerError as error:
                self._losses.failed(name, "writes", error)
                with self._lock:
                    if hour > self._hour - _MOST_HOURS * HOUR:
                        self._unwritten.add((name, hour))
                    else:
                        self._losses.count(name, "rows", sum(line.rows for line in lines))
        with self._lock:
            for file in self._files.keys() - self._unwritten:
                if file[1] < self._hour:
                    del self._files[file]
