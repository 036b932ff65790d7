"""Puts the corrections after a dataset's own examples. No app's example is ever tested on."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from milliner_models.columns.table import counted
from milliner_models.errors import InvalidInput
from milliner_models.inputs.rows import RowDecoder
from milliner_models.journal.examples import Example
from milliner_models.journal.feedback import read_feedback
from milliner_models.journal.journal import Journal
from milliner_models.journal.sifting import sifted
from milliner_models.spec.arrays import Array
from milliner_models.spec.schema import TableInput
from milliner_models.store import Store
from milliner_training.core.examples import Dataset, Examples, Names, Origin
from milliner_training.core.fingerprints import fingerprints
from milliner_training.core.options import Options
from milliner_training.pipeline.corrections.columns import with_new_categories, with_wider_ranges
from milliner_training.pipeline.corrections.reading import fitting, read_lines

# One in so many of the owner's outcomes is tested on, since only they can show a changed world.
_TESTED_ONE_IN = 3
# With fewer different rows, and no copies, rows are alike by chance and an equal one may be new.
_MOSTLY_DISTINCT = 0.5


def with_corrections(
    dataset: Dataset,
    options: Options,
    store: Store,
    with_test: Callable[[Dataset], Dataset] = lambda dataset: dataset,
) -> Dataset:
    """`with_test` reads a test table, which must wait for the corrections' new categories."""
    if not options.feedback:
        return with_test(dataset)
    journal = Journal(store, options.journal)
    journal.check_exists()
    usable, left_out = sifted(read_feedback(journal, options.name), dataset.output)
    lines = fitting(usable, dataset.input, dataset.output)
    if isinstance(dataset.input, TableInput):
        dataset = with_new_categories(dataset, lines)
    dataset = with_test(dataset)
    notes, readable = dataset.notes, 0
    if lines:
        added, lines = read_lines(journal, lines, dataset.input, dataset.output)
        readable = len(lines)
    if lines:
        rows = np.flatnonzero(~_are_known(added, dataset))
        added, lines = added.take(rows), [lines[row] for row in rows]
    notes += journal.notes
    holder = "the data" if dataset.test is None else "the data or the test set"
    left_out |= {
        "that do not fit this model's inputs or classes": len(usable) - readable,
        f"that {holder} holds already": readable - len(lines),
    }
    notes += (f"Left out {counted(n, 'correction')} {why}." for why, n in left_out.items() if n)
    if not lines:
        notes.append(f"The journal at {journal.location} has no corrections to add.")
        return dataset
    trusted = sum(line.is_trusted for line in lines)
    notes.append(
        f"Added {counted(len(lines), 'correction')}: {len(lines) - trusted:,} from apps, which "
        f"are never tested on, and {trusted:,} from `milliner feedback`."
    )
    if not trusted and dataset.test is None:
        notes.append(
            "Where the corrections are unlike your own data, nothing checks them. For that, give "
            "examples from after launch that you trust, with `milliner feedback` or --test."
        )
    return _joined(dataset, added, lines)


def feedback_digest(options: Options, store: Store) -> list[tuple[str | None, Any]]:
    """It changes when the corrections do."""
    lines = read_feedback(Journal(store, options.journal), options.name) if options.feedback else []
    return sorted(((line.id, line.label) for line in lines), key=lambda pair: pair[0] or "")


@dataclass(frozen=True)
class _WithCorrections:
    own: Names | Array | None
    count: int
    lines: Sequence[Example]

    def __getitem__(self, example: int, /) -> str:
        if example >= self.count:
            return f"feedback of {self.lines[example - self.count].time:%Y-%m-%d %H:%M}"
        return "" if self.own is None else self.own[example]


def _are_known(added: Examples, dataset: Dataset) -> Array:
    """Whether the data or the test set holds each, with the same label."""

    def with_labels(examples: Examples, features: Array) -> Array:
        labels = examples.y.reshape(len(examples), -1).astype(np.float32)
        return np.asarray(features + 3 * fingerprints(labels))

    sought, is_known = with_labels(added, fingerprints(added.X)), np.zeros(len(added), bool)
    for held in (each for each in (dataset.examples, dataset.test) if each is not None):
        features = fingerprints(held.X)
        if dataset.has_copies or len(np.unique(features)) >= _MOSTLY_DISTINCT * len(held):
            is_known |= np.isin(sought, with_labels(held, features))
    return is_known


def _joined(dataset: Dataset, added: Examples, lines: Sequence[Example]) -> Dataset:
    own, count = dataset.examples, len(lines)
    times = _times(dataset, added)
    stand_ins = {
        "weights": np.ones(count),
        "groups": None if own.groups is None else own.groups.max() + 1 + np.arange(count),
        "times": times,
    }
    parts = {name: values for name, values in stand_ins.items() if name in own.by_row}
    parts |= {"X": added.X, "y": added.y}
    joined: dict[str, Any] = {
        name: np.concatenate([own.by_row[name], values]) for name, values in parts.items()
    }
    if own.recordings is not None or added.recordings is not None:
        each = (
            np.full(len(e), None) if e.recordings is None else e.recordings for e in (own, added)
        )
        joined["recordings"] = np.concatenate(list(each))
    examples, time = replace(own, **joined), dataset.time
    if time is not None and times is not None:
        values = np.append(time.values, times) if examples.times is None else examples.times
        time = time._replace(values=values)
    names: Names | Array = _WithCorrections(dataset.names, len(own), lines)
    if isinstance(dataset.names, np.ndarray):
        names = np.array([names[row] for row in range(len(examples))], object)
    table = dataset.input
    return replace(
        dataset,
        input=with_wider_ranges(table, added) if isinstance(table, TableInput) else table,
        examples=examples,
        time=time,
        names=names,
        origins=np.append(
            np.full(len(own), Origin.DATA), _origins(lines, None if own.times is None else times)
        ),
        unscreened=_unscreened(dataset, lines),
    )


def _origins(lines: Sequence[Example], times: Array | None) -> Array:
    """Where the split follows time, the outcomes that are tested on are the latest."""
    origins = np.array([Origin.OUTCOME if line.is_trusted else Origin.APP for line in lines])
    trusted = np.flatnonzero(origins == Origin.OUTCOME)
    if times is None:
        drawn = np.array(
            [zlib.crc32(str(lines[row].id).encode()) for row in trusted.tolist()], np.int64
        )
        tested = trusted[drawn % _TESTED_ONE_IN == 0]
    else:
        latest_first = trusted[np.argsort(times[trusted], kind="stable")][::-1]
        tested = latest_first[: len(trusted) // _TESTED_ONE_IN]
    origins[tested] = Origin.TESTED_OUTCOME
    return origins


def _times(dataset: Dataset, added: Examples) -> Array | None:
    """By the columns that give the data's own times, if callers send those; else the latest."""
    time, table = dataset.time, dataset.input
    if time is None:
        return None
    latest = np.full(len(added), time.values.max())
    columns = table.columns if isinstance(table, TableInput) else ()
    places = [at for at, c in enumerate(columns) if c.name in time.names and not c.levels]
    if len(places) < len(time.names):
        return latest
    own = dataset.examples.values[:, places].astype(np.float64)
    if not (known := ~np.isnan(own).any(axis=1)).any():
        return latest
    centre, mean = own[known].mean(axis=0), time.values[known].mean()
    steps = np.linalg.lstsq(own[known] - centre, time.values[known] - mean)[0]
    times = (added.values[:, places] - centre) @ steps + mean
    return np.where(np.isnan(times), latest, times)


def _unscreened(dataset: Dataset, lines: Sequence[Example]) -> dict[int, Any]:
    found = {}
    for place, (column, values) in dataset.unscreened.items():
        cells = [[line.instance.get(column.name)] for line in lines]
        try:
            more = RowDecoder(TableInput((column,))).decode(cells).values[:, 0]
        except InvalidInput:
            more = np.full(len(lines), np.nan, values.dtype)
        found[place] = column, np.append(values, more)
    return found
