"""The counts of an hour: `NAME/counts/DAY/HOUR-WRITER.jsonl`, with a line for each version."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from itertools import chain
from typing import NamedTuple

import numpy as np
from msgspec import Struct, field

from milliner_models.journal.journal import LINES, Journal, Record
from milliner_models.journal.profile import Kind, Profile
from milliner_models.spec.arrays import Array
from milliner_models.store import Manifest

HOUR = 3600
DAY = 24 * HOUR


class SignalCounts(Struct, gc=False):
    kind: Kind
    name: str
    counts: list[int]


class WarningCount(Struct, gc=False):
    field: str
    code: str
    count: int


class HourCounts(Record, kw_only=True, gc=False):
    hour: datetime
    is_shadow: bool = False
    requests: int = 0
    rows: int = 0
    # Further rows, which came faster than they could be counted or given to a shadow.
    dropped: int = 0
    # For a shadow: the rows that it answered as live did, and those that it refused or failed on.
    agreed: int = 0
    failed: int = 0
    signals: list[SignalCounts] = field(default_factory=list)
    warnings: list[WarningCount] = field(default_factory=list)


class Series(NamedTuple):
    """One version's counts, summed over the writers, for each hour that has any."""

    # In seconds since 1970, rising.
    hours: Array
    rows: Array
    # For each signal, `[hours, cells]`.
    counts: list[Array]

    def since(self, place: int) -> list[Array]:
        return [counts[place:].sum(axis=0) for counts in self.counts]


def write_counts(journal: Journal, name: str, writer: str, lines: Sequence[HourCounts]) -> None:
    """They are all of one hour, and replace the writer's earlier counts for it."""
    journal.write(f"{name}/counts/{lines[0].hour:%Y-%m-%d/%H}-{writer}{LINES}", lines)


def read_counts(journal: Journal, name: str, since: datetime) -> list[HourCounts]:
    """From the hour that holds `since`."""
    folder, first = f"{name}/counts", f"{since.astimezone(UTC):%Y-%m-%d/%H}"
    days = [f"{folder}/{day}" for day in journal.backend.folders(folder) if day >= first[:10]]
    keys = [key for key in chain(*journal.map(journal.keys, days)) if key >= f"{folder}/{first}"]
    return list(chain(*journal.map(lambda key: journal.read(key, HourCounts), keys)))


def series_of(lines: Iterable[HourCounts], manifest: Manifest, profile: Profile) -> Series:
    sizes = [signal.cells for signal in profile.signals]
    by_hour: dict[float, Array] = {}
    for line in lines:
        if line.rows and line.is_of(manifest):
            cells = chain([line.rows], *(signal.counts for signal in line.signals))
            if len(counts := np.fromiter(cells, np.int64)) == 1 + sum(sizes):
                hour = line.hour.timestamp()
                by_hour[hour] = by_hour.get(hour, 0) + counts
    hours = sorted(by_hour)
    table = np.array([by_hour[hour] for hour in hours], np.int64).reshape(-1, 1 + sum(sizes))
    rows, *counts_by_signal = np.split(table, np.cumsum([1, *sizes])[:-1], axis=1)
    return Series(np.array(hours), rows[:, 0], counts_by_signal)
